"""/ws/agent."""

import asyncio
import base64
import contextlib
import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from standwatch.api import feed
from standwatch.engine import announcements
from standwatch.store import journal
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from tests.console.api import serve_api
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


async def take(socket, count=1):
    async with asyncio.timeout(90):
        return [json.loads(await socket.recv()) for _ in range(count)]


async def emit(store, count=1, agent="shop", **data):
    await store.write(Commit.UPKEEP, lambda tx: [tx.emit(agent, "r", "analysis", data) for _ in range(count)])


async def stored(rig):
    return [each.seq for each in await rig.store.read(lambda tx: journal.events_after(tx, 0, 100_000))]


async def test_a_run_is_streamed_from_its_stages_to_its_action(rig, target):
    await rig.serve(agent(target, mode="manual"))
    await emit(rig.store, text="before the client came")
    async with serve_api(rig) as api, api.socket() as socket:
        run = await rig.decide(await rig.run(alert("web")))
        events = await take(socket, len(await stored(rig)) - 1)
    assert {(each["run_id"], each["agent"]) for each in events} == {(run["id"], "shop")}
    assert {each["stage"] for each in events if each["type"] == "stage"} == {"observe", "decide", "act"}
    assert [each["status"] for each in events if each["type"] == "approval"] == ["requested", "approved"]
    assert [each["state"] for each in events if each["type"] == "action"][-2:] == ["applying", "applied"]


async def test_a_client_that_keeps_reconnecting_gets_each_event_once_and_in_order(rig):
    await emit(rig.store, 700)
    seen = [0]
    async with serve_api(rig) as api, api.socket(max_queue=None):  # it keeps the latest events in memory
        for _ in range(5):
            writing = asyncio.gather(*(emit(rig.store, 30) for _ in range(10)))
            async with api.socket(f"?after={seen[-1]}", max_queue=None) as socket:
                seen += [each["seq"] for each in await take(socket, 440)]
            await writing
    assert seen[1:] == await stored(rig)


async def test_a_client_that_does_not_read_holds_up_nobody_and_misses_nothing(rig):
    async with (
        serve_api(rig) as api,
        api.socket(compression=None, max_queue=1) as slow,
        api.socket() as quick,
    ):
        for _ in range(6):  # 24 MB: more than the kernel buffers, and more events than the server keeps
            await emit(rig.store, 400, text="x" * 10_000)
            assert len(await take(quick, 400)) == 400
        assert [each["seq"] for each in await take(slow, 2400)] == await stored(rig)


async def test_an_agent_filter_keeps_its_events_and_those_for_every_agent(rig, target):
    await rig.serve(agent(target))
    async with serve_api(rig) as api, api.socket("?agent=shop") as socket:
        for name in ("other", "shop", None):
            await emit(rig.store, agent=name, type="spoofed")
        events = await take(socket, 2)
    assert [(each["agent"], each["type"]) for each in events] == [("shop", "analysis"), (None, "analysis")]


async def test_bad_input_gets_an_error_and_the_stream_goes_on(rig):
    async with serve_api(rig) as api:
        for query, cause in (("?after=-1", "after must be"), ("?agent=nobody", 'no agent "nobody"')):
            async with api.socket(query) as refused:
                assert cause in (await take(refused))[0]["text"]
                await refused.wait_closed()
                assert refused.close_code == 1008
        async with api.socket("?after=99") as socket:
            assert "no event 99" in (await take(socket))[0]["text"]
            for message in ("{", b"\xff\x00", "[]", "[" * 1000, '{"type": "approve"}', "x" * 1_000_000):
                await socket.send(message)
                assert (await take(socket))[0]["type"] == "error"
            await socket.send('{"type": "ping"}')
            await emit(rig.store)
            assert {each["type"] for each in await take(socket, 2)} == {"pong", "analysis"}


async def test_only_a_reader_on_our_own_page_is_let_in(rig):
    def offer(token):
        return ["standwatch", "bearer." + base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")]

    tokens = "wall:viewer:viewer-secret-1,hook:sender:sender-secret-1"
    async with serve_api(rig, tokens, public_url="https://watch.example.com") as api:
        for query, options in (
            ("", {}),
            ("?token=viewer-secret-1", {}),
            ("", {"subprotocols": offer("sender-secret-1")}),
            ("", {"subprotocols": offer("viewer-secret-1"), "origin": "https://other.example.com"}),
        ):
            with pytest.raises(InvalidStatus, match="403"):
                await api.socket(query, **options)
        for origin in (api.origin, "https://watch.example.com"):
            async with api.socket(subprotocols=offer("viewer-secret-1"), origin=origin) as socket:
                assert socket.subprotocol == "standwatch"
        async with api.socket(additional_headers={"Authorization": "Bearer viewer-secret-1"}) as socket:
            assert socket.subprotocol is None


async def test_redis_brings_another_stores_events_also_after_an_outage(
    rig, redis_server, redis_url, monkeypatch
):
    monkeypatch.setattr(feed, "POLL_SECONDS", 3600)
    monkeypatch.setattr(announcements, "_RETRY_SECONDS", 0.05)
    with contextlib.closing(Store(rig.url)) as other:
        announcing = asyncio.create_task(announcements.announce(other, redis_url))
        async with serve_api(rig, redis_url=redis_url) as api, api.socket() as socket:
            for text in ("first", "second", "third"):
                await emit(other, text=text)
                assert (await take(socket))[0]["text"] == text
            with redis_server.stopped():
                await emit(other, text="in the outage")
            assert (await take(socket))[0]["text"] == "in the outage"
        announcing.cancel()


async def test_while_redis_is_down_another_stores_events_still_come(
    rig, redis_server, redis_url, monkeypatch
):
    monkeypatch.setattr(feed, "POLL_SECONDS", 0.05)
    with contextlib.closing(Store(rig.url)) as other, redis_server.stopped():
        async with serve_api(rig, redis_url=redis_url) as api, api.socket() as socket:
            for text in ("first", "second"):
                await emit(other, text=text)
                assert (await take(socket))[0]["text"] == text


def test_a_workers_events_are_announced_and_reach_the_apis_socket(
    serve, target, postgres_url, redis_server, redis_url
):
    env = {"DATABASE_URL": postgres_url}
    api = serve({"agent": {"name": "front"}}, env=env, wait=False)
    with redis_server.client().pubsub(ignore_subscribe_messages=True) as channel:
        channel.subscribe(announcements.CHANNEL)
        serve(
            agent(target) | {"schedule": {"every": "2s"}}, env=env | {"REDIS_URL": redis_url}, role="worker"
        )
        wait_until(lambda: "is ready." in api.log, "the API")
        with connect(f"ws://127.0.0.1:{api.port}/ws/agent", proxy=None) as socket:
            while channel.get_message(timeout=0.1):
                pass
            assert json.loads(socket.recv(90))["agent"] == "shop"
            wait_until(lambda: channel.get_message(timeout=0.1), "the worker's announcement")
