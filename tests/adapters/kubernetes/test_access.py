import json
import os
import subprocess
import sys

import pytest

from standwatch.adapters.kubernetes.scale import Scale
from standwatch.plugin import Permanent, Transient
from standwatch.spec import secrets
from tests.servers.process import free_port, wait_until

PLUGIN = """
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert asked["spec"]["interactive"] is False and os.environ["PROFILE"] == "shop"
with (folder / "calls").open("a") as calls:
    calls.write("x")
statuses = json.loads((folder / "statuses").read_text())
print(json.dumps({**asked, "status": statuses[len((folder / "calls").read_text()) - 1]}))
"""


@pytest.fixture
def with_plugin(make, kubernetes, web, tmp_path):
    """A scale action whose credential plug-in prints `statuses` in turn."""

    def with_plugin(*statuses, version="v1", **changed):
        (tmp_path / "statuses").write_text(json.dumps(statuses))
        plugin = {
            "apiVersion": f"client.authentication.k8s.io/{version}",
            "command": sys.executable,
            "args": ["-c", PLUGIN, str(tmp_path)],
            "env": [{"name": "PROFILE", "value": "shop"}],
            "interactiveMode": "Never",
        }
        kubeconfig = kubernetes.write_kubeconfig({"exec": plugin | changed})
        return make(Scale, kubeconfig=kubeconfig, deployment="web", by=1)

    return with_plugin


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
async def test_an_exec_plugin_is_run_once_for_many_calls(with_plugin, kubernetes, web, tmp_path, version):
    scale = with_plugin({"token": kubernetes.token}, version=version)
    await scale.apply((await scale.plan()).change, "key")
    assert kubernetes.get(web)["spec"]["replicas"] == 3
    assert (tmp_path / "calls").read_text() == "x"
    assert secrets.mask(kubernetes.token) == secrets.MASK


async def test_a_refused_or_expired_token_is_renewed(with_plugin, kubernetes, tmp_path):
    good = {"token": kubernetes.token}
    scale = with_plugin(
        {"token": "revoked-token"}, good | {"expirationTimestamp": "2020-01-01T00:00:00Z"}, good
    )
    assert await scale.plan() == await scale.plan()
    assert (tmp_path / "calls").read_text() == "xxx"


async def test_an_exec_plugin_may_give_a_certificate(with_plugin, kubernetes, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ops/O=system:masters -keyout key -out cert"
    issuer = ["-CA", kubernetes.ca_file, "-CAkey", kubernetes.folder / "ca.key"]
    subprocess.run([*request.split(), *issuer], cwd=tmp_path, check=True, capture_output=True)
    certificate, key = ((tmp_path / name).read_text() for name in ("cert", "key"))
    assert (await with_plugin({"clientCertificateData": certificate, "clientKeyData": key}).plan()).after == 3


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        ({"command": "no-such-login", "installHint": "Install the cloud's CLI"}, "Install the cloud's CLI"),
        ({"args": ["-c", "raise SystemExit('log in first')"]}, "exited with 1: log in first"),
        ({"args": ["-c", "print('hello')"]}, "printed no credential"),
    ],
)
async def test_a_broken_exec_plugin_is_named(with_plugin, changed, fault):
    with pytest.raises((Permanent, Transient), match=fault):
        await with_plugin(**changed).plan()


async def test_a_403_names_the_missing_permission(make, kubernetes, namespace, web):
    account = f"{namespace}:default"
    kubernetes.kubectl("-n", namespace, "create", "role", "look", "--verb=get", "--resource=deployments")
    kubernetes.kubectl(
        "-n", namespace, "create", "rolebinding", "look", "--role=look", "--serviceaccount", account
    )
    as_account = {"Impersonate-User": f"system:serviceaccount:{account}"}
    wait_until(lambda: kubernetes.api.get(web, headers=as_account).is_success)
    scale = make(Scale, kubeconfig=kubernetes.kubeconfig_for(namespace, "default"), deployment="web", by=1)
    plan = await scale.plan()
    with pytest.raises(Permanent) as refusal:
        await scale.apply(plan.change, "key")
    assert 'needs the rule {apiGroups: ["apps"], resources: [deployments], verbs: [patch]}' in str(
        refusal.value
    )


async def test_kubeconfig_may_list_files_with_relative_paths(make, kubernetes, web, tmp_path, monkeypatch):
    whole = json.loads(kubernetes.kubeconfig.read_text())
    cluster = {"server": kubernetes.url, "certificate-authority": "ca.pem"}
    (tmp_path / "ca.pem").write_bytes(kubernetes.ca_file.read_bytes())
    (tmp_path / "one").write_text(
        json.dumps({"clusters": [{"name": "test", "cluster": cluster}], "users": None})
    )
    whole["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "two").write_text(json.dumps(whole))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("gone", "one", "two")))
    assert (await make(Scale, kubeconfig=None, deployment="web", by=1).plan()).after == 3

    with pytest.raises(Transient, match="no answer from Kubernetes at"):
        await make(Scale, kubeconfig=tmp_path / "two", deployment="web", by=1).plan()


async def test_a_rewritten_kubeconfig_is_read_again(make, kubernetes, web):
    kubeconfig = kubernetes.write_kubeconfig({"token": "revoked-token"})
    scale = make(Scale, kubeconfig=kubeconfig, deployment="web", by=1)
    with pytest.raises(Permanent, match="401"):
        await scale.plan()
    kubeconfig.write_text(kubernetes.kubeconfig.read_text())
    assert (await scale.plan()).after == 3


async def test_a_bad_configuration_names_its_cause(make, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    (tmp_path / "broken").write_text("token: [hunter2-hunter2")
    for keys, fault in (
        ({"kubeconfig": None}, "no cluster is configured"),
        ({"kubeconfig": tmp_path / "gone"}, "No such file"),
        ({"kubeconfig": tmp_path / "broken"}, "broken is not valid YAML$"),
        ({"context": "staging"}, "'staging' not found"),
    ):
        with pytest.raises(Permanent, match=fault):
            await make(Scale, deployment="web", by=1, **keys).plan()
