import asyncio

import pytest

from standwatch.adapters.kubernetes.inspect import Inspect
from standwatch.adapters.kubernetes.restart import RESTARTED_AT, Restart
from standwatch.adapters.kubernetes.undo import Undo
from standwatch.plugin import Permanent, Refused, Stale, Transient
from tests.servers.process import wait_until


@pytest.fixture
def release(kubernetes, namespace, web):
    def release(image, **container):
        kubernetes.mark_ready(namespace)
        containers = [{"name": "web", "image": image, **container}]
        kubernetes.patch(web, {"spec": {"template": {"spec": {"containers": containers}}}})
        kubernetes.mark_ready(namespace)

    return release


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


async def test_a_restart_replaces_every_pod_once(make, kubernetes, namespace, web):
    old = names(kubernetes.mark_ready(namespace))
    restart = make(Restart, deployment="web")
    plan = await restart.plan()
    assert plan.summary == f"rolling restart of deployment {namespace}/web (replicas: 2, web:1)"
    await asyncio.gather(*(restart.apply(plan.change, "key") for _ in range(3)))
    assert not old & names(kubernetes.mark_ready(namespace))
    assert kubernetes.get(web)["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"
    assert await restart.lookup(plan.change, "key") is True


async def test_a_statefulset_is_restarted_unless_that_would_do_nothing(make, kubernetes, namespace):
    path = kubernetes.make_deployment(namespace, "db", kind="statefulsets")
    restart = make(Restart, statefulset="db")
    await restart.apply((await restart.plan()).change, "key")
    assert RESTARTED_AT in kubernetes.get(path)["spec"]["template"]["metadata"]["annotations"]
    kubernetes.patch(path, {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}})
    with pytest.raises(Permanent, match="OnDelete"):
        await restart.plan()


@pytest.mark.parametrize("plugin", [Restart, Undo])
async def test_a_release_after_the_plan_makes_it_stale(make, release, plugin):
    release("web:2")
    action = make(plugin, deployment="web")
    plan = await action.plan()
    release("web:3")
    with pytest.raises(Stale, match="another rollout"):
        await action.apply(plan.change, "key")


@pytest.mark.parametrize("plugin", [Restart, Undo])
async def test_a_paused_deployment_is_not_rolled(make, kubernetes, web, plugin):
    kubernetes.patch(web, {"spec": {"paused": True}})
    with pytest.raises(Permanent, match="paused"):
        await make(plugin, deployment="web").plan()


async def test_undo_restores_the_whole_template_and_can_be_undone(make, kubernetes, namespace, web, release):
    first = kubernetes.get(web)["spec"]["template"]
    release("web:2", env=[{"name": "PASSWORD", "value": "hunter2-hunter2"}])
    second = kubernetes.get(web)["spec"]["template"]
    undo = make(Undo, deployment="web")
    plan = await undo.plan()
    assert plan.summary == "revision 2 (web:2) → 1 (web:1)"
    assert "hunter2" not in repr(plan)
    await undo.apply(plan.change, "key")
    kubernetes.mark_ready(namespace)
    assert kubernetes.get(web)["spec"]["template"] == first
    assert await undo.lookup(plan.change, "key") is True
    await undo.apply(plan.undo, "key")
    assert kubernetes.get(web)["spec"]["template"] == second


async def test_undo_takes_a_revision(make, release):
    release("web:2")
    release("web:3")
    assert (await make(Undo, deployment="web").plan()).after == {"revision": 2, "images": ["web:2"]}
    assert (await make(Undo, deployment="web", revision=1).plan()).after["images"] == ["web:1"]
    with pytest.raises(Refused, match="already at revision 3"):
        await make(Undo, deployment="web", revision=3).plan()
    with pytest.raises(Permanent, match="no revision 9"):
        await make(Undo, deployment="web", revision=9).plan()


async def test_a_first_revision_cannot_be_undone(make, kubernetes, namespace, web):
    kubernetes.mark_ready(namespace)
    with pytest.raises(Permanent, match="no earlier revision"):
        await make(Undo, deployment="web").plan()


async def test_waiting_ends_when_the_pods_are_ready_or_says_what_is_missing(make, kubernetes, namespace, web):
    wait_until(lambda: kubernetes.get(web)["status"].get("updatedReplicas") == 2)
    with pytest.raises(Transient, match="not ready within 2s: 0 of 2 replicas are available"):
        await make(Inspect, deployment="web", what="rollout", timeout=2).apply(None, "key")
    waiting = make(Inspect, deployment="web", what="rollout", timeout=90).apply(None, "key")
    receipt, _ = await asyncio.gather(waiting, asyncio.to_thread(kubernetes.mark_ready, namespace))
    assert "ready" in receipt.summary


async def test_waiting_gives_up_with_the_deployment(make, kubernetes, web):
    kubernetes.patch(web, {"spec": {"progressDeadlineSeconds": 1}})
    with pytest.raises(Permanent, match="progress deadline"):
        await make(Inspect, deployment="web", what="rollout", timeout=90).apply(None, "key")
