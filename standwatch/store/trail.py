"""Finds the audit trail's entries for a search of actions.

The trail is several times as long as the list of actions, and is never pruned. So a search does not read it all: it
finds the targets that can match, and reads only their actions' entries and those that are of no action.
"""

from collections.abc import Collection, Iterator
from functools import partial

import sqlalchemy as sa

from standwatch.store import journal, search
from standwatch.store.search import Condition, Search
from standwatch.store.tables import ACTIONS, AUDIT, NO_ACTION_OR_TARGET, AuditEntry
from standwatch.store.transaction import Tx

_SUBJECT, _REASON, _TARGET = (sa.func.coalesce(AUDIT.c[name], "") for name in ("subject", "reason", "target"))
_OWN_TEXT = AUDIT.c.event + " " + _SUBJECT + " " + _REASON + " " + _TARGET


def entries(tx: Tx, wanted: Search, *, last: int, limit: int) -> list[AuditEntry]:
    """Newest first, from the entry numbered `last`. `by` is an entry's own actor, and the period is that of its time.

    The words, the rule and the outcomes are looked for in an entry's action. An entry outlives its action, and many
    have none, so the first two are also looked for in the entry itself: in its target if it is an action's, and
    otherwise in its text.
    """
    read = partial(
        journal.audit_after,
        tx,
        limit=limit,
        until=last,
        newest_first=True,
        since=wanted.since or 0,
        before=wanted.until,
        agent=wanted.agent,
        by=wanted.by,
        among=wanted.among,
    )
    of_action = list(
        search.conditions(Search(q=wanted.q, whole=wanted.whole, rule=wanted.rule, outcomes=wanted.outcomes))
    )
    if not of_action:
        return read(0)

    def matches(text: sa.ColumnElement[str]) -> Condition:
        if wanted.outcomes:
            return _has_action(tx, of_action)
        of_rule = [AUDIT.c.subject == wanted.rule] * (wanted.rule is not None)
        return sa.and_(*_holds_words(tx, text, wanted), *of_rule) | _has_action(tx, of_action)

    on_targets = AUDIT.c.target.in_(_targets(tx, wanted, of_action)), AUDIT.c.action_id.is_not(None)
    found = read(0, where=[*on_targets, matches(AUDIT.c.target)])
    oldest = found[-1].seq if len(found) == limit else 0
    found += read(oldest, where=[sa.text(NO_ACTION_OR_TARGET), matches(_OWN_TEXT)])  # spelled as in its index
    return sorted(found, key=lambda entry: -entry.seq)[:limit]


def _targets(tx: Tx, wanted: Search, of_action: Collection[Condition]) -> sa.CompoundSelect[str]:
    """A step whose target comes from an earlier step has its problem's key as its target until then."""
    found = sa.select(*ACTIONS.c["target", "key"]).where(*of_action).distinct().cte()
    parts = [sa.select(found.c.target), sa.select(found.c.key)]
    if not wanted.outcomes and wanted.rule is None:
        known = _every_target()
        parts.append(sa.select(known).where(*_holds_words(tx, known, wanted)))
    return sa.union(*parts)


def _every_target() -> sa.ColumnElement[str]:
    """It steps through the index from each target to the next. DISTINCT would read every entry."""
    least = sa.select(sa.func.min(AUDIT.c.target).label("target"))
    known = least.where(AUDIT.c.target.is_not(None)).cte(recursive=True)
    following = sa.select(least.where(AUDIT.c.target > known.c.target).scalar_subquery())
    return known.union_all(following.where(known.c.target.is_not(None))).c.target


def _holds_words(tx: Tx, text: sa.ColumnElement[str], wanted: Search) -> Iterator[Condition]:
    for word in wanted.q.lower().split():
        if tx.connection.dialect.name == "postgresql":
            yield sa.func.lower(text, type_=text.type).contains(word, autoescape=True)  # faster than ILIKE
        else:  # SQLite's LIKE knows the cases of ASCII alone. In brackets, no character is a wildcard
            letters = (
                f"[{each}{each.upper()[0]}]" if each.isalpha() or each in "*?[" else each for each in word
            )
            yield text.op("GLOB", is_comparison=True)(f"*{''.join(letters)}*")
        if wanted.whole:
            yield text.regexp_match(search.whole_word(word))


def _has_action(tx: Tx, conditions: Collection[Condition]) -> Condition:
    """Each database reads the actions once for one of these forms, and may read them for each entry for the other."""
    if tx.connection.dialect.name == "postgresql":
        # IS TRUE keeps it from becoming a join, which looks up the action of each entry.
        found = sa.exists().where(ACTIONS.c.id == AUDIT.c.action_id, *conditions).is_(sa.true())
    else:
        found = AUDIT.c.action_id.in_(sa.select(ACTIONS.c.id).where(*conditions))
    return AUDIT.c.action_id.is_not(None) & found
