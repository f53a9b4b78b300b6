"""Everything that was observed, matched or not, with empty and failed reads. Backtests replay it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import sqlalchemy as sa

from standwatch.model import Json, Observation, Reading
from standwatch.store import baselines
from standwatch.store.baselines import Packed, Polled
from standwatch.store.encoding import Encoded
from standwatch.store.tables import READINGS, StoredReading
from standwatch.store.transaction import Tx

EVALUATED = ("rules", "held")
OBSERVED = (*EVALUATED, "context", "copy")
"""The purposes of what a run saw before it decided. A `copy` is from the run that this one continues."""
_INSERT = READINGS.insert().inline()
_WITHOUT_PAYLOAD = sa.select(*(column for column in READINGS.c if column.name != "payload"))
_OBSERVED_BY = _WITHOUT_PAYLOAD.where(
    READINGS.c.run_id == sa.bindparam("run"), READINGS.c.purpose.in_(OBSERVED)
).order_by(READINGS.c.seq)
_FIRST_OF_RUNS = (
    sa.select(sa.func.min(READINGS.c.seq))
    .where(READINGS.c.run_id.in_(sa.bindparam("runs", expanding=True)))
    .group_by(READINGS.c.run_id)
)
_PAYLOADS = sa.select(READINGS.c.run_id, READINGS.c.payload).where(READINGS.c.seq.in_(_FIRST_OF_RUNS))


def row(
    agent: str, run_id: str | None, purpose: str, reading: Reading, payload: Json = None
) -> dict[str, Json]:
    return {
        "agent": agent,
        "run_id": run_id,
        "source": reading.source,
        "purpose": purpose,
        "at": reading.at,
        "error": reading.error,
        "observations": [each.to_json() for each in reading.observations],
        "baseline": None,
        "packed": None,
        "payload": payload,
        "sender": reading.sender,
    }


def add(tx: Tx, rows: Sequence[dict[str, Json]]) -> None:
    if rows:
        tx.execute(_INSERT, rows)


def add_polled(tx: Tx, agent: str, run_id: str, purpose: str, found: Sequence[Polled]) -> None:
    rows = []
    for reading, stored in found:
        rows.append(row(agent, run_id, purpose, replace(reading, observations=())))
        if isinstance(stored, Packed):
            baselines.note_use(tx, agent, reading.source, stored)
            rows[-1] |= {"observations": None, "baseline": stored.use.baseline, "packed": stored.content}
        else:
            rows[-1]["observations"] = stored
    add(tx, rows)


def rewrite(tx: Tx, enriched: Sequence[tuple[Reading, Encoded]]) -> None:
    if enriched:
        rows = [{"row": reading.seq, "observations": observations} for reading, observations in enriched]
        tx.execute(READINGS.update().where(READINGS.c.seq == sa.bindparam("row")), rows)


def copy_observed(tx: Tx, run_id: str, to: str) -> None:
    """Give another run what this one saw. The database copies the rows, so nothing is decoded."""
    same = READINGS.c["agent", "source", "at", "error", "observations", "baseline", "packed", "sender"]
    rows = _OBSERVED_BY.with_only_columns(sa.literal(to), sa.literal("copy"), *same).params(run=run_id)
    tx.execute(READINGS.insert().from_select(["run_id", "purpose", *same.keys()], rows))


def of_run(tx: Tx, run_id: str) -> list[tuple[str, Reading]]:
    """What it saw before it decided: each reading with its purpose, in the order stored."""
    return list(_unpacked(tx, tx.all(StoredReading, _OBSERVED_BY, {"run": run_id})))


def without_run(tx: Tx, agent: str, limit: int, before: int | None = None) -> list[tuple[str, Reading]]:
    """The latest signals that started no run, newest first, each reading with its purpose."""
    query = _WITHOUT_PAYLOAD.where(READINGS.c.agent + "" == agent, READINGS.c.run_id.is_(None))
    query = query if before is None else query.where(READINGS.c.seq < before)
    query = query.order_by(READINGS.c.seq.desc()).limit(limit)
    return list(_unpacked(tx, tx.all(StoredReading, query)))


def payload(tx: Tx, run_id: str) -> Json:
    return payloads(tx, [run_id]).get(run_id)


def payloads(tx: Tx, run_ids: Collection[str]) -> dict[str, Json]:
    """The body that each run began with."""
    return dict(tx.execute(_PAYLOADS, {"runs": list(run_ids)}).all())


def payload_of(tx: Tx, seq: int | None) -> Json:
    return tx.execute(sa.select(READINGS.c.payload).where(READINGS.c.seq == seq)).scalar()


def recent(tx: Tx, agent: str, source: str, start: float, end: float, limit: int) -> list[Reading]:
    """The last `limit` readings of one source in a span, oldest first, less duplicates."""
    return list(each_recent(tx, agent, source, start, end, limit))


def each_recent(tx: Tx, agent: str, source: str, start: float, end: float, limit: int) -> Iterator[Reading]:
    """As `recent`, but unpacked one at a time, while the transaction lasts."""
    span = _WITHOUT_PAYLOAD.where(READINGS.c.agent == agent, READINGS.c.at.between(start, end))
    query = (
        span.where(READINGS.c.source == source, READINGS.c.purpose.not_in(["duplicate", "copy", "held"]))
        .order_by(READINGS.c.at.desc())
        .limit(limit)
    )
    return (reading for _, reading in _unpacked(tx, tx.all(StoredReading, query)[::-1]))


def _unpacked(tx: Tx, stored: Sequence[StoredReading]) -> Iterator[tuple[str, Reading]]:
    unpacker = baselines.Unpacker(tx.connection)
    for each in stored:
        if each.baseline and each.packed:
            seen = unpacker.unpack(each.source, each.baseline, each.packed)
        else:
            seen = tuple(map(Observation.from_json, each.observations or ()))
        yield each.purpose, Reading(each.source, each.at, seen, each.error, each.sender, each.seq)
