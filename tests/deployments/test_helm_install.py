"""The chart on a real API server. Its pods are made and admitted, but never run."""

import contextlib
import shlex

import pytest
import yaml

from standwatch.people.directory import Directory
from standwatch.runtime.settings import Settings
from standwatch.runtime.wiring import load_specs
from tests.adapters.kubernetes.objects import autoscaler
from tests.deployments.helm import IMAGE, Helm, Refused, content, lay_out, one
from tests.docs.pages import find
from tests.harness.rig import Rig, states
from tests.harness.specs import alert
from tests.servers.kubernetes import run_kubernetes
from tests.servers.process import wait_until

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
OPERATORS_KINDS = {"ServiceMonitor": "v1", "PrometheusRule": "v1", "AlertmanagerConfig": "v1alpha1"}


@pytest.fixture(scope="module")
def cluster():
    """Its own, since the docs name their namespaces."""
    with run_kubernetes() as made:
        for kind, version in OPERATORS_KINDS.items():
            anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            spec = {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": anything}],
            }
            made.create(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                {"metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"}, "spec": spec},
            )
        for name in ("shop", "monitoring"):
            made.make_namespace(name)
        yield made


@contextlib.contextmanager
def alertmanagers_policy(cluster):
    """It selects the pods that kube-prometheus's own does."""
    policies = "/apis/networking.k8s.io/v1/namespaces/monitoring/networkpolicies"
    policy = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "alertmanager"}}}
    cluster.create(policies, {"metadata": {"name": "alertmanager-main"}, "spec": policy})
    yield policies
    cluster.api.delete(f"{policies}/alertmanager-main")


class Release:
    def __init__(self, cluster, folder, namespace=None):
        self.cluster, self.namespace = cluster, cluster.make_namespace(namespace)
        cluster.patch(f"/api/v1/namespaces/{self.namespace}", {"metadata": {"labels": RESTRICTED}})
        self.helm = Helm(folder, cluster, self.namespace)
        self.path = f"/api/v1/namespaces/{self.namespace}"

    def all(self, *kinds):
        listed = ((kind, self.cluster.get(f"{self.path}/{kind.lower()}s")["items"]) for kind in kinds)
        return [each | {"kind": kind} for kind, items in listed for each in items]

    def pods(self, count):
        return wait_until(lambda: len(found := self.all("Pod")) == count and found, f"{count} pods")

    def next_pod(self, old):
        def new():
            return [each for each in self.all("Pod") if each["metadata"]["uid"] != old["metadata"]["uid"]]

        (pod,) = wait_until(new, "a new pod")
        return pod

    def tokens(self):
        return content(one(self.all("Secret"), "Secret", "standwatch-tokens"))

    def add_secret(self, name, **keys):
        self.cluster.create(f"{self.path}/secrets", {"metadata": {"name": name}, "stringData": keys})

    def start(self, pod):
        """The specs and settings that its process would read."""
        root = self.helm.folder / pod["metadata"]["uid"]
        arguments, env = lay_out(pod["spec"], self.all("Secret", "ConfigMap"), root)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            return load_specs([root / arguments[1]])[0], Settings.read()

    def may(self, verb, resource, namespace=None, group="", account=None):
        asked = {"verb": verb, "resource": resource, "namespace": namespace, "group": group}
        user = f"system:serviceaccount:{account or f'{self.namespace}:standwatch'}"
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        return self.cluster.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]


def test_one_pod_from_install_to_reinstall(cluster, tmp_path):
    release = Release(cluster, tmp_path, "standwatch")
    install = find("docs/helm.md", "helm install").text
    with pytest.raises(Refused, match="no namespace shpo"):  # and it leaves no failed release in the way
        release.helm.shell(install.replace("{shop}", "{shop,shpo}"))
    notes = release.helm.shell(install)
    (pod,), tokens, (claim,) = release.pods(1), release.tokens(), release.all("PersistentVolumeClaim")
    assert pod["spec"]["containers"][0]["image"].startswith(f"{IMAGE}:")
    assert (
        one(release.all("Service"), "Service")["spec"]["selector"].items()
        <= pod["metadata"]["labels"].items()
    )
    _, env = lay_out(
        pod["spec"], release.all("Secret", "ConfigMap"), tmp_path / "pod", pod["metadata"]["uid"]
    )
    assert env["STANDWATCH_POD_UID"] == pod["metadata"]["uid"]
    assert len(set(tokens.values())) == 3 and not any(token in notes for token in tokens.values())
    asking = next(line for line in notes.splitlines() if ".data.alertmanager" in line)
    assert cluster.kubectl(*shlex.split(asking)[1:]) == tokens["alertmanager"]
    wait_until(lambda: release.may("patch", "deployments", "shop", "apps"))
    assert not release.may("patch", "deployments", "standwatch", "apps")
    assert not release.may("get", "secrets", "shop") and not release.may("patch", "nodes")

    template = "/apis/apps/v1/namespaces/standwatch/statefulsets/standwatch"
    release.helm.with_values("upgrade", {}, "--reuse-values", "--set=service.annotations.a=b")
    assert (cluster.get(template)["metadata"]["generation"], release.tokens()) == (1, tokens)
    release.helm.with_values("upgrade", {}, "--reuse-values", "--set=pack.nodes=true")
    pod = release.next_pod(pod)  # although the first never became ready
    wait_until(lambda: release.may("patch", "nodes"))

    release.add_secret("paging", url="json://pager.example")
    release.add_secret("ssh", id_ed25519="a key")
    cluster.patch(f"{release.path}/secrets/standwatch-tokens", {"data": {"admin": None}})
    paged = 'agentspec: {safety: {notify: "${PAGE_URL}"}}\n'
    release.helm.with_values("upgrade", find("docs/helm.md", "extraVolumes").text + paged)
    spec, settings = release.start(release.next_pod(pod))
    assert [name for name, token in release.tokens().items() if token != tokens[name]] == ["admin"]
    roles = {
        name: Directory(settings.tokens).by_token(token).role for name, token in release.tokens().items()
    }
    assert roles == {"admin": "approver", "alertmanager": "sender", "prometheus": "viewer"}
    assert (spec.name, settings.database_url) == ("cluster", None)
    wait_until(
        lambda: not release.may("patch", "deployments", "shop", "apps") and not release.may("patch", "nodes")
    )

    release.helm("uninstall", "standwatch")
    wait_until(lambda: not release.all("Pod", "Service", "ConfigMap"), "the release to go")
    release.helm.with_values("install", {})
    (kept,) = release.all("PersistentVolumeClaim")
    assert kept["metadata"]["uid"] == claim["metadata"]["uid"] and "deletionTimestamp" not in kept["metadata"]
    assert (
        release.pods(1)[0]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]
        == kept["metadata"]["name"]
    )


async def test_the_readmes_install_turns_an_alert_into_a_proposal(cluster, tmp_path, monkeypatch):
    release = Release(cluster, tmp_path)
    script = find("README.md", "helm install").text.replace(
        "--namespace standwatch", f"--namespace {release.namespace}"
    )
    with alertmanagers_policy(cluster) as policies:
        release.helm.shell(f"{script.strip()} --set pack.alertmanager=")  # there is none to ask here
    assert cluster.get(f"{policies}/standwatch.{release.namespace}")["spec"]["ingress"]
    (pod,) = release.pods(1)
    autoscaler(cluster, "shop", "cart")
    wait_until(lambda: release.may("patch", "horizontalpodautoscalers", "shop", "autoscaling"))
    monkeypatch.setenv(
        "KUBECONFIG", str(cluster.kubeconfig_for(release.namespace, pod["spec"]["serviceAccountName"]))
    )
    spec, settings = release.start(pod)
    rig = await Rig(settings.store_url(), tmp_path).serve(spec.path)
    labels = {"alertname": "KubeHpaMaxedOut", "namespace": "shop", "horizontalpodautoscaler": "cart"}
    run = await rig.run(alert("", labels=labels))
    assert states(run) == ["applied", "awaiting_approval"]
    assert run["actions"][1]["summary"].endswith("spec.maxReplicas 10 → 15")
    await rig.close()


async def test_an_own_spec_acts_under_its_own_rules(cluster, tmp_path, monkeypatch):
    release = Release(cluster, tmp_path)
    release.helm.with_values("install", find("docs/helm.md", "agentspec:").text)
    (pod,) = release.pods(1)
    cluster.make_deployment("shop", "web", 2)
    account = cluster.kubeconfig_for(release.namespace, pod["spec"]["serviceAccountName"])
    monkeypatch.setenv("KUBECONFIG", str(account))
    spec, settings = release.start(pod)
    rig = await Rig(settings.store_url(), tmp_path).serve(spec.path)
    run = await rig.run({"signal": "HighCPU", "labels": {"deployment": "web"}})
    assert states(await rig.decide(run)) == ["applied"]
    assert cluster.replicas("shop") == 3
    await rig.close()


def test_the_scaled_form(cluster, tmp_path):
    release = Release(cluster, tmp_path)
    release.add_secret(
        "standwatch-servers",
        DATABASE_URL="postgresql://db.example/standwatch",
        PREFECT_SERVER_DATABASE_CONNECTION_URL="postgresql+asyncpg://db.example/prefect",
        PREFECT_API_AUTH_STRING="user:for-prefect",
    )
    values = yaml.safe_load(find("docs/helm.md", "scaled:").text) | {
        "ingress": {"host": "ops.example", "tlsSecret": "tls", "className": "nginx"},
        "serviceMonitor": {"enabled": True},
        "prometheusRule": {"enabled": True},
        "alertmanagerConfig": {"namespaces": ["shop", "monitoring"]},
        "alertmanagerNetworkPolicy": True,
    }
    with pytest.raises(Refused, match="would shut Prometheus out"):
        release.helm.with_values("install", values)
    with alertmanagers_policy(cluster):
        release.helm.with_values("install", values)
    pods, tokens = release.pods(6), release.tokens()
    behind = {
        each["metadata"]["name"]: [
            p for p in pods if each["spec"]["selector"].items() <= p["metadata"]["labels"].items()
        ]
        for each in release.all("Service")
    }
    assert {name: len(found) for name, found in behind.items()} == {
        "standwatch": 2,
        "standwatch-worker": 3,
        "standwatch-prefect": 1,
    }
    (_, serve), (_, worker) = (release.start(behind[name][0]) for name in ("standwatch", "standwatch-worker"))
    for settings in (serve, worker):
        assert (settings.database_url, settings.redis_url) == ("postgresql://db.example/standwatch", None)
        assert settings.prefect_api_url == "http://standwatch-prefect:4200/api"
        assert settings.public_url == "https://ops.example"
    assert (worker.tokens, worker.metrics_host, worker.metrics_port) == ("", "0.0.0.0", 9020)
    _, prefect = lay_out(behind["standwatch-prefect"][0]["spec"], release.all("Secret"), tmp_path / "prefect")
    assert prefect["PREFECT_SERVER_API_AUTH_STRING"] == serve.prefect_auth == "user:for-prefect"
    assert not release.all("PersistentVolumeClaim")
    assert release.may("watch", "endpoints", release.namespace, account="monitoring:prometheus-k8s")

    values["scaled"] |= {"workers": 0, "prefectApiUrl": "http://prefect.example/api"}
    with alertmanagers_policy(cluster):
        release.helm.with_values("upgrade", values)
    copy = cluster.get(f"/api/v1/namespaces/shop/secrets/standwatch.{release.namespace}-sender")
    assert (release.tokens(), content(copy)) == (tokens, {"alertmanager": tokens["alertmanager"]})
    wait_until(lambda: {each["spec"]["containers"][0]["name"] for each in release.all("Pod")} == {"serve"})
    release.helm("uninstall", "standwatch")
    wait_until(lambda: not release.all("Pod", "Service"), "the release to go")
