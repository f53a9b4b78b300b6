"""Each runbook for a namespace, from the alert to the verdict, on the real API server."""

import asyncio

import pytest

from tests.adapters.kubernetes.objects import CONTAINERS, bare_pod, end_job, failed_job, pods_of, release
from tests.harness.specs import alert
from tests.packs.objects import App, claim


@pytest.fixture
def app(kubernetes, namespace):
    return App(kubernetes, namespace)


async def test_a_bad_release_is_one_question_for_all_its_alerts_and_is_undone(pack, app):
    app.release()
    pod = app.crash("Error")
    await pack.fire("KubePodNotReady", pod=pod)
    await pack.fire("KubeDeploymentReplicasMismatch", deployment="app")
    await pack.fire("KubePodCrashLooping", pod=pod, container="app")
    await pack.fire("KubeDeploymentRolloutStuck", deployment="app")
    assert await pack.proposed() == ["revision 2 (app:2) → 1 (app:1)"]
    assert app.container["image"] == "app:2"
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.container["image"] == "app:1"


async def test_a_crash_loop_with_no_release_to_undo_pages_and_changes_nothing(pack, app, rig):
    await pack.fire("KubePodCrashLooping", pod=app.crash("Error"), container="app")
    await rig.wait(61)
    (page,) = pack.pages
    assert all(
        part in page
        for part in (f"{app.namespace}/app", "no earlier revision", "ended with Error", "standwatch.test")
    )
    assert app.kubernetes.get(app.path)["metadata"]["generation"] == 1


async def test_more_memory_is_judged_by_the_workload_and_not_by_the_alert_of_a_replaced_pod(pack, app):
    await pack.fire("KubePodCrashLooping", pod=app.crash("OOMKilled"), container="app")
    assert (await pack.proposed())[0].endswith("resources.limits.memory 512Mi → 768Mi")
    await pack.approve()
    await pack.resolve()
    assert (await pack.verdict(25))[1] == ["verifying"]
    assert await pack.verdict(6) == ("failed", ["ineffective"])
    assert "OOMKilled" in pack.pages[0] and app.container["resources"]["limits"]["memory"] == "768Mi"


@pytest.mark.parametrize(("kind", "limits"), [("deployment", {"memory": "64Mi"}), ("statefulset", {})])
async def test_a_memory_kill_undoes_a_release_that_cut_the_limit_or_has_none(
    pack, kubernetes, namespace, kind, limits
):
    app = App(kubernetes, namespace, kind)
    release(kubernetes, app.path, "app:2", resources={"limits": limits})
    await pack.fire("KubePodCrashLooping", pod=app.crash("OOMKilled"), container="app")
    assert (await pack.proposed())[0].startswith("revision 2 (app:2) → 1 (app:1)")
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.container["resources"]["limits"]["memory"] == "512Mi"


async def test_a_fix_outlives_the_pod_that_it_was_proposed_for_and_is_no_release(pack, app, kubernetes, rig):
    kubernetes.patch(app.path, {"spec": {"replicas": 2}})
    first, second = (each["metadata"]["name"] for each in pods_of(kubernetes, app.namespace, "app", 2))
    for pod in (first, second):
        await pack.fire("KubePodCrashLooping", pod=app.crash("OOMKilled", pod), container="app")
        await rig.wait(61)
    await pack.proposed()
    kubernetes.api.delete(f"{app.pods}/{first}")
    await rig.submit(alert("", status="resolved", labels=pack.firing.pop(0)))
    await pack.approve()
    app.settle()
    await pack.helps()
    await rig.wait(3600)
    await pack.fire("KubePodCrashLooping", pod=app.crash("Error"), container="app")
    await rig.wait(61)
    assert "only raised limits" in pack.pages[0] and app.container["resources"]["limits"]["memory"] == "768Mi"


@pytest.mark.parametrize("told", ["has no owner", "needs the rule"])
async def test_a_crash_loop_whose_workload_is_not_known_pages_with_the_reason(
    pack, kubernetes, namespace, rig, told
):
    bare_pod(kubernetes, namespace, "bare")
    if told == "needs the rule":
        await pack.serve(
            namespaces=[namespace], kubeconfig=str(kubernetes.kubeconfig_for(namespace, "default"))
        )
    await pack.fire("KubePodCrashLooping", pod="bare", container="app")
    await rig.wait(61)
    assert told in pack.pages[0]


@pytest.mark.parametrize(
    ("reason", "policy"), [("Error", "OrderedReady"), ("OOMKilled", "OrderedReady"), ("Error", "Parallel")]
)
async def test_a_statefulset_has_its_crashing_pod_replaced(pack, kubernetes, namespace, reason, policy):
    app = App(kubernetes, namespace, "statefulset", podManagementPolicy=policy)
    app.release()
    await pack.fire("KubePodCrashLooping", pod=app.crash(reason), container="app")
    assert (await pack.proposed())[1].startswith(f"evict the pods of statefulset {namespace}/app")
    await pack.approve()
    app.settle()
    await pack.helps()
    (running,) = kubernetes.pods(namespace, "app")[0]["spec"]["containers"]
    expected = ("app:1", "512Mi") if reason == "Error" else ("app:2", "768Mi")
    assert (running["image"], running["resources"]["limits"]["memory"]) == expected


@pytest.mark.parametrize("kind", ["deployment", "statefulset"])
async def test_the_first_alert_of_a_bad_image_undoes_it(pack, kubernetes, namespace, kind):
    app = App(kubernetes, namespace, kind)
    pod = app.release("app:typo")
    kubernetes.create(f"{app.pods}/{pod}/binding", {"metadata": {"name": pod}, "target": {"name": "node-1"}})
    status = {"name": "app", "image": "app:typo", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    kubernetes.patch(f"{app.pods}/{pod}/status", {"status": {"containerStatuses": [status]}})
    await pack.fire("KubePodNotReady", pod=pod)
    if kind == "deployment":
        await pack.fire("KubeDeploymentReplicasMismatch", deployment="app")
    assert (await pack.proposed())[0] == "revision 2 (app:typo) → 1 (app:1)"
    await pack.approve()
    app.settle()
    await pack.helps()


async def test_a_pod_that_finds_no_node_pages_and_proposes_no_restart(pack, app, kubernetes, rig):
    kubernetes.patch(app.path, {"spec": {"replicas": 2}})
    pods_of(kubernetes, app.namespace, "app", 2)
    await pack.fire("KubeDeploymentReplicasMismatch", deployment="app")
    await rig.wait(61)
    assert "Unscheduled" in pack.pages[0] and "awaiting_approval" not in [
        e["state"] for e in await rig.actions()
    ]


async def test_a_dead_node_pages_where_the_pack_may_not_drain_it(pack, app, kubernetes, rig):
    kubernetes.place(kubernetes.pods(app.namespace, "app")[0], "node-3", ready=False)
    await pack.fire("KubeNodeUnreachable", node="node-3", namespace="monitoring")
    await pack.fire("KubePodNotReady", pod=app.pod)
    await rig.wait(61)
    assert "actions are held" in pack.pages[0]


async def test_an_image_that_cannot_be_pulled_is_undone(pack, app):
    await pack.fire(
        "KubeContainerWaiting", pod=app.release("app:typo"), container="app", reason="ImagePullBackOff"
    )
    assert await pack.proposed() == ["revision 2 (app:typo) → 1 (app:1)"]
    await pack.approve()
    app.settle()
    await pack.helps()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("deployment", "KubeDeploymentRolloutStuck"),
        ("statefulset", "KubeStatefulSetUpdateNotRolledOut"),
        ("daemonset", "KubeDaemonSetRolloutStuck"),
    ],
)
async def test_a_stuck_rollout_is_undone(pack, kubernetes, namespace, node, kind, name):
    app = App(kubernetes, namespace, kind)
    app.release()
    await pack.fire(name, **{kind: "app"})
    assert (await pack.proposed())[0] == "revision 2 (app:2) → 1 (app:1)"
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.container["image"] == "app:1"


@pytest.mark.parametrize(
    ("kind", "name"),
    [("deployment", "KubeDeploymentReplicasMismatch"), ("daemonset", "KubeDaemonSetRolloutStuck")],
)
async def test_a_workload_with_no_release_to_undo_is_restarted(pack, kubernetes, namespace, node, kind, name):
    app = App(kubernetes, namespace, kind)
    before = app.pod
    await pack.fire(name, **{kind: "app"})
    assert (await pack.proposed())[-1].startswith(f"rolling restart of {kind} {namespace}/app")
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.pod != before


async def test_a_pod_that_is_not_ready_is_evicted(pack, app, kubernetes, namespace):
    (pod,) = kubernetes.pods(namespace, "app")
    kubernetes.place(pod, "node-1", ready=False)
    await pack.fire("KubePodNotReady", pod=pod["metadata"]["name"])
    await pack.proposed()
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.pod != pod["metadata"]["name"]


async def test_a_throttled_container_gets_more_cpu_up_to_the_ceiling(serve_pack, app):
    pack = await serve_pack(max={"cpu": "600m"})
    await pack.fire("CPUThrottlingHigh", pod=app.pod, container="app")
    await pack.proposed()
    await pack.approve()
    app.settle()
    await pack.helps()
    assert app.container["resources"]["limits"]["cpu"] == "600m"


async def test_a_volume_at_the_ceiling_pages_with_its_size(pack, kubernetes, namespace):
    claim(kubernetes, namespace, "200Gi")
    await pack.fire("KubePersistentVolumeFillingUp", persistentvolumeclaim="data")
    assert "200Gi" in pack.pages[0]


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_a_failed_job_is_deleted_only_if_its_copy_succeeds(pack, kubernetes, namespace, phase):
    jobs = failed_job(kubernetes, namespace)
    await pack.fire("KubeJobFailed", job_name="report")
    copy = (await pack.proposed())[0].split()[5]
    await asyncio.gather(pack.approve(), asyncio.to_thread(end_job, kubernetes, namespace, copy, phase))
    if phase == "Succeeded":
        await pack.helps()
    else:
        await pack.fire("KubeJobFailed", job_name=copy)
        assert await pack.verdict() == ("failed", ["applied"]) and f"{copy} has failed" in pack.pages[0]
    left = [each["metadata"]["name"] for each in kubernetes.get(jobs)["items"]]
    assert left == ["report"] * (phase == "Failed") + [copy]


async def test_an_overdue_job_is_deleted_only_if_a_cronjob_would_start_another(pack, kubernetes, namespace):
    jobs = failed_job(kubernetes, namespace)
    owners = kubernetes.get(f"{jobs}/report")["metadata"]["ownerReferences"]
    template = {"spec": {"containers": CONTAINERS, "restartPolicy": "Never"}}
    for metadata in ({"name": "migration"}, {"name": "slow", "ownerReferences": owners}):
        kubernetes.create(jobs, {"metadata": metadata, "spec": {"template": template}})
        await pack.fire("KubeJobNotCompleted", job_name=metadata["name"])
    await pack.proposed()
    await pack.approve()
    await pack.helps()
    assert [each["metadata"]["name"] for each in kubernetes.get(jobs)["items"]] == ["migration", "report"]
