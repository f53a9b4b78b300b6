import json

import pytest

from standwatch.plugin import Permanent, Transient


@pytest.fixture
def client(redis_url, redis_server):
    with redis_server.client() as client:
        yield client


@pytest.fixture
def open_stream(plugins, redis_url):
    return lambda **keys: plugins.make("source", "redis.stream", url=redis_url, stream="s", group="g", **keys)


async def test_fields_and_a_json_field_are_both_plain_bodies(client, open_stream):
    client.xadd("s", {"signal": "a", "value": 3, "labels": '{"x": "y"}', "note": "{not json"})
    client.xadd("s", {"payload": json.dumps({"signal": "b"})})
    client.xadd("s", {"signal": "c"})
    assert [entry.body for entry in await open_stream().read()] == [
        {"signal": "a", "value": "3", "labels": {"x": "y"}, "note": "{not json"},
        {"signal": "b"},
        {"signal": "c"},
    ]


async def test_a_bad_entry_says_why_and_the_next_is_read(client, open_stream):
    for fields in ({"payload": '{"signal": '}, {"signal": b"\xff"}, {"signal": "good"}):
        client.xadd("s", fields)
    cut, binary, good = await open_stream().read()
    assert '"payload" is not valid JSON' in cut.error and "not UTF-8" in binary.error
    assert (good.body, good.error) == ({"signal": "good"}, None)


async def test_entries_come_again_until_they_are_acknowledged(client, open_stream):
    ids = [client.xadd("s", {"n": n}) for n in range(3)]
    first = await open_stream().read()
    restarted = open_stream()
    await restarted.acknowledge(first[:1])
    client.xdel("s", ids[1])
    deleted, kept = again = await restarted.read()
    assert (deleted.id, kept.id) == (ids[1], ids[2]) and "deleted" in deleted.error
    await restarted.acknowledge(again)
    assert client.xpending("s", "g")["pending"] == 0


async def test_what_a_dead_machine_took_is_reclaimed_and_what_a_live_one_took_is_not(client, open_stream):
    old, _ = (client.xadd("s", {"n": n}) for n in range(2))
    client.xgroup_create("s", "g", "0")
    client.xreadgroup("g", "another", {"s": ">"})
    client.xclaim("s", "g", "another", 0, [old], idle=7_200_000)
    assert [entry.id for entry in await open_stream(reclaim_after="1h").read()] == [old]


async def test_a_new_group_can_skip_the_backlog(client, open_stream):
    client.xadd("s", {"signal": "old"})
    stream = open_stream(start="new")
    assert await stream.read() == []
    client.xadd("s", {"signal": "new"})
    assert [entry.body for entry in await stream.read()] == [{"signal": "new"}]


async def test_an_outage_is_a_failure_and_a_redis_that_comes_back_empty_is_read_again(
    client, open_stream, redis_server
):
    client.xadd("s", {"signal": "before"})
    stream = open_stream()
    await stream.read()
    with redis_server.stopped(), pytest.raises(Transient):
        await stream.read()
    client.flushall()
    client.xadd("s", {"signal": "after"})
    assert [entry.body for entry in await stream.read()] == [{"signal": "after"}]


async def test_a_key_that_is_no_stream_is_a_lasting_failure(client, open_stream):
    client.set("s", "text")
    with pytest.raises(Permanent, match="WRONGTYPE"):
        await open_stream().read()
