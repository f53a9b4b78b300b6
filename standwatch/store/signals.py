"""What intake remembers: marks that recognise a duplicate, and each alert's latest state."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from standwatch.model import Observation, Proposal, digest
from standwatch.policy.problems import Alert, after, stamped, subject
from standwatch.store import problems
from standwatch.store.problems import Membership
from standwatch.store.tables import ALERTS, MARKS
from standwatch.store.transaction import Tx, chunks

_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_ALERTS = sa.select(ALERTS.c.id, *ALERTS.c[Alert._fields]).where(ALERTS.c.id.in_(_IDS))


class Alerts:
    """Applies one commit's messages, in order, to their alerts and problems. End with `save`."""

    def __init__(self, tx: Tx, ids: Iterable[str | None]) -> None:
        self._tx = tx
        parts = chunks(set(filter(None, ids)))
        self.known: dict[str | None, Alert] = {
            row[0]: Alert(*row[1:]) for part in parts for row in tx.execute(_ALERTS, {"ids": part})
        }
        self._changed: set[str] = set()
        self._joining: dict[str, list[Membership]] = {}
        self._ended: dict[str, str] = {}

    def take(
        self, agent: str, key: str | None, message: Observation, joins: Sequence[tuple[str, str]]
    ) -> bool:
        """False if the message came too late to count. `joins` has the rule and key of each of its problems."""
        if key is None:
            return True
        self.known[key], counts = after(self.known.get(key), message)
        self._changed.add(key)
        if counts and self.known[key].status == "firing":
            self._joining.setdefault(key, []).extend(Membership(agent, *each, key) for each in joins)
        elif counts:
            self._joining[key], self._ended[key] = [], self.known[key].status
        return counts

    def save(self) -> None:
        tx, ended = self._tx, self._ended
        tx.upsert(
            ALERTS, [{"id": key, "updated": tx.now, **self.known[key]._asdict()} for key in self._changed]
        )
        problems.leave(
            tx, *([key for key in ended if ended[key] == status] for status in ("resolved", "no_data"))
        )
        problems.join(tx, [each for found in self._joining.values() for each in found])


def mark_of(agent: str, observation: Observation, *, acted_on: bool = True) -> str:
    """A signal that nothing can act on has a mark of its own, so that it is taken again after the spec changes."""
    return digest([agent, observation.identity, observation.status, observation.episode]) + "-" * (
        not acted_on
    )


def alert_id(agent: str, observation: Observation) -> str | None:
    return (about := subject(observation)) and f"{agent}/{about}"


def current_mark(tx: Tx, agent: str, observation: Observation, *, acted_on: bool = True) -> str:
    key = alert_id(agent, observation)
    return stamped(mark_of(agent, observation, acted_on=acted_on), Alerts(tx, [key]).known.get(key))


def clear_mark(tx: Tx, agent: str, observation: Observation, *, acted_on: bool = True) -> None:
    tx.execute(MARKS.delete().where(MARKS.c.mark == current_mark(tx, agent, observation, acted_on=acted_on)))


def status_of(tx: Tx, proposal: Proposal) -> str:
    """The status of its problem. A model's proposal and a rule with `status: resolved` go by their own alert."""
    if proposal.observation.status == "firing" and not proposal.by_model:
        return proposal.problem_status
    key = alert_id(proposal.agent, proposal.observation)
    own = Alerts(tx, [key]).known.get(key, Alert("no_data" if proposal.by_model else "resolved"))
    return {"firing": "open", "resolved": "closed"}.get(own.status, own.status)
