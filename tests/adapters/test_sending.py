"""The action `http` tells the engine just before its request leaves, and once it has left."""

import asyncio
import ssl

import httpx
import pytest

from standwatch.plugin import Transient
from standwatch.store.database import StoreUnavailable
from tests.adapters.service import Service, Tunnel
from tests.servers.kubernetes import make_certificates
from tests.servers.process import free_port


@pytest.fixture
def events(plugins):
    """What the engine was told, in order."""
    events = []

    async def sending():
        events.append("sending")
        return lambda: events.append("sent")

    plugins.shared["sending"] = sending
    return events


@pytest.fixture
def tls_service(tmp_path):
    _, certificate = make_certificates(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, tmp_path / "tls.key")
    with Service(tls=tls) as server:
        yield server


async def test_the_connection_is_up_and_silent_until_the_engine_lets_the_request_go(plugins):
    connected, asked, allowed, sent = asyncio.Future(), asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def sending():
        asked.set()
        await allowed.wait()
        return sent.set

    plugins.shared["sending"] = sending
    server = await asyncio.start_server(lambda *ends: connected.set_result(ends), "127.0.0.1", 0)
    async with server, asyncio.timeout(30):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert plugins.make("action", "http", url=url).announces_sending
        acting = asyncio.create_task(plugins.act("http", url=url, json="end"))
        reader, writer = await connected
        await asked.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.read(1), 0.2)
        allowed.set()
        await reader.readuntil(b'"end"')
        await sent.wait()  # before any answer
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        await acting
        writer.close()


@pytest.mark.parametrize(
    "error", [StoreUnavailable("down"), ConnectionResetError(), TimeoutError(), httpx.ConnectError("theirs")]
)
async def test_an_error_of_the_engine_comes_back_unchanged_with_nothing_sent(plugins, service, error):
    async def sending():
        raise error

    plugins.shared["sending"] = sending
    with pytest.raises(type(error)) as raised:
        await plugins.act("http", url=service.url, json={})
    assert raised.value is error
    del plugins.shared["sending"]
    await plugins.act("http", url=f"{service.url}/next")
    assert [request.path for request in service.requests] == ["/next"]


async def test_a_time_out_while_the_engine_holds_the_request_is_not_unknown(plugins, service):
    plugins.shared["sending"] = asyncio.Event().wait
    with pytest.raises(Transient):
        await plugins.act("http", 1, url=service.url)
    assert service.requests == []


async def test_a_connection_or_a_handshake_that_fails_announces_nothing(plugins, events, tls_service):
    for url in (f"http://127.0.0.1:{free_port()}", tls_service.url):
        with pytest.raises(Transient):
            await plugins.act("http", url=url)
    assert events == []


async def test_a_proxys_connect_is_not_the_request(plugins, events, tls_service, monkeypatch):
    with Tunnel(tls_service.server_port) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", proxy.url)
        # 127.0.0.1 never goes by proxy. The certificate is for no other address, so TLS fails after CONNECT.
        with pytest.raises(Transient, match="certificate"):
            await plugins.act("http", url="https://127.0.0.2:1/", ca_file="ca.crt")
    assert (proxy.asked, events) == (["127.0.0.2:1"], [])


async def test_each_write_is_announced_once_and_no_other_request_is(plugins, service, events):
    keys = {"url": service.url, "lookup": {"url": service.url}, "undo": {"url": service.url}}
    action = plugins.make("action", "http", **keys)
    plan = await action.plan()
    await action.lookup(plan.change, "key")
    await plugins.act("vtuber.say", url=service.url, text="hello")
    assert events == []
    await action.apply(plan.change, "key")
    await action.apply(plan.undo, "key")
    assert events == ["sending", "sent"] * 2
