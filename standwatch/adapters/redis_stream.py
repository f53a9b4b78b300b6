"""The source `redis.stream`: a consumer group, acknowledged only after the engine's commit."""

import contextlib
import os
import socket
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Literal

import redis
from pydantic import Field, field_validator
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from standwatch.fields import Config, Duration, Fixed
from standwatch.model import Json
from standwatch.plugin import Context, Entry, Permanent, Stream, Transient
from standwatch.spec import jsonvalues, limits

_BLOCK_MS = 1000
_JSON_FIELDS = ("labels", "annotations", "data")


class StreamConfig(Config):
    url: Fixed | None = None
    """As in `redis://localhost:6379/0`. Left out, `REDIS_URL`."""
    stream: Fixed = Field(min_length=1)
    """The stream's key. It need not exist yet."""

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        return url


class RedisStreamConfig(StreamConfig):
    group: Fixed | None = None
    """The consumer group. Left out, `standwatch:AGENT:SOURCE`, so renaming either starts a new one."""
    start: Literal["oldest", "new"] = "oldest"
    """Where a new group begins: with all that the stream holds, or with what comes next."""
    reclaim_after: Duration = Field(default=30.0, gt=0)
    """Entries that another machine took and has not acknowledged for this long are taken over."""


class RedisStream(Stream[RedisStreamConfig]):
    """Reads a Redis stream. An entry's fields, or the JSON object in its only field, are a plain signal.

    The fields `labels`, `annotations` and `data` may hold JSON. An entry that cannot be read is recorded and
    acknowledged, and does not hold up the rest. It needs Redis 6.2 or later.
    """

    def __init__(self, config: RedisStreamConfig, context: Context | None = None) -> None:
        super().__init__(config, context)
        self._group = config.group or f"standwatch:{self.context.agent}:{self.context.name}"
        self._has_group = False
        self._claim_from: bytes | str = "0-0"
        self._claim_at = 0.0

    async def read(self) -> list[Entry]:
        async with self._redis() as client:
            if not self._has_group:
                await self._join(client)
            # Entries that are ours and unacknowledged come first: from before a restart, or a failed commit.
            found = (
                await self._read(client, "0") or await self._claim(client) or await self._read(client, ">")
            )
        return [read_entry(entry_id.decode(), fields) for entry_id, fields in found]

    async def acknowledge(self, entries: Sequence[Entry]) -> None:
        if entries:
            async with self._redis() as client:
                await client.xack(self.config.stream, self._group, *(entry.id for entry in entries))

    async def _join(self, client: Redis) -> None:
        start = "0" if self.config.start == "oldest" else "$"
        try:
            await client.xgroup_create(self.config.stream, self._group, start, mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
        self._has_group = True

    async def _read(self, client: Redis, after: str) -> list[Any]:
        # The consumer is named for the machine, so that a restart finds its own entries at once.
        reply: Any = await client.xreadgroup(
            self._group, socket.gethostname(), {self.config.stream: after}, limits.SIGNALS_PER_RUN, _BLOCK_MS
        )
        return list(reply[0][1]) if reply else []

    async def _claim(self, client: Redis) -> list[Any]:
        if time.monotonic() < self._claim_at:
            return []
        idle = max(int(self.config.reclaim_after * 1000), 1)
        self._claim_from, claimed, *trimmed = await client.xautoclaim(
            self.config.stream,
            self._group,
            socket.gethostname(),
            idle,
            self._claim_from,
            limits.SIGNALS_PER_RUN,
        )
        if self._claim_from == b"0-0":
            self._claim_at = time.monotonic() + self.config.reclaim_after / 4
        gone = [(entry_id, None) for entry_ids in trimmed for entry_id in entry_ids]
        return [entry for entry in claimed if entry[0] is not None] + gone

    @contextlib.asynccontextmanager
    async def _redis(self) -> AsyncIterator[Redis]:
        try:
            async with connected(self.config, self.context) as client:
                yield client
        except (Permanent, Transient):
            self._has_group = False  # a Redis that came back empty has forgotten it
            raise


@contextlib.asynccontextmanager
async def connected(config: StreamConfig, context: Context) -> AsyncIterator[Redis]:
    """Turns Redis's errors into Permanent and Transient."""
    url = config.url or os.environ.get("REDIS_URL")
    if not url:
        raise Permanent("there is no Redis to read: set url, or REDIS_URL")
    try:
        yield context.clients.get(
            ("redis.stream", url, context.timeout), lambda: _connect(url, context.timeout)
        )
    except (redis.RedisError, OSError) as error:
        lasting = isinstance(error, redis.AuthenticationError) or "WRONGTYPE" in str(error)
        raise (Permanent if lasting else Transient)(f'stream "{config.stream}": {error}') from None


def _connect(url: str, timeout: float) -> Redis:
    client: Redis = Redis.from_url(
        url,
        protocol=2,
        socket_connect_timeout=min(5.0, timeout),
        socket_timeout=timeout + _BLOCK_MS / 1000,
        retry=Retry(NoBackoff(), 0),  # the engine retries, and reports the outage
    )
    return client


def read_entry(entry_id: str, fields: Mapping[bytes, bytes] | None) -> Entry:
    if not fields:
        return Entry(entry_id, error="the entry was deleted from the stream before it was acknowledged")
    if sum(map(len, fields.values())) > limits.BODY_BYTES:
        return Entry(entry_id, error=f"the entry is larger than {limits.BODY_BYTES >> 20} MiB")
    body: dict[str, Json] = {}
    for raw_name, raw in fields.items():
        name = raw_name.decode(errors="replace")
        try:
            text = raw.decode("utf-8-sig")
            is_json = text.lstrip().startswith("{") and (len(fields) == 1 or name in _JSON_FIELDS)
            body[name] = jsonvalues.loads(text) if is_json else text
        except ValueError as error:
            kind = "UTF-8" if isinstance(error, UnicodeDecodeError) else "valid JSON"
            return Entry(entry_id, error=f'the field "{jsonvalues.clean(name[:60])}" is not {kind}: {error}')
        if is_json and len(fields) == 1:
            return Entry(entry_id, body[name])
    return Entry(entry_id, body)
