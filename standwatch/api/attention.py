"""What needs a person, in the order in which to look at it: the console's first page."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from standwatch.engine import incident_views
from standwatch.model import Json, Observation, Proposal
from standwatch.policy import approval, naming, states
from standwatch.spec.spec import Spec
from standwatch.store import attention, proposals
from standwatch.store.attention import Need
from standwatch.store.transaction import Tx

Severity = Literal["critical", "high", "warning", "info"]
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # by `naming.urgency`
_FEW = 3
"""Rows of one incident, or of the unsettled, among others. More would push the next incident off a phone's screen."""
_OTHERS, _WORDS = 5, 8
_BEHIND = 5  # seconds in the queue after which a signal is worth a mention
_UNSETTLED = ("unknown", "left_in_place")


@dataclass(frozen=True)
class Filter:
    """What is None does not narrow it."""

    q: str | None = None
    severity: Severity | None = None
    kind: Literal["unsettled", "question"] | None = None
    agent: str | None = None
    rule: str | None = None
    incident: str | None = None
    run_id: str | None = None

    @property
    def words(self) -> list[str]:
        return (self.q or "").casefold().split()[:_WORDS]

    def admits(self, need: Need, urgency: int) -> bool:
        kind = "unsettled" if need.kind in _UNSETTLED else need.kind
        own = {"severity": _SEVERITIES[urgency], "kind": kind}
        wanted = {name: value for name, value in vars(self).items() if value is not None and name != "q"}
        return all(value == (own.get(name) or getattr(need, name)) for name, value in wanted.items())


class Attention:
    """The needs of the agents `among` that pass a filter."""

    def __init__(self, tx: Tx, among: Collection[str] | None, wanted: Filter) -> None:
        self._tx, self._among, self._wanted = tx, among, wanted
        self._all = list(attention.needs(tx, among))
        self._incidents = {each.incident for each in self._all if each.incident}
        self._urgencies = attention.urgencies(tx, self._incidents)
        found = [each for each in self._all if wanted.admits(each, self._urgency(each))]
        for word in wanted.words:
            found = self._with(word, found)
        self._unsettled = [each for each in found if each.kind in _UNSETTLED]
        groups = defaultdict(list)
        for each in sorted(found, key=lambda each: (self._urgency(each), each.until or 0)):
            if each.kind not in _UNSETTLED:
                groups[each.incident or each.id].append(each)
        # A failure has no expiry, so it brings its incident forward. Within that, the questions come first.
        self._groups = [sorted(each, key=lambda need: need.kind != "question") for each in groups.values()]

    def question_ids(self) -> list[str]:
        return [each.id for group in self._groups for each in group if each.kind == "question"]

    def view(self, specs: Mapping[str, Spec], limit: int) -> dict[str, Json]:
        """`limit` is the most rows of each list. A list that has the page to itself is not cut to a few."""
        unsettled = self._unsettled[: _FEW if self._groups and self._wanted.run_id is None else limit]
        groups, room = list[tuple[list[Need], int]](), limit
        for group in self._groups:
            if room > 0:
                groups.append(
                    (rows := group[: min(room, _FEW) if len(self._groups) > 1 else room], len(group))
                )
                room -= len(rows)
        ids = {each.id for each in unsettled} | {each.id for rows, _ in groups for each in rows}
        loaded = {each.id: each for each in proposals.among(self._tx, ids)}

        def rows_of(shown: Sequence[Need]) -> list[dict[str, Json]]:
            return [_row(each, loaded[each.id], specs.get(each.agent)) for each in shown]

        return {
            "now": self._tx.now,
            "needed": len(self._all),
            "unsettled": rows_of(unsettled),
            "unsettled_total": len(self._unsettled),
            "groups": [
                _heading(self._tx, rows[0].incident, self._urgency(rows[0]), loaded[rows[0].id].observation)
                | {"rows": rows_of(rows), "total": total}
                for rows, total in groups
            ],
            "questions_total": len(self.question_ids()),
            "failed_total": sum(each.kind == "failed" for group in self._groups for each in group),
            "signals_queued": attention.signals_queued(self._tx, self._among, self._tx.now - _BEHIND),
            "severities": Counter(_SEVERITIES[self._urgency(each)] for each in self._all),
            "rules": Counter(each.rule for each in self._all),
            **self._others(),
        }

    def _urgency(self, need: Need) -> int:
        own = (need.observation or {}).get("labels", {}).get("severity", "")
        return self._urgencies.get(need.incident or "", naming.urgency(own))

    def _with(self, word: str, found: Sequence[Need]) -> list[Need]:
        """Those that have the word themselves, or whose incident has it in a cause or a symptom."""
        mentions = attention.mentions(self._tx, {each.incident for each in found if each.incident}, word)
        ids = {each.incident if each.is_linked else each.alert for each in mentions}

        def text(need: Need) -> str:
            seen = need.observation or {}
            labels = (f"{name}={value}" for name, value in seen.get("labels", {}).items())
            return " ".join([need.agent, need.rule, need.words, seen.get("name", ""), *labels]).casefold()

        return [each for each in found if each.alert in ids or each.incident in ids or word in text(each)]

    def _others(self) -> dict[str, Json]:
        """The open incidents that need nobody now. Only the words narrow them, and any other filter hides them."""
        is_wanted = self._wanted == Filter(q=self._wanted.q)
        found = attention.open_incidents(self._tx, self._among) if is_wanted else {}
        others = found.keys() - self._incidents
        for word in self._wanted.words:
            others = {each.incident for each in attention.mentions(self._tx, others, word)}
        ordered = sorted((each for each in found if each in others), key=found.__getitem__)
        shown = [_heading(self._tx, each, found[each], Observation()) for each in ordered[:_OTHERS]]
        return {"others": shown, "others_total": len(others)}


def heading_of(tx: Tx, proposal: Proposal) -> dict[str, Json]:
    own = naming.urgency(proposal.observation.labels.get("severity", ""))
    urgency = attention.urgencies(tx, [proposal.incident or ""]).get(proposal.incident or "", own)
    return _heading(tx, proposal.incident, urgency, proposal.observation)


def _heading(tx: Tx, incident: str | None, urgency: int, seen: Observation) -> dict[str, Json]:
    """A proposal that is in no incident, as one from a chat, is headed by what it saw."""
    told = incident_views.summary(tx, incident, 1) if incident else None
    stated = told.severity if told else seen.labels.get("severity")
    return {
        "incident_id": incident,
        "title": told.title if told else naming.observed(seen),
        "is_cause": bool(told and told.cause),
        "severity": _SEVERITIES[urgency] if stated or urgency != naming.urgency("") else None,
        "alerts": told.alerts if told else 0,
        "held": told.held if told else 0,
    }


def _row(need: Need, proposal: Proposal, spec: Spec | None) -> dict[str, Json]:
    row: dict[str, Json] = {"id": need.id, "kind": need.kind, "agent": need.agent}
    step = naming.main_step(proposal)
    if need.kind == "failed":
        summary = naming.clip(step.reason or "", 200)
        return row | {"title": naming.title(proposal), "summary": summary, "at": step.updated}
    if need.kind != "question":
        kind = [s for s in proposal.steps if (s.state in states.UNSETTLED) == (need.kind == "unknown")]
        step = next(filter(states.needs_a_look, kind))
        summary = naming.clip(step.plan.summary, 200) if step.plan else ""
        return row | {"title": naming.heading(proposal, step), "summary": summary, "at": step.updated}
    return row | {
        "title": naming.title(proposal),
        "summary": naming.clip(step.plan.summary, 200) if step.plan else "",
        "steps": len(proposal.waiting),
        "expires_at": need.until,
        "approved_by": list(
            dict.fromkeys(a["by"] for each in proposal.waiting for a in proposal.approvals(each))
        ),
        "approvers": max(each.people for each in approval.terms_now(proposal, spec).values()),
    }
