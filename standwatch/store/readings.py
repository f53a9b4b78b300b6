"""Everything that was observed, matched or not, with empty and failed reads. Backtests replay it."""

from collections.abc import Sequence

import sqlalchemy as sa

from standwatch.model import Json, Observation, Reading
from standwatch.store.tables import READINGS, StoredReading
from standwatch.store.transaction import Tx

OBSERVED = ("rules", "context", "copy")
"""The purposes of what a run saw before it decided. A `copy` is from the run that this one continues."""
_INSERT = READINGS.insert().inline()
_WITHOUT_PAYLOAD = sa.select(*(column for column in READINGS.c if column.name != "payload"))
_OF_RUN = _WITHOUT_PAYLOAD.where(READINGS.c.run_id == sa.bindparam("run")).order_by(READINGS.c.seq)
_PAYLOAD = (
    sa.select(READINGS.c.payload)
    .where(READINGS.c.run_id == sa.bindparam("run"))
    .order_by(READINGS.c.seq)
    .limit(1)
)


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
        "payload": payload,
        "sender": reading.sender,
    }


def add(tx: Tx, rows: Sequence[dict[str, Json]]) -> None:
    if rows:
        tx.execute(_INSERT, rows)


def to_reading(stored: StoredReading) -> Reading:
    observations = tuple(map(Observation.from_json, stored.observations))
    return Reading(stored.source, stored.at, observations, stored.error, stored.sender, stored.seq)


def of_run(tx: Tx, run_id: str) -> list[tuple[str, Reading]]:
    """Each reading with its purpose, in the order stored."""
    return [(each.purpose, to_reading(each)) for each in tx.all(StoredReading, _OF_RUN, {"run": run_id})]


def payload(tx: Tx, run_id: str) -> Json:
    return tx.execute(_PAYLOAD, {"run": run_id}).scalar()


def payload_of(tx: Tx, seq: int | None) -> Json:
    return tx.execute(sa.select(READINGS.c.payload).where(READINGS.c.seq == seq)).scalar()


def recent(tx: Tx, agent: str, source: str, start: float, end: float, limit: int) -> list[Reading]:
    """The last `limit` readings of one source in a span, oldest first, less duplicates."""
    span = _WITHOUT_PAYLOAD.where(READINGS.c.agent == agent, READINGS.c.at.between(start, end))
    query = (
        span.where(READINGS.c.source == source, READINGS.c.purpose.not_in(["duplicate", "copy"]))
        .order_by(READINGS.c.at.desc())
        .limit(limit)
    )
    return [to_reading(each) for each in reversed(tx.all(StoredReading, query))]
