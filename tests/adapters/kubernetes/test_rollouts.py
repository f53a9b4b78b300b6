import asyncio
import time
from types import SimpleNamespace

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
    assert (
        plan.summary
        == "revision 2 (web:2) → 1 (web:1); spec.containers[web].env[PASSWORD].value (hidden) → unset"
    )
    assert "hunter2" not in repr(plan)
    await undo.apply(plan.change, "key")
    kubernetes.mark_ready(namespace)
    assert kubernetes.get(web)["spec"]["template"] == first
    assert await undo.lookup(plan.change, "key") is True
    await undo.apply(plan.undo, "key")
    assert kubernetes.get(web)["spec"]["template"] == second


async def test_undo_passes_over_a_restart_and_stands_through_one(make, kubernetes, namespace, web, release):
    release("web:2")
    undo, restart = make(Undo, deployment="web"), make(Restart, deployment="web")
    plan = await undo.plan()
    await restart.apply((await restart.plan()).change, "first")
    kubernetes.mark_ready(namespace)
    assert (await undo.plan()).hash("web") == plan.hash("web")
    assert (await make(Undo, deployment="web", skip_restarts=False).plan()).after["images"] == ["web:2"]
    await undo.apply(plan.change, "key")
    await restart.apply((await restart.plan()).change, "second")
    assert await undo.reverted(plan.change) is None
    release("web:2")
    assert "another rollout, to web:2" in await undo.reverted(plan.change)


async def test_undo_shows_all_that_changes_and_restores_what_kubectl_does(make, kubernetes, namespace):
    for name in ("web", "twin"):
        path = kubernetes.make_deployment(namespace, name, replicas=0)
        for memory, notes in (("512Mi", {"cause": "one"}), ("64Mi", {"cause": "two", "extra": "x"})):
            container = {"name": "app", "image": "app:1", "resources": {"limits": {"memory": memory}}}
            template = {"spec": {"containers": [container | {"args": [f"--token={memory}-hunter2"]}]}}
            kubernetes.patch(path, {"metadata": {"annotations": notes}, "spec": {"template": template}})
            kubernetes.mark_ready(namespace, name)
    undo = make(Undo, deployment="web")
    plan = await undo.plan()
    assert plan.summary.split("; ") == [
        "revision 3 (app:1) → 2 (app:1)",
        "spec.containers[app].args changes",
        "spec.containers[app].resources.limits.memory 64Mi → 512Mi",
        "annotations.cause changes",
        "annotations.extra (hidden) → unset",
    ]
    assert "hunter2" not in repr(plan)
    await undo.apply(plan.change, "key")
    kubernetes.kubectl("-n", namespace, "rollout", "undo", "deployment/twin")
    for name in ("web", "twin"):
        kubernetes.mark_ready(namespace, name)
    ours, theirs = (kubernetes.deployment(namespace, name) for name in ("web", "twin"))
    del ours["metadata"]["annotations"]["standwatch/applied"]
    assert ours["metadata"]["annotations"] == theirs["metadata"]["annotations"]
    assert ours["spec"]["template"]["spec"] == theirs["spec"]["template"]["spec"]


async def test_if_deployed_within_blocks_an_old_release_and_the_undo_of_an_undo(
    make, kubernetes, namespace, release, monkeypatch
):
    release("web:2")
    undo, now = make(Undo, deployment="web", if_deployed_within="30m"), time.time()
    with monkeypatch.context() as later:
        later.setattr(
            "standwatch.adapters.kubernetes.releases.time", SimpleNamespace(time=lambda: now + 7200)
        )
        with pytest.raises(Refused, match=r"was deployed 2h.* ago, and if_deployed_within is 30m"):
            await undo.plan()
    await undo.apply((await undo.plan()).change, "key")
    kubernetes.mark_ready(namespace)
    with pytest.raises(Refused, match="is itself a rollback"):
        await undo.plan()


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
