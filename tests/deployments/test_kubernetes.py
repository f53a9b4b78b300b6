from pathlib import Path

import pytest
import yaml

from tests.harness.rig import Rig, states
from tests.servers.kubernetes import run_kubernetes
from tests.servers.process import wait_until

FOLDER = Path(__file__).parents[2] / "deployments" / "kubernetes"


@pytest.fixture(scope="module")
def cluster():
    """Its own, since the manifests name their namespaces."""
    with run_kubernetes() as made:
        made.make_namespace("shop")
        made.kubectl("apply", "--validate=strict", "--kustomize", FOLDER)
        yield made


def test_the_pods_are_admitted_under_the_restricted_policy_with_probes_and_limits(cluster):
    def pods():
        found = cluster.get("/api/v1/namespaces/standwatch/pods")["items"]
        return found if len(found) == 5 else None

    maps = {
        each["metadata"]["name"] for each in cluster.get("/api/v1/namespaces/standwatch/configmaps")["items"]
    }
    for pod in wait_until(pods, "five pods"):
        (container,) = pod["spec"]["containers"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert {
            each["configMapRef"]["name"] for each in container["envFrom"] if "configMapRef" in each
        } <= maps


def test_the_account_may_do_nothing_else(cluster):
    def granted(account, namespace):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        answer = cluster.kubectl(
            *("create", "--validate=false", "-o", "yaml", "-f", "-"),
            f"--as=system:serviceaccount:standwatch:{account}",
            stdin=yaml.safe_dump(review | {"spec": {"namespace": namespace}}),
        )
        rules = yaml.safe_load(answer)["status"]["resourceRules"]
        return {(kind, verb) for rule in rules for kind in rule["resources"] for verb in rule["verbs"]}

    anyone = granted("default", "shop")
    assert granted("standwatch", "shop") - anyone == {("deployments", "get"), ("deployments", "patch")}
    assert granted("standwatch", "standwatch") == anyone


async def test_the_account_may_do_what_its_agentspec_asks(cluster, tmp_path, monkeypatch):
    cluster.make_deployment("shop", "web", 2)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_for("standwatch", "standwatch")))
    rig = await Rig(f"sqlite:///{tmp_path / 'test.db'}", tmp_path).serve(FOLDER / "agentspec.yaml")
    run = await rig.run({"signal": "HighCPU", "labels": {"namespace": "shop", "deployment": "web"}})
    assert states(await rig.decide(run)) == ["applied"]
    assert cluster.replicas("shop") == 3
    await rig.close()
