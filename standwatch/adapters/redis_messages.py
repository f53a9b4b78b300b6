"""The source `redis.messages`: a Redis stream, followed by the engine's cursor and without a consumer group."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field
from redis.asyncio import Redis

from standwatch.adapters.redis_stream import StreamConfig, connected, read_entry
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Source
from standwatch.spec import jsonvalues

_AT_ONCE = 2000
_NEWEST = 20
_GAP = "the last entry that was read is no longer there: any others that went with it are lost"


class MessagesConfig(StreamConfig):
    start: Literal["oldest", "new"] = "oldest"
    """Where the first cycle begins: with all that the stream holds, or with what comes next."""
    labels: list[str] = Field(default_factory=list)
    """The fields that become labels, such as the author's."""


class RedisMessages(Source[MessagesConfig]):
    """Each entry of a Redis stream, once, as a [message](models.md#messages) with the `name` `message`.

    `data` holds its fields, or the JSON object in its only field. A cycle reads up to 2,000.
    """

    @property
    def follows(self) -> bool:
        return True

    async def observe(self) -> Sequence[Observation]:
        async with connected(self.config, self.context) as client:
            found: Any = await client.xrevrange(self.config.stream, count=_NEWEST)
        return [self._observation(*each) for each in reversed(found)]

    async def follow(self, cursor: Mapping[str, Json]) -> tuple[Sequence[Observation], Mapping[str, Json]]:
        stream, after = self.config.stream, cursor.get("id")
        async with connected(self.config, self.context) as client:
            reads = client.pipeline()
            reads.xrevrange(stream, count=1)
            reads.xrange(stream, after or "-", count=_AT_ONCE)
            newest, found = await reads.execute()
            if not cursor and self.config.start == "new":
                return [], _cursor(*newest[0]) if newest else {"id": None}
            if found and _cursor(*found[0]) == cursor:
                found = found[1:]
            elif after and newest:
                if await self._was_made_anew(client, after, found):
                    found = await client.xrange(stream, count=_AT_ONCE)
                self.warnings = [_GAP] if found else []
        return [self._observation(*each, message=True) for each in found], _cursor(
            *found[-1]
        ) if found else cursor

    async def _was_made_anew(self, client: Redis, after: str, found: Sequence[Any]) -> bool:
        """With ids that the cursor has passed. Those that Redis chooses are times, and go on rising."""
        if found:
            return bool(found[0][0].decode() == after)
        last = (await client.xinfo_stream(self.config.stream))["last-generated-id"].decode()
        return [*map(int, last.split("-"))] < [*map(int, after.split("-"))]

    def _observation(
        self, entry_id: bytes, fields: Mapping[bytes, bytes], *, message: bool = False
    ) -> Observation:
        entry = read_entry(entry_id.decode(), fields)
        data = {"text": entry.error} if entry.body is None else dict(entry.body)
        labels = jsonvalues.as_labels({name: data.pop(name, None) for name in self.config.labels})
        name = "unreadable" if entry.body is None else "message"
        return Observation(
            name, labels, data=data, identity=f"{self.context.name}:{entry.id}", message=message
        )


def _cursor(entry_id: bytes, fields: Mapping[bytes, bytes]) -> dict[str, Json]:
    return {"id": entry_id.decode(), "digest": digest(repr(fields))}
