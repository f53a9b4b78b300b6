"""The shared cognitive blackboard: a Redis list of JSON entries, newest first, and the VTuber's summary."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field
from redis import asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from standwatch.adapters import list_cursor, vtuber
from standwatch.fields import Config, Duration, Fixed
from standwatch.model import Json, Observation, Plan, Receipt, digest
from standwatch.plugin import Action, Context, Permanent, Source, Transient, describe
from standwatch.spec import jsonvalues, secrets

# One script, so that the entry and the mark that says it was written cannot be parted.
_PUBLISH = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('SET', KEYS[2], 1, 'EX', 86400)
redis.call('LTRIM', KEYS[1], 0, ARGV[2] - 1)
redis.call('PUBLISH', ARGV[3], ARGV[1])
return 1
"""
_FOLLOWED = 10_000  # entries that one cycle looks at
_EARLIEST, _LATEST = 2**30, 2**33  # any other `t` is not in seconds since 1970
_GAP = "the log was trimmed or replaced past the last entry that was read: any that went unread are lost"


class BoardConfig(Config):
    url: Fixed | None = None
    """Default: REDIS_URL."""
    log_key: Fixed | None = None
    """Default: SCB_LOG_KEY, or `scs:log`."""

    @property
    def log(self) -> str:
        return self.log_key or os.environ.get("SCB_LOG_KEY") or "scs:log"


class ScbConfig(BoardConfig):
    summary_key: Fixed | None = None
    """Default: SCB_SUMMARY_KEY, or `scs:summary`."""
    limit: int = Field(default=20, ge=1, le=1000)
    """How many of the newest entries to read. It does not limit `follow`."""
    follow: bool = False
    """A cycle gives the entries that are new since the last, as [messages](models.md#messages)."""
    start: Literal["oldest", "new"] = "oldest"
    """Where `follow` begins: with all that the log holds, or with what comes next."""


class PublishConfig(BoardConfig):
    text: str = Field(min_length=1)
    """The entry's text."""
    kind: Literal["event", "directive", "speech"] = "event"
    """The entry's `type`."""
    actor: str | None = None
    """Default: the agent's name."""
    salience: float | None = Field(default=None, ge=0, le=1)
    """How much it matters, from 0 to 1."""
    ttl: Duration | None = None
    """How long readers should heed it."""
    channel: Fixed = "state"
    """The entry is also published here."""
    max_lines: int | None = Field(default=None, ge=1)
    """The log is trimmed to this. Default: SCB_MAX_LINES, or 1000."""


class ScbSource(Source[ScbConfig]):
    """The blackboard's summary, then its entries that have not expired, oldest first.

    An observation's `name` is `summary` or the entry's type. Its text is `data.text`, its actor a label. With
    `follow`, the agent's own entries have the label `own`. So has a prompt of `vtuber.say` that the VTuber copies
    to the log, and its actor is the agent's name.
    """

    @property
    def lists(self) -> bool:
        return True

    @property
    def follows(self) -> bool:
        return self.config.follow

    async def observe(self) -> Sequence[Observation]:
        summary, lines, _ = await self._read(self.config.limit)
        now = time.time()
        return summary + [entry for line in reversed(lines) if (entry := _observation(line, now))]

    async def follow(self, cursor: Mapping[str, Json]) -> tuple[Sequence[Observation], Mapping[str, Json]]:
        summary, lines, length = await self._read(_FOLLOWED)
        new, moved, gap = list_cursor.advance(cursor, lines, length)
        if not cursor and self.config.start == "new":
            return summary, moved
        self.warnings = [_GAP] if gap else []
        now, prompts = time.time(), await vtuber.last_prompts(self.context)
        entries = [entry for line in new if (entry := _observation(line, now))]
        return summary + [self._message(each, prompts) for each in entries], moved

    def _message(self, entry: Observation, prompts: Sequence[str]) -> Observation:
        written = jsonvalues.as_number(entry.data.get("t"))
        actor, agent = entry.labels.get("actor"), self.context.agent
        if actor == agent or (actor == "user" and digest(entry.data.get("text")) in prompts):
            entry = replace(entry, labels={"actor": agent, "own": "true"})
        started = written if written and _EARLIEST < written < _LATEST else None
        return replace(entry, message=True, started=started)

    async def _read(self, most: int) -> tuple[list[Observation], list[bytes], int]:
        """The summary, the newest lines and the log's length, all at one moment."""
        config = self.config
        reads = (await _connect(config, self.context)).pipeline()
        reads.get(config.summary_key or os.environ.get("SCB_SUMMARY_KEY") or "scs:summary")
        reads.lrange(config.log, 0, most - 1)
        reads.llen(config.log)
        try:
            summary, lines, length = await reads.execute()
        except redis.ResponseError as error:
            raise Permanent(f"Redis refused the read: {error}") from None
        return [Observation("summary", data={"text": _decoded(summary)})] if summary else [], lines, length


class Publish(Action[PublishConfig]):
    """Adds an entry to the blackboard, and publishes it. The summary is the VTuber's to write."""

    @property
    def idempotent(self) -> bool:
        return True

    async def plan(self) -> Plan:
        config = self.config
        entry = {"type": config.kind, "actor": config.actor or self.context.agent, "text": config.text}
        optional = {"salience": config.salience, "ttl": config.ttl}
        change = secrets.mask(entry | {key: value for key, value in optional.items() if value is not None})
        return Plan(
            f"publish to {config.log}: {secrets.mask(config.text)[:200]}", after=change, change=change
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        config = self.config
        most = config.max_lines or jsonvalues.as_number(os.environ.get("SCB_MAX_LINES")) or 1000
        entry = json.dumps({**change, "t": int(time.time())})
        client = await _connect(config, self.context)
        try:
            await client.eval(_PUBLISH, 2, config.log, _mark(key), entry, max(int(most), 1), config.channel)
        except redis.ResponseError as error:
            if not await self.lookup(change, key):
                raise Permanent(f"Redis refused the entry: {error}") from None
            return Receipt(f"added to {config.log}, but Redis then said: {error}")
        return Receipt(f"added to {config.log}")

    async def lookup(self, change: Json, key: str) -> bool:
        return bool(await (await _connect(self.config, self.context)).exists(_mark(key)))


async def _connect(config: BoardConfig, context: Context) -> redis.Redis:
    """Pings, so that a server that is down is told from a write that got no answer."""
    url = config.url or os.environ.get("REDIS_URL")
    if not url:
        raise Permanent("set REDIS_URL, or url, to the blackboard's Redis, like redis://localhost:6379/0")
    secrets.register_url_password(url)
    try:
        # The one retry replaces a pooled connection that a restart of Redis has closed.
        client: redis.Redis = context.clients.get(
            ("scb", url), lambda: redis.from_url(url, socket_connect_timeout=5, retry=Retry(NoBackoff(), 1))
        )
        await client.ping()
    except (ValueError, redis.AuthenticationError, redis.ResponseError) as error:
        raise Permanent(f"the blackboard's Redis cannot be used: {describe(error)}") from None
    except (redis.RedisError, OSError) as error:
        raise Transient(f"the blackboard's Redis cannot be reached: {describe(error)}") from None
    return client


def _mark(key: str) -> str:
    return f"standwatch:scb:{key}"


def _decoded(raw: bytes) -> Json:
    return jsonvalues.clean(raw.decode(errors="replace"))


def _observation(line: bytes, now: float) -> Observation | None:
    try:
        entry = jsonvalues.loads(line)
    except ValueError:
        entry = None
    if not isinstance(entry, dict):  # others write here too, and one bad line must not hide the rest
        entry = {"type": "unreadable", "text": _decoded(line)}
    written, ttl = jsonvalues.as_number(entry.get("t")), jsonvalues.as_number(entry.get("ttl"))
    if written and ttl and written + ttl < now:
        return None
    return Observation(
        name=jsonvalues.as_text(entry.get("type", "event")),
        labels=jsonvalues.as_labels({"actor": entry.get("actor")}),
        value=jsonvalues.as_number(entry.get("salience")),
        data={key: value for key, value in entry.items() if key not in ("type", "actor")},
        identity=digest(entry),
    )
