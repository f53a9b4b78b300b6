"""Chooses the baseline that a polled reading is packed against, and finds it again. See `store.packing`.

The choice is made from the database alone, so processes that take turns at an agent share its baselines.
"""

import asyncio
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.model import Observation, Reading, digest
from standwatch.store import packing
from standwatch.store.database import Store
from standwatch.store.encoding import Encoded, encoded_list, to_json
from standwatch.store.packing import Baseline
from standwatch.store.tables import BASELINES
from standwatch.store.transaction import Tx

_LONGEST_USE = (
    86400  # seconds. A baseline outlives the retention of the reading it was made from by this much
)
_FEW, _FEW_BYTES = 12, 4000
_ROW_BYTES = 200  # what a baseline takes besides its content: its id, in the row and in the index
_CONTENT = sa.select(BASELINES.c.content).where(BASELINES.c.id == sa.bindparam("id"))
_IS_STORED = _CONTENT.with_only_columns(BASELINES.c.id)
_INSERT = BASELINES.insert().inline()


class Use(NamedTuple):
    """A source's present baseline, and what has been stored with it."""

    baseline: str
    since: float
    readings: int
    size: int
    """Of the baseline and those readings, in bytes."""


class Packed(NamedTuple):
    content: bytes
    use: Use
    """With this reading counted."""
    baseline_content: bytes


class Polled(NamedTuple):
    reading: Reading
    stored: Packed | Encoded = Encoded("[]")
    """Its observations, ready for the write."""


async def pack(store: Store, agent: str, reading: Reading) -> Polled:
    """It only reads. `readings.add_polled` stores the result."""
    if (plain := _as_json(reading.observations)) is not None:
        return Polled(reading, plain)
    present = await store.read(lambda tx: _present(tx, agent, reading.source))
    return Polled(reading, await asyncio.to_thread(pack_after, agent, reading, present))


def note_use(tx: Tx, agent: str, source: str, packed: Packed) -> None:
    """Stores the baseline if it is new, or if retention has deleted it since the reading was packed."""
    if tx.execute(_IS_STORED, {"id": packed.use.baseline}).first() is None:
        tx.execute(_INSERT, {"id": packed.use.baseline, "content": packed.baseline_content})
    tx.put(f"baseline:{agent}", source, packed.use._asdict())


class Unpacker:
    """For readings of one snapshot. It holds each source's last baseline, which the next reading mostly shares."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._last: dict[str, tuple[str, Baseline]] = {}

    def unpack(self, source: str, baseline: str, packed: bytes) -> tuple[Observation, ...]:
        if source not in self._last or self._last[source][0] != baseline:
            content = self._connection.execute(_CONTENT, {"id": baseline}).scalar_one()
            self._last[source] = baseline, Baseline(content)
        return self._last[source][1].unpack(packed)


def _as_json(observations: Sequence[Observation]) -> Encoded | None:
    """For a reading so small that unpacking it would take longer than parsing it. JSON would lose a NaN's bits."""
    if len(observations) > _FEW or any(math.isnan(each.value or 0) for each in observations):
        return None
    text = encoded_list(to_json(each.to_json()) for each in observations)
    return text if len(text) <= _FEW_BYTES else None


def _present(tx: Tx, agent: str, source: str) -> tuple[Use, bytes] | None:
    noted = tx.get(f"baseline:{agent}", source)
    content = noted and tx.execute(_CONTENT, {"id": noted["baseline"]}).scalar()
    return (Use(**noted), content) if content else None


def pack_after(agent: str, reading: Reading, present: tuple[Use, bytes] | None) -> Packed:
    """`present` has the source's baseline so far, with its content.

    Readings grow as the source drifts from its baseline. Their mean size, the baseline's share included, falls
    until one is larger than that mean. So that is when a new baseline begins.
    """
    split = packing.split(reading.observations)
    if present and reading.at - present[0].since < _LONGEST_USE:
        use, stored = present
        content = Baseline(stored).pack(split)
        if len(content) * use.readings <= use.size:
            counted = use._replace(readings=use.readings + 1, size=use.size + len(content))
            return Packed(content, counted, stored)
    new = Baseline.of(split)
    content = new.pack(split)
    name = digest([agent, reading.source, hashlib.sha256(new.content).hexdigest()])
    return Packed(
        content, Use(name, reading.at, 1, _ROW_BYTES + len(new.content) + len(content)), new.content
    )
