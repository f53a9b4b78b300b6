import pytest
from pydantic import ValidationError

from standwatch.adapters.kubernetes.delete import Delete
from standwatch.adapters.kubernetes.patch import Patch, PatchConfig
from standwatch.plugin import Permanent, Refused, Stale
from standwatch.spec import warnings
from standwatch.spec.faults import SpecError
from standwatch.spec.loader import loads
from tests.adapters.kubernetes.objects import autoscaler, define, do, workload
from tests.servers.process import wait_until


async def test_an_autoscaler_gets_more_room_once_and_gives_it_back(make, kubernetes, namespace):
    path = autoscaler(kubernetes, namespace)
    patch = make(Patch, kind="HorizontalPodAutoscaler", name="web", path="spec.maxReplicas", by=2, max=20)
    plan = await patch.plan()
    assert plan.summary == f"horizontalpodautoscaler {namespace}/web: spec.maxReplicas 10 → 12"
    assert (patch.target(), await patch.lookup(plan.change, "key")) == (f"{namespace}/web", False)
    versions = set()
    for _ in range(2):
        await patch.apply(plan.change, "key")
        versions.add(kubernetes.get(path)["metadata"]["resourceVersion"])
    assert (len(versions), kubernetes.get(path)["spec"]["maxReplicas"]) == (1, 12)
    assert (await patch.lookup(plan.change, "key"), await patch.reverted(plan.change)) == (True, None)
    kubernetes.patch(path, {"spec": {"maxReplicas": 14}})
    assert await patch.reverted(plan.change) is None
    for change in (plan.change, plan.undo):
        with pytest.raises(Stale, match="is now 14"):
            await patch.apply(change, "other")
    kubernetes.patch(path, {"spec": {"maxReplicas": 12}})
    await patch.apply(plan.undo, "undo")
    assert "is now 10, not 12" in await patch.reverted(plan.change)


async def test_a_container_is_picked_by_name_in_the_owner_of_a_pod(make, kubernetes, namespace):
    limits = {"limits": {"memory": "512Mi"}}
    containers = [{"name": name, "image": "a:1", "resources": limits} for name in ("proxy", "app")]
    path, pod = workload(kubernetes, namespace, "deployment", containers=containers)

    def resources():
        return [each["resources"] for each in kubernetes.get(path)["spec"]["template"]["spec"]["containers"]]

    patch = make(Patch, pod=pod, container="app", path="resources.limits.memory", to="1024Mi")
    plan = await do(patch)
    assert resources() == [limits, {"limits": {"memory": "1Gi"}}]
    assert (patch.target(), await patch.reverted(plan.change)) == (f"{namespace}/app", None)
    await patch.apply(plan.undo, "undo")
    unset = make(
        Patch,
        kind="deploy",
        name="app",
        path="spec.template.spec.containers[app].resources.requests.cpu",
        to=0.5,
    )
    plan = await do(unset)
    assert resources()[1]["requests"] == {"cpu": "500m"}
    await unset.apply(plan.undo, "undo")
    assert resources() == [limits, limits]
    with pytest.raises(Permanent, match="has no container nope"):
        await make(Patch, pod=pod, container="nope", path="image", to="a:2").plan()
    with pytest.raises(Permanent, match="unknown field"):
        await do(make(Patch, pod=pod, container="app", path="imagee", to="a:2"))


async def test_a_false_that_the_server_leaves_out_stands_and_can_be_undone(make, kubernetes, web):
    kubernetes.patch(web, {"spec": {"paused": True}})
    resume = make(Patch, kind="deploy", name="web", path="spec.paused", to=False)
    plan = await do(resume)
    assert ("paused" in kubernetes.get(web)["spec"], await resume.reverted(plan.change)) == (False, None)
    await resume.apply(plan.undo, "undo")
    assert kubernetes.get(web)["spec"]["paused"] is True


async def test_steps_on_a_custom_resource(make, kubernetes, namespace):
    define(kubernetes, "example.com", "Cache")
    cases = [
        ("512Mi", {"factor": 2}, "1Gi"),
        ("1Gi", {"factor": 1.1}, "1127Mi"),
        ("1Gi", {"by": "512Mi"}, "1536Mi"),
        ("1Gi", {"factor": 4, "max": "3Gi"}, "3Gi"),
        ("500M", {"factor": 1.5}, "750M"),
        ("250m", {"by": 1}, "1250m"),
        ("134217728", {"factor": 1.1}, "147639501"),
        ("10", {"factor": 1.25}, "13"),
        (10, {"factor": 1.1}, 11),
        (0.5, {"factor": 1.5}, 0.75),
        (3, {"by": -5, "min": 1}, 1),
        (3, {"to": "5"}, 5),
        ("3", {"to": 5}, "5"),
        ("1.1", {"to": "1.10"}, "1.10"),
        (True, {"to": "false"}, False),
        ("1Gi", {"to": "1024Mi"}, Refused("is already 1Gi")),
        ("4Gi", {"factor": 2, "max": "2Gi"}, Refused("max is 2Gi")),
        ("1Gi", {"to": "3Gi", "max": "2Gi"}, Refused("above max")),
        ("1Gi", {"to": "lots", "max": "2Gi"}, Refused("not a number")),
        (3, {"by": -5}, Refused("zero or below")),
        ("10Gi", {"by": 2}, Permanent("needs a unit")),
        ("fast", {"by": 2}, Permanent("need a number")),
        ({"a": 1}, {"to": 2}, Permanent("several values")),
    ]
    path = f"/apis/example.com/v1/namespaces/{namespace}/caches"
    spec = {f"v{n}": case[0] for n, case in enumerate(cases)}
    kubernetes.create(
        path, {"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "c"}, "spec": spec}
    )
    for n, (_, keys, after) in enumerate(cases):
        patch = make(Patch, kind="Cache", name="c", path=f"spec.v{n}", **keys)
        if isinstance(after, Exception):
            with pytest.raises(type(after), match=str(after)):
                await patch.plan()
        else:
            await do(patch)
            spec[f"v{n}"] = after
    assert kubernetes.get(f"{path}/c")["spec"] == spec


async def test_a_kind_that_two_groups_have_is_not_guessed(make, kubernetes):
    for group in ("a.example.com", "b.example.com"):
        define(kubernetes, group, "Twin")
    for kind, told in (
        ("Twin", r"one of: twins\.a\.example\.com, twins\.b"),
        ("twins.v1.b.example.com", r'twins\.b\.example\.com "x" not found'),
        ("Nothing", "no kind"),
    ):
        with pytest.raises(Permanent, match=told):
            await make(Patch, kind=kind, name="x", path="spec.a", to=1).plan()


async def test_a_node_s_label_is_set_and_a_grown_volume_has_no_undo(make, kubernetes, namespace, node):
    label = make(Patch, kind="Node", name=node, path='metadata.labels["example.com/tier"]', to=2)
    await do(label)
    assert kubernetes.get(f"/api/v1/nodes/{node}")["metadata"]["labels"]["example.com/tier"] == "2"
    assert label.target() == node
    classes = "/apis/storage.k8s.io/v1/storageclasses"
    kubernetes.create(
        classes, {"metadata": {"name": node}, "provisioner": "a.b/c", "allowVolumeExpansion": True}
    )
    claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": node,
        "resources": {"requests": {"storage": "10Gi"}},
    }
    kubernetes.create(claims, {"metadata": {"name": "data"}, "spec": spec})
    kubernetes.patch(f"{claims}/data/status", {"status": {"phase": "Bound"}})
    keys = {"kind": "pvc", "name": "data", "path": "spec.resources.requests.storage", "factor": 1.5}
    assert ((await do(make(Patch, **keys))).undo, Patch.may_undo_with(keys)) == (None, False)
    assert kubernetes.get(f"{claims}/data")["spec"]["resources"]["requests"]["storage"] == "15Gi"
    kubernetes.patch(f"{classes}/{node}", {"allowVolumeExpansion": False})
    wait_until(  # admission reads the class from a cache
        lambda: (
            kubernetes.api.patch(
                f"{claims}/data?dryRun=All",
                json={"spec": {"resources": {"requests": {"storage": "1Ti"}}}},
                headers={"Content-Type": "application/merge-patch+json"},
            ).is_error
        )
    )
    with pytest.raises(Permanent, match="must support resize"):
        await make(Patch, **keys).plan()


async def test_a_plan_says_if_no_pod_would_get_the_change(make, kubernetes, web):
    kubernetes.patch(web, {"spec": {"paused": True}})
    keys = {"kind": "Deployment", "name": "web"}
    assert (
        "is paused" in (await make(Patch, **keys, container="web", path="image", to="web:2").plan()).summary
    )
    assert "is paused" not in (await make(Patch, **keys, path="spec.paused", to=False).plan()).summary


async def test_secrets_and_rbac_objects_are_refused_in_every_spelling(make):
    rbac = "rbac.authorization.k8s.io"
    for kind in f"Secret SECRETS secret.v1 sa Role rolebindings.{rbac} ClusterRole.v1.{rbac} csr crd".split():
        for action in (
            make(Patch, kind=kind, name="a", path="data.a", to="b"),
            make(Delete, kind=kind, name="a"),
        ):
            with pytest.raises(Refused, match="never changed"):
                await action.plan()


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"kind": "pods/../secrets"}, "not a kind"),
        ({"name": "../secrets/a"}, "not a Kubernetes name"),
        ({"container": "a].b[c"}, "not a Kubernetes name"),
        ({"kind": None}, "go together"),
        ({"path": "spec..a"}, "character 5"),
        ({"path": "spec.ports[*].port"}, "character 11"),
        ({"path": "{.spec.replicas}"}, "character 1"),
        ({"path": "spec.max replicas"}, "character 9"),
        ({"path": "kind"}, "cannot be set"),
        ({"path": "metadata.ownerReferences[0].uid"}, "cannot be set"),
        ({"path": "metadata.annotations.standwatch/applied"}, "cannot be set"),
        ({"by": "2GB"}, "not a number or a quantity"),
        ({"to": 1}, "exactly one of"),
        ({"min": "2Gi", "max": "512Mi"}, "above max"),
    ],
)
def test_bad_keys_are_a_fault(keys, fault):
    with pytest.raises(ValidationError, match=fault):
        PatchConfig(**{"kind": "Deployment", "name": "web", "path": "spec.replicas", "by": 1} | keys)


def test_a_signal_cannot_choose_the_path_and_validate_finds_a_refused_kind():
    spec = """
        agent: {name: ops}
        act:
          actions:
            a: {type: kubernetes.patch, kind: "%s", name: "${{ labels.name }}", path: "%s", by: "${{ value }}"}
    """
    assert warnings.failures(loads(spec % ("${{ labels.kind }}", "spec.a"))) == []
    assert "never changed" in warnings.failures(loads(spec % ("secrets", "data.a")))[0].message
    with pytest.raises(SpecError, match="cannot come from an expression"):
        loads(spec % ("Deployment", "spec.${{ labels.path }}"))
