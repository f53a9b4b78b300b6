"""The kubeconfig keys that say who we are and where we connect, against the real API server."""

import json

import pytest

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.scale import Scale
from standwatch.plugin import Permanent, Transient
from tests.adapters.service import Tunnel
from tests.servers.process import free_port, wait_until


@pytest.fixture
def scale_with(make, kubernetes, web):
    """A scale action whose kubeconfig is the administrator's, with further keys."""

    def scale_with(user=None, cluster=None):
        path = kubernetes.write_kubeconfig({"token": kubernetes.token} | (user or {}))
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] |= cluster or {}
        config["users"].append({"name": "unused", "user": {"auth-provider": {"name": "oidc"}}})
        path.write_text(json.dumps(config))
        return make(Scale, kubeconfig=path, deployment="web", by=1)

    return scale_with


async def test_an_impersonated_user_cannot_do_what_only_the_administrator_may(
    scale_with, kubernetes, namespace, web
):
    kubernetes.kubectl("-n", namespace, "create", "role", "look", "--verb=get", "--resource=deployments")
    kubernetes.kubectl("-n", namespace, "create", "rolebinding", "look", "--role=look", "--user=viewer")
    wait_until(lambda: kubernetes.api.get(web, headers={"Impersonate-User": "viewer"}).is_success)
    scale = scale_with({"as": "viewer"})
    with pytest.raises(Permanent, match='User "viewer" cannot patch'):
        await scale.apply((await scale.plan()).change, "key")
    assert kubernetes.replicas(namespace) == 2


async def test_the_api_server_sees_the_whole_impersonated_identity(scale_with):
    extra = {"example.com/team": ["a", "b"]}
    scale = scale_with({"as": "zoë", "as-uid": "7", "as-groups": ["one", "two"], "as-user-extra": extra})
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    review = json.loads(await Api(scale.config, scale.context)._send("POST", path, body={}))
    groups = ["one", "two", "system:authenticated"]
    assert review["status"]["userInfo"] == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


async def test_the_certificate_is_checked_against_tls_server_name(scale_with, kubernetes):
    by_name = {"server": f"https://localhost:{kubernetes.port}"}  # the certificate is for 127.0.0.1 alone
    assert (await scale_with(cluster=by_name | {"tls-server-name": "127.0.0.1"}).plan()).after == 3
    with pytest.raises(Transient, match="certificate"):
        await scale_with(cluster={"tls-server-name": "other.test"}).plan()


async def test_every_call_goes_through_proxy_url(scale_with, kubernetes, namespace):
    closed = f"localhost:{free_port()}"
    with Tunnel(kubernetes.port) as proxy:
        scale = scale_with(
            cluster={"server": f"https://{closed}", "proxy-url": proxy.url, "tls-server-name": "127.0.0.1"}
        )
        await scale.apply((await scale.plan()).change, "key")
    assert (set(proxy.asked), kubernetes.replicas(namespace)) == ({closed}, 3)


async def test_a_token_in_the_file_comes_before_an_exec_plugin(scale_with):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    assert (await scale_with({"exec": plugin, "as": "", "as-user-extra": {}}).plan()).after == 3


@pytest.mark.parametrize(
    ("user", "cluster", "key"),
    [
        ({"auth-provider": {"name": "oidc"}}, {}, "auth-provider"),
        ({"as-user": "viewer"}, {}, "as-user"),
        ({"as-groups": ["viewers"]}, {}, "as-groups"),
        ({"as": "viewer", "as-groups": "viewers"}, {}, "as-groups"),
        ({"username": "viewer"}, {}, "username"),
        ({}, {"proxyUrl": "http://127.0.0.1:1"}, "proxyUrl"),
        ({}, {"proxy-url": "ftp://me:hunter22@127.0.0.1:1"}, "proxy-url"),
    ],
)
async def test_a_key_that_cannot_be_honoured_is_refused_by_name(scale_with, user, cluster, key):
    with pytest.raises(Permanent, match=f'"{key}"') as refusal:
        await scale_with(user, cluster).plan()
    assert "hunter22" not in str(refusal.value)
