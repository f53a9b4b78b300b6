import json

import pytest

from standwatch.adapters.kubernetes import api
from standwatch.adapters.kubernetes.inspect import Inspect
from standwatch.adapters.kubernetes.source import KubernetesSource
from standwatch.adapters.kubernetes.tools import KubernetesTools
from standwatch.plugin import Permanent
from standwatch.spec import limits


def add_event(kubernetes, about, reason):
    metadata = about["metadata"]
    involved = {"kind": "Pod", **{key: metadata[key] for key in ("name", "namespace", "uid")}}
    event = {"metadata": {"generateName": "e-"}, "involvedObject": involved, "type": "Warning", "count": 4}
    path = f"/api/v1/namespaces/{metadata['namespace']}/events"
    kubernetes.create(path, event | {"reason": reason, "message": "it keeps failing"})


async def test_pods_carry_their_owner_and_their_trouble(make, kubernetes, namespace, web):
    name = kubernetes.mark_ready(namespace)[0]["metadata"]["name"]
    kubernetes.mark_crashing(namespace, name, restarts=6)
    source = make(KubernetesSource, resource="pods")
    well, sick = sorted(await source.observe(), key=lambda pod: pod.value)
    owner = {"owner_kind": "Deployment", "owner": "web", "deployment": "web"}
    assert sick.labels == {"namespace": namespace, "pod": name, **owner}
    assert (sick.value, sick.data["reason"], sick.data["ready"]) == (6, "CrashLoopBackOff", False)
    assert (well.value, well.data["reason"], well.data["ready"]) == (0, "", True)
    assert source.lists


async def test_every_page_is_read(make, kubernetes, namespace, monkeypatch):
    monkeypatch.setattr(api, "PAGE", 2)
    for name in "abcde":
        kubernetes.make_deployment(namespace, name, replicas=0)
    found = await make(KubernetesSource, resource="deployments", selector="app!=c").observe()
    assert [one.labels["deployment"] for one in found] == list("abde")


async def test_a_deployment_s_value_is_its_missing_replicas(make, kubernetes, namespace, web):
    source = make(KubernetesSource, resource="deployments")
    (before,) = await source.observe()
    kubernetes.mark_ready(namespace)
    (after,) = await source.observe()
    assert [(one.value, one.data["rolled_out"]) for one in (before, after)] == [(2, False), (0, True)]
    assert before.labels == after.labels


async def test_nodes_show_their_conditions(make, kubernetes, namespace):
    kubernetes.create("/api/v1/nodes", {"metadata": {"name": namespace}})
    conditions = [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]
    kubernetes.patch(f"/api/v1/nodes/{namespace}/status", {"status": {"conditions": conditions}})
    source = make(KubernetesSource, resource="nodes", field_selector=f"metadata.name={namespace}")
    (node,) = await source.observe()
    assert (node.labels, node.value, node.data["conditions"]["DiskPressure"]) == (
        {"node": namespace},
        1,
        "True",
    )


async def test_events_are_named_by_their_reason(make, kubernetes, namespace, web):
    add_event(kubernetes, kubernetes.mark_ready(namespace)[0], "BackOff")
    (event,) = await make(KubernetesSource, resource="events", field_selector="type=Warning").observe()
    assert (event.name, event.value, event.annotations) == ("BackOff", 4, {"message": "it keeps failing"})


async def test_no_data_is_told_from_failure(make):
    assert await make(KubernetesSource).observe() == []
    with pytest.raises(Permanent, match="400"):
        await make(KubernetesSource, selector="a b c").observe()


async def test_a_reply_over_the_limit_is_refused(make, web, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 100)
    with pytest.raises(Permanent, match="more than"):
        await make(KubernetesSource, resource="deployments").observe()


async def test_inspect_records_the_workload_s_own_events_logs_and_metrics(make, kubernetes, namespace, web):
    kubernetes.make_deployment(namespace, "other", replicas=1)
    pods = kubernetes.mark_ready(namespace)
    add_event(kubernetes, pods[0], "Ours")
    add_event(kubernetes, kubernetes.mark_ready(namespace, "other")[0], "Theirs")
    events, logs, metrics = [
        await make(Inspect, deployment="web", what=what).apply(None, "key")
        for what in ("events", "logs", "metrics")
    ]
    assert {event["name"] for event in events.detail} & {"Ours", "Theirs"} == {"Ours"}
    assert logs.detail == {pod["metadata"]["name"]: "" for pod in pods}  # no kubelet, so no lines
    assert metrics.summary == "no metrics: the cluster has no metrics server"


@pytest.fixture
async def tools(make):
    return {tool.name: tool.call for tool in await make(KubernetesTools).tools()}


async def test_a_model_sees_health_but_no_environment(tools, kubernetes, namespace, web):
    container = {"name": "web", "image": "web:2", "env": [{"name": "PASSWORD", "value": "hunter2-hunter2"}]}
    kubernetes.patch(web, {"spec": {"template": {"spec": {"containers": [container]}}}})
    pod = kubernetes.mark_ready(namespace)[0]["metadata"]["name"]
    for resource, name in (("deployments", "web"), ("pods", pod)):
        answer = await tools["kubernetes_list"]({"resource": resource, "name": name})
        assert [item["images"] for item in answer["items"]] == [["web:2"]]
        assert "hunter2" not in json.dumps(answer)
    assert await tools["kubernetes_logs"]({"pod": pod}) == {"container": "web", "log": ""}


@pytest.mark.parametrize(
    ("tool", "arguments", "fault"),
    [
        ("kubernetes_list", {"resource": "secrets"}, "must be one of"),
        ("kubernetes_list", {"resource": "pods", "namespace": "kube-system"}, "only the namespace"),
        ("kubernetes_list", {"resource": "pods", "name": "a,b=c"}, "not a Kubernetes name"),
        ("kubernetes_logs", {"pod": "../secrets/db"}, "not a Kubernetes name"),
    ],
)
async def test_a_model_cannot_read_beyond_what_is_offered(tools, tool, arguments, fault):
    with pytest.raises((Permanent, ValueError), match=fault):
        await tools[tool](arguments)
