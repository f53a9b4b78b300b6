import random

import pytest

from standwatch.adapters.list_cursor import advance
from standwatch.adapters.redis_messages import MessagesConfig, RedisMessages
from standwatch.adapters.scb import ScbConfig, ScbSource
from standwatch.plugin import Context


def after(cursor, oldest_first):
    return advance(cursor, [each.encode() for each in reversed(oldest_first)], len(oldest_first))


def test_each_entry_of_a_list_that_is_trimmed_is_given_once_however_many_are_equal():
    chance, written, read, cursor = random.Random(1), [], [], {}
    for _ in range(300):
        written += chance.choices(["lol", "gg", "hi"], k=chance.randrange(30))
        new, cursor, gap = after(cursor, written[-60:])
        read += map(bytes.decode, new)
        assert not gap
    assert read == written


@pytest.mark.parametrize(
    ("before", "now", "new", "gap"),
    [
        ("aa", "aaaaa", "aaa", False),
        ("abcd", "abde", "e", False),  # one was deleted
        ("abcd", "abce", "e", False),  # the newest was
        ("abcdef", "abxy", "xy", False),  # restored from a copy
        ("abc", "xyz", "xyz", True),
        ("abc", "", "", False),
    ],
)
def test_a_list_that_was_edited(before, now, new, gap):
    found = after(after({}, before).cursor, now)
    assert (b"".join(found.new).decode(), found.gap) == (new, gap)
    assert after(found.cursor, now or before).new == []


@pytest.fixture
def client(redis_server, redis_url):
    with redis_server.client() as client:
        yield client


def follower(make):
    cursor = {}

    async def follow():
        nonlocal cursor
        source = make()
        seen, cursor = await source.follow(cursor)
        assert all(each.message for each in seen)
        return "".join(each.data["text"] for each in seen), bool(source.warnings)

    return follow


async def test_a_stream_is_followed_when_it_is_trimmed_or_made_anew(client, redis_url, clients):
    def write(texts, first):
        for number, text in enumerate(texts, first):
            client.xadd("chat", {"by": "mira", "text": text}, f"{number}-0")

    config = MessagesConfig(url=redis_url, stream="chat", labels=["by"])
    follow = follower(lambda: RedisMessages(config, Context(clients=clients)))
    assert await follow() == ("", False)
    write("abc", 1)
    assert [await follow(), await follow()] == [("abc", False), ("", False)]
    write("def", 4)
    client.xtrim("chat", 2, approximate=False)
    assert await follow() == ("ef", True)
    for again in ("gh", "ijk"):
        client.delete("chat")
        write(again, 1)
        assert await follow() == (again, True)
    client.xdel("chat", "3-0")
    assert (await follow())[0] == ""
    assert (await RedisMessages(config, Context(clients=clients)).observe())[0].labels == {"by": "mira"}


@pytest.mark.parametrize("history", ["", "ab"])
async def test_start_new_leaves_out_only_what_was_there(client, redis_url, clients, history):
    def write(texts):
        for text in texts:
            client.xadd("chat", {"text": text})
            client.lpush("scs:log", f'{{"text": "{text}"}}')

    context, keys = Context(clients=clients), {"url": redis_url, "start": "new"}
    both = [
        follower(lambda: RedisMessages(MessagesConfig(stream="chat", **keys), context)),
        follower(lambda: ScbSource(ScbConfig(follow=True, **keys), context)),
    ]
    write(history)
    assert [await follow() for follow in both] == [("", False)] * 2
    write("cd")
    assert [await follow() for follow in both] == [("cd", False)] * 2
