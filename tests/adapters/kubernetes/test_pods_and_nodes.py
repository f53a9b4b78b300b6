import pytest

from standwatch.adapters.kubernetes.cordon import Cordon
from standwatch.adapters.kubernetes.evict import Evict
from standwatch.plugin import Refused, Stale, Transient
from tests.servers.process import wait_until


async def test_eviction_respects_the_disruption_budget(make, kubernetes, namespace, web):
    pod = kubernetes.mark_ready(namespace)[0]["metadata"]["name"]
    budgets = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}
    kubernetes.create(budgets, {"metadata": {"name": "web"}, "spec": spec})
    wait_until(lambda: kubernetes.get(f"{budgets}/web")["status"]["currentHealthy"] == 2)
    evict = make(Evict, pod=pod)
    plan = await evict.plan()
    assert plan.summary == f"evict pod {namespace}/{pod}; Deployment web will replace it"

    with pytest.raises(Transient, match="budget web needs 2 healthy pods"):
        await evict.apply(plan.change, "key")
    assert await evict.lookup(plan.change, "key") is False

    kubernetes.patch(f"{budgets}/web", {"spec": {"minAvailable": 1}})
    wait_until(lambda: kubernetes.get(f"{budgets}/web")["status"]["disruptionsAllowed"])
    await evict.apply(plan.change, "key")
    assert await evict.lookup(plan.change, "key") is True
    assert pod not in [one["metadata"]["name"] for one in kubernetes.pods(namespace)]
    with pytest.raises(Stale, match="does not exist"):
        await evict.plan()


async def test_a_new_pod_of_the_same_name_is_spared(make, kubernetes, namespace):
    pods = f"/api/v1/namespaces/{namespace}/pods"
    pod = {"metadata": {"name": "db-0"}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}}
    kubernetes.create(pods, pod)
    evict = make(Evict, pod="db-0")
    plan = await evict.plan()
    assert "nothing will replace it" in plan.summary
    kubernetes.api.delete(f"{pods}/db-0")
    kubernetes.create(pods, pod)
    successor = kubernetes.patch(f"{pods}/db-0/status", {"status": {"phase": "Running"}})
    with pytest.raises(Stale, match="replaced"):
        await evict.apply(plan.change, "key")
    assert kubernetes.get(f"{pods}/db-0") == successor


async def test_a_node_is_cordoned_once_and_uncordoned_by_the_undo(make, kubernetes, namespace):
    node = f"node-{namespace}.example.com"
    kubernetes.create("/api/v1/nodes", {"metadata": {"name": node}})
    cordon = make(Cordon, namespace=None, node=node)
    plan = await cordon.plan()
    assert (cordon.target(), plan.summary) == (node, "schedulable → cordoned")
    await cordon.apply(plan.change, "key")
    assert kubernetes.get(f"/api/v1/nodes/{node}")["spec"]["unschedulable"]
    with pytest.raises(Refused, match="already cordoned"):
        await cordon.plan()
    with pytest.raises(Stale):
        await cordon.apply(plan.change, "another")
    await cordon.apply(plan.undo, "key")
    assert "unschedulable" not in kubernetes.get(f"/api/v1/nodes/{node}")["spec"]
