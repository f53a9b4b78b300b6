"""Finds actions.

Each query reads rows in the order of `seq` and stops at its limit, so the worst case is one pass over one table.
`+ ""` keeps the planner from an index that would need a sort.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from standwatch.model import ActionState as S
from standwatch.model import Code
from standwatch.policy import outcomes
from standwatch.policy.outcomes import Outcome
from standwatch.store import journal
from standwatch.store.actions import shown_as
from standwatch.store.tables import ACTIONS, AUDIT, PASSED_OVER
from standwatch.store.transaction import Tx

Condition = sa.ColumnElement[bool]
Found = sa.Row[*tuple[Any, ...]]
REPEATS_WITHIN = 3600
_RECURRED = sa.func.coalesce(ACTIONS.c.code, "") == Code.RECURRED.value


@dataclass(frozen=True)
class Search:
    """What is None or empty does not narrow it."""

    agent: str | None = None
    q: str = ""
    """Words that `searched` must all hold, in any letter case."""
    whole: bool = False
    """No letter or digit may adjoin a word, so `db-7` does not find `db-70`."""
    target: str | None = None
    state: S | None = None
    outcomes: Collection[Outcome] = ()
    rule: str | None = None
    by: str | None = None
    """Its sender, or someone who approved, rejected, cancelled or settled it."""
    since: float | None = None
    until: float | None = None
    repeats: bool = True
    """False leaves out an action that was blocked or skipped, if the same happened again soon after."""
    among: Collection[str] | None = None
    """The only agents to look at."""


def actions(tx: Tx, wanted: Search, *, before: int | None, limit: int) -> Sequence[Found]:
    """The `seq`, `proposal_id` and `id` of each action found, newest first."""
    query = sa.select(*ACTIONS.c["seq", "proposal_id", "id"]).where(*conditions(wanted))
    query = query if before is None else query.where(ACTIONS.c.seq < before)
    return tx.execute(query.order_by(ACTIONS.c.seq.desc()).limit(limit)).all()


def people(tx: Tx, among: Collection[str] | None) -> list[str]:
    """Whoever has sent a signal that led to an action, or has an entry in an agent's audit trail."""
    senders = sa.select(ACTIONS.c.sender).distinct()
    actors = sa.select(AUDIT.c.actor).distinct()
    actors = actors.where(
        journal.NOT_THE_ENGINE, AUDIT.c.actor != "model", ~AUDIT.c.actor.startswith("rule:")
    )
    if among is not None:
        senders = senders.where((ACTIONS.c.agent + "").in_(among))
        actors = actors.where((AUDIT.c.agent + "").in_(among))
    found = {*tx.execute(senders).scalars(), *tx.execute(actors).scalars()}
    return sorted(found - {None, "standwatch"}, key=str.casefold)


def conditions(wanted: Search) -> Iterator[Condition]:
    for name in ("agent", "target", "rule"):
        if (value := getattr(wanted, name)) is not None:
            yield ACTIONS.c[name] + "" == value
    if wanted.among is not None:
        yield (ACTIONS.c.agent + "").in_(wanted.among)
    for word in wanted.q.casefold().split():
        yield ACTIONS.c.searched.contains(word, autoescape=True)
        if wanted.whole:
            yield ACTIONS.c.searched.regexp_match(whole_word(word))
    if wanted.state is not None:
        yield ACTIONS.c.state.in_(shown_as(wanted.state))
    if wanted.outcomes:
        yield _has_outcome(wanted.outcomes)
    if wanted.by is not None:
        acted = (AUDIT.c.actor == wanted.by, AUDIT.c.action_id == ACTIONS.c.id, journal.NOT_THE_ENGINE)
        yield (ACTIONS.c.sender == wanted.by) | sa.exists().where(*acted)
    if wanted.since is not None:
        yield ACTIONS.c.created >= wanted.since
    if wanted.until is not None:
        yield ACTIONS.c.created < wanted.until
    if not wanted.repeats:
        yield (ACTIONS.c.state + "").not_in([S.BLOCKED, S.SKIPPED]) | ~_is_repeated(wanted.until)


def whole_word(word: str) -> str:
    """A regular expression for both databases. It is slow, so a plain match should come before it."""
    return f"(?i)(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])"


def _has_outcome(wanted: Collection[Outcome]) -> Condition:
    def case(changes: bool, recurred: bool) -> Condition:
        found = [each for each in S if outcomes.of_state(each, changes=changes, recurred=recurred) in wanted]
        return (
            (ACTIONS.c.state + "").in_(found)
            & (ACTIONS.c.changes == changes)
            & (_RECURRED if recurred else ~_RECURRED)
        )

    return sa.or_(*itertools.starmap(case, itertools.product((True, False), repeat=2)))


def _is_repeated(until: float | None) -> Condition:
    later = ACTIONS.alias()
    return sa.exists().where(
        sa.text(PASSED_OVER),  # of the inner table, and spelled as in its index
        later.c.problem == ACTIONS.c.problem,
        later.c.created.between(ACTIONS.c.created, ACTIONS.c.created + REPEATS_WITHIN),
        sa.true() if until is None else later.c.created + 0 < until,
        later.c.seq + 0 > ACTIONS.c.seq,
        later.c.proposal_id != ACTIONS.c.proposal_id,
        *(later.c[name] + "" == ACTIONS.c[name] for name in ("name", "target", "state", "code")),
    )
