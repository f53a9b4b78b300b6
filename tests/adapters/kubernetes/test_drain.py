import asyncio

import pytest

from standwatch.adapters.kubernetes.drain import Drain
from standwatch.plugin import PluginError, Refused, Stale
from tests.adapters.kubernetes.objects import bare_pod, pods_of, workload
from tests.harness.rig import states
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until

SCRATCH = [{"name": "scratch", "emptyDir": {}}]


@pytest.fixture
def drain(make, node):
    return lambda **keys: make(Drain, **{"namespace": None, "node": node} | keys)


@pytest.fixture
def run_on_node(kubernetes, namespace, node):
    def run(kind, name, **spec):
        _, pod = workload(kubernetes, namespace, kind, name, **spec)
        kubernetes.place(kubernetes.pods(namespace, name)[0], node)
        return pod

    return run


def on_node(kubernetes, node):
    """Whether each pod is terminating, by its name."""
    pods = kubernetes.get("/api/v1/pods", fieldSelector=f"spec.nodeName={node}")["items"]
    return {pod["metadata"]["name"]: "deletionTimestamp" in pod["metadata"] for pod in pods}


def is_cordoned(kubernetes, node):
    return kubernetes.get(f"/api/v1/nodes/{node}")["spec"].get("unschedulable", False)


def kill(kubernetes, node):
    kubernetes.patch(
        f"/api/v1/nodes/{node}/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    )


def protect(kubernetes, namespace, app):
    path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
    kubernetes.create(path, {"metadata": {"name": app}, "spec": spec})
    wait_until(lambda: kubernetes.get(f"{path}/{app}")["status"].get("currentHealthy") == 1)
    return f"{path}/{app}"


async def test_a_drain_says_what_it_evicts_and_waits_for_those_pods_alone(
    drain, run_on_node, kubernetes, namespace, node
):
    web, agent_pod = run_on_node("deployment", "web", volumes=SCRATCH), run_on_node("daemonset", "agent")
    bare_pod(kubernetes, namespace, "bare", nodeName=node)
    bare_pod(
        kubernetes, namespace, "static", {"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName=node
    )
    plan = await drain().plan()
    assert plan.summary.replace(f"{namespace}/", "").split("; ") == [
        f"cordon and drain node {node}: evict 2 pods (bare, {web})",
        "no owner, so never replaced: 1 pod (bare)",
        f"local data: 1 pod ({web})",
        f"leave 2 pods ({agent_pod}, static)",
    ]
    with pytest.raises(Refused, match="with no_owner"):
        await drain(refuse=["no_owner"]).plan()
    assert await drain().lookup(plan.change, "key") is False

    draining = asyncio.create_task(drain().apply(plan.change, "key"))
    await asyncio.to_thread(wait_until, lambda: sum(on_node(kubernetes, node).values()) == 2)
    assert (draining.done(), await drain().lookup(plan.change, "key")) == (False, None)
    for name in (web, "bare"):  # as the kubelet does
        kubernetes.api.delete(f"/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0")
    assert len((await draining).detail["evicted"]) == 2
    assert on_node(kubernetes, node) == {agent_pod: False, "static": False}
    assert (await drain().lookup(plan.change, "key"), await drain().reverted(plan.change)) == (True, None)
    with pytest.raises(Refused, match="already drained"):
        await drain().plan()
    await drain().apply(plan.undo, "undo")
    assert not is_cordoned(kubernetes, node)
    assert "schedulable again" in await drain().reverted(plan.change)


async def test_an_approval_outlasts_replaceable_pods_but_not_one_that_would_be_lost(
    drain, run_on_node, kubernetes, namespace, node
):
    plan = await drain().plan()
    run_on_node("deployment", "web")
    assert (await drain().plan()).hash(node) == plan.hash(node)
    bare_pod(kubernetes, namespace, "bare", nodeName=node)
    assert (await drain().plan()).hash(node) != plan.hash(node)
    with pytest.raises(Stale, match="bare"):
        await drain().apply(plan.change, "key")
    assert not (is_cordoned(kubernetes, node) or any(on_node(kubernetes, node).values()))


async def test_a_budget_stops_a_drain_half_way_and_the_next_try_goes_on(
    drain, run_on_node, kubernetes, namespace, node
):
    web, db = run_on_node("deployment", "web"), run_on_node("statefulset", "db")
    budget = protect(kubernetes, namespace, "db")
    kill(kubernetes, node)
    plan = await drain().plan()
    assert "the node is not ready" in plan.summary
    with pytest.raises(PluginError, match=r"half way.*db-0.*disruption budget") as stopped:
        await drain(timeout=1).apply(plan.change, "key")
    assert stopped.type is PluginError  # no claim that nothing was applied
    assert (on_node(kubernetes, node), await drain().lookup(plan.change, "key")) == (
        {web: True, db: False},
        None,
    )

    kubernetes.api.delete(budget)
    bare_pod(kubernetes, namespace, "late", nodeName=node)
    with pytest.raises(PluginError, match=r"late .*was not in the plan"):
        await drain(timeout=1).apply(plan.change, "key")
    assert on_node(kubernetes, node) == {web: True, db: True, "late": False}
    kubernetes.api.delete(f"/api/v1/namespaces/{namespace}/pods/late?gracePeriodSeconds=0")
    assert len((await drain().apply(plan.change, "key")).detail["terminating"]) == 2
    assert await drain().lookup(plan.change, "key") is True
    assert len(pods_of(kubernetes, namespace, "web", 2)) == 2

    kubernetes.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})
    with pytest.raises(PluginError, match="has uncordoned"):
        await drain().apply(plan.change, "key")
    assert not is_cordoned(kubernetes, node)


async def test_an_approval_outlasts_a_dead_node_s_pods_starting_to_terminate(
    drain, run_on_node, kubernetes, namespace, node
):
    web = run_on_node("deployment", "web", volumes=SCRATCH)
    kill(kubernetes, node)
    plan = await drain().plan()
    kubernetes.api.delete(f"/api/v1/namespaces/{namespace}/pods/{web}")
    assert (await drain().plan()).hash(node) == plan.hash(node)


async def test_a_drain_leaves_standwatch_s_own_pod_and_says_so(
    drain, run_on_node, kubernetes, namespace, node, monkeypatch
):
    own, web = run_on_node("statefulset", "standwatch", volumes=SCRATCH), run_on_node("deployment", "web")
    monkeypatch.setenv("STANDWATCH_POD_UID", kubernetes.pods(namespace, "standwatch")[0]["metadata"]["uid"])
    kill(kubernetes, node)
    plan = await drain(refuse=["local_data"]).plan()
    receipt = await drain().apply(plan.change, "key")
    assert all(f"{namespace}/{own} is Standwatch itself" in each.summary for each in (plan, receipt))
    assert on_node(kubernetes, node) == {own: False, web: True}
    assert await drain().lookup(plan.change, "key") is True
    with pytest.raises(Refused, match=r"already drained.*Standwatch itself"):
        await drain().plan()


async def test_another_s_cordon_is_not_undone(drain, run_on_node, kubernetes, node):
    run_on_node("deployment", "web")
    kubernetes.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
    assert (await drain().plan()).undo is None


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_the_engine_never_calls_half_a_drain_done_or_not_done(
    rig, target, run_on_node, kubernetes, namespace, node
):
    web, db = run_on_node("deployment", "web"), run_on_node("statefulset", "db")
    protect(kubernetes, namespace, "db")
    spec = agent(target, mode="manual")
    keys = {"kubeconfig": str(kubernetes.kubeconfig), "node": node, "timeout": "4s", "retries": 0}
    spec["act"]["actions"]["fix"] = {"type": "kubernetes.drain", **keys}
    await rig.serve(spec)
    run = await rig.decide(await rig.run(alert("a")))
    assert states(run) == ["unknown"]
    assert "disruption budget" in run["actions"][0]["reason"]
    assert on_node(kubernetes, node) == {web: True, db: False}
    assert is_cordoned(kubernetes, node)
