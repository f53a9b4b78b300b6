import json
import time

import pytest

from standwatch.adapters.scb import Publish, PublishConfig, ScbConfig, ScbSource
from standwatch.plugin import Context, Permanent, Transient


@pytest.fixture
def board(redis_server, redis_url, monkeypatch):
    monkeypatch.setenv("REDIS_URL", redis_url)
    with redis_server.client() as client:
        yield client


@pytest.fixture
def context(clients):
    return Context(agent="companion", clients=clients)


async def test_it_reads_the_summary_then_live_entries_oldest_first(board, context):
    source = ScbSource(ScbConfig(), context)
    assert await source.observe() == []
    board.set("scs:summary", "A quiet stream.")
    now = int(time.time())
    for entry in (
        {"type": "directive", "actor": "planner", "text": "expired", "t": now - 60, "ttl": 15},
        {"type": "event", "actor": "user", "text": "hello", "t": now, "salience": 0.3},
        {"type": "event", "actor": "user", "text": "anyone?", "t": now},
    ):
        board.lpush("scs:log", json.dumps(entry))
    board.lpush("scs:log", b"not json \xff")
    seen = await source.observe()
    assert [(each.name, each.data["text"]) for each in seen] == [
        ("summary", "A quiet stream."),
        ("event", "hello"),
        ("event", "anyone?"),
        ("unreadable", "not json \ufffd"),
    ]
    assert (seen[1].labels, seen[1].value) == ({"actor": "user"}, 0.3)
    assert seen[1].identity != seen[2].identity


async def test_an_entry_is_written_and_published_once_and_the_log_trimmed(board, context, monkeypatch):
    monkeypatch.setenv("SCB_MAX_LINES", "3")
    board.lpush("scs:log", *"abc")
    listener = board.pubsub()
    listener.subscribe("state")
    assert listener.get_message(timeout=30)["type"] == "subscribe"
    action = Publish(PublishConfig(text="all calm", salience=0.5), context)
    change = (await action.plan()).change
    assert not await action.lookup(change, "key")
    await action.apply(change, "key")
    await action.apply(change, "key")
    newest, *rest = board.lrange("scs:log", 0, -1)
    assert rest == ["c", "b"] and await action.lookup(change, "key")
    entry = {"type": "event", "actor": "companion", "text": "all calm", "salience": 0.5}
    assert json.loads(newest) == entry | {"t": pytest.approx(time.time(), abs=300)}
    assert listener.get_message(timeout=30)["data"] == newest
    assert not board.exists("scs:summary")


async def test_an_outage_is_transient_and_passes(board, context, redis_server):
    action = Publish(PublishConfig(text="hi"), context)
    change = (await action.plan()).change
    await action.apply(change, "first")
    with redis_server.stopped(), pytest.raises(Transient, match="cannot be reached"):
        await action.apply(change, "second")
    await action.apply(change, "second")
    assert len(await ScbSource(ScbConfig(), context).observe()) == 2


async def test_a_wrong_key_or_a_missing_url_is_named(board, context, monkeypatch):
    board.set("scs:log", "not a list")
    action = Publish(PublishConfig(text="hi"), context)
    with pytest.raises(Permanent, match="WRONGTYPE"):
        await action.apply((await action.plan()).change, "key")
    monkeypatch.delenv("REDIS_URL")
    with pytest.raises(Permanent, match="set REDIS_URL"):
        await ScbSource(ScbConfig(), context).observe()
