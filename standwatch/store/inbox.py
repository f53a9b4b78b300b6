"""The inbox: the messages that wait for an agent's model, and the last ones that it has read.

A message is `waiting`, `aside` after the model failed on it alone, and then `done`.
"""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.model import Json, Observation
from standwatch.store import words
from standwatch.store.memory_tables import INBOX, MEMORIES, MESSAGE
from standwatch.store.transaction import Tx

UNREAD = ("waiting", "aside")
_AT_ONCE = 500
_KEPT = 200  # done messages, for tools
_I = INBOX.c


class Message(NamedTuple):
    seq: int
    source: str
    at: float
    """When it was written, if its source says so. Otherwise, when it was stored."""
    observation: Observation
    wakes: bool
    """It is a reason to ask the model. The others go along with one that is."""
    state: str
    failures: int

    def to_json(self) -> dict[str, Json]:
        return {"source": self.source, **self.observation.to_json()}


def add(tx: Tx, agent: str, source: str, found: Sequence[tuple[Json, bool]]) -> None:
    """Each is an observation as JSON, and whether it wakes the model."""
    common = {"agent": agent, "source": source, "state": "waiting", "failures": 0}
    rows = [
        common | {"at": min(seen.get("started") or tx.now, tx.now), "observation": seen, "wakes": wakes}
        for seen, wakes in found
    ]
    if rows:
        tx.execute(INBOX.insert(), rows)


def oldest(
    tx: Tx, agent: str, states: Sequence[str], most: int | None = None, before: float | None = None
) -> list[Message]:
    query = sa.select(*_I[Message._fields]).where(_I.agent == agent, _I.state.in_(states))
    query = query if before is None else query.where(_I.at < before)
    rows = tx.execute(query.order_by(_I.seq).limit(most or _AT_ONCE))
    return [Message(*row)._replace(observation=Observation.from_json(row.observation)) for row in rows]


def any_wakes(tx: Tx, agent: str, states: Sequence[str]) -> bool:
    query = sa.select(_I.seq).where(_I.agent == agent, _I.state.in_(states), _I.wakes)
    return tx.execute(query.limit(1)).first() is not None


def count_unread(tx: Tx, agent: str) -> int:
    query = sa.select(sa.func.count()).where(_I.agent == agent, _I.state.in_(UNREAD))
    return int(tx.execute(query).scalar_one())


def put_aside(tx: Tx, message: Message) -> None:
    tx.execute(INBOX.update().where(_I.seq == message.seq).values(state="aside", failures=_I.failures + 1))


def take_back(tx: Tx, agent: str) -> None:
    tx.execute(INBOX.update().where(_I.agent == agent, _I.state == "aside").values(state="waiting"))


def mark_done(tx: Tx, agent: str, messages: Sequence[Message]) -> None:
    tx.execute(INBOX.update().where(_I.seq.in_([each.seq for each in messages])).values(state="done"))
    done = (_I.agent == agent, _I.state == "done")
    if past := tx.execute(sa.select(_I.seq).where(*done).order_by(_I.seq.desc()).offset(_KEPT)).first():
        tx.execute(INBOX.delete().where(*done, _I.seq <= past.seq))


def remember(tx: Tx, agent: str, run_id: str, texts: Sequence[tuple[float, str]]) -> None:
    """Each is a time and a text. They get their vectors later."""
    common = {"agent": agent, "kind": MESSAGE, "run_id": run_id, "space": ""}
    rows = [common | {"key": uuid.uuid4().hex, "ts": at, "text": text} for at, text in texts]
    added = tx.execute(MEMORIES.insert().returning(MEMORIES.c.id, MEMORIES.c.text), rows)
    words.add(tx, dict(added.all()))
