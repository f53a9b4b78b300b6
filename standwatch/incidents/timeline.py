"""What happened in an incident, in order, and how long it took."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from standwatch.incidents.records import Alert, Incident
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Step
from standwatch.policy import naming
from standwatch.policy.runbook import display

Kind = Literal["incident", "alert", "evidence", "proposal", "decision", "change", "verdict"]
_EVENTS: dict[str, tuple[Kind, str]] = {
    "awaiting_approval": ("proposal", "Asked for approval of"),
    "approved": ("decision", "Approved"),
    "rejected": ("decision", "Rejected"),
    "cancelled": ("decision", "Cancelled"),
    "retried": ("decision", "Asked to try again"),
    "kept": ("decision", "Kept the change of"),
    "expired": ("decision", "Nobody approved"),
    "blocked": ("decision", "Blocked"),
    "stale": ("decision", "Dropped"),
    "simulated": ("change", "Simulated"),
    "applied": ("change", "Applied"),
    "failed": ("change", "Failed"),
    "unknown": ("change", "Outcome unknown of"),
    "rolled_back": ("change", "Rolled back"),
    "verified": ("verdict", "Verified"),
    "ineffective": ("verdict", "Did not help:"),
    "unverified": ("verdict", "Could not verify"),
    "recurred": ("verdict", "Came back after"),
}


class AuditEntry(Protocol):
    at: float
    actor: str
    event: str
    action_id: str | None
    subject: str | None
    reason: str | None


class Entry(NamedTuple):
    at: float
    kind: Kind
    event: str
    text: str
    by: str | None = None
    action_id: str | None = None
    alert_id: str | None = None


def of(
    incident: Incident, alerts: Sequence[Alert], proposals: Sequence[Proposal], audit: Iterable[AuditEntry]
) -> list[Entry]:
    history = [Entry(at, "incident", event, f"The incident {event}") for at, event in incident.history]
    found = [
        *(each for each in history if each.event == "reopened"),
        *(entry for each in alerts for entry in _of_alert(each)),
        *_of_steps(proposals, audit),
        *(each for each in history if each.event != "reopened"),
    ]
    return sorted(found, key=lambda each: each.at)


def _of_alert(alert: Alert) -> Iterator[Entry]:
    for index, (began, ended) in enumerate(alert.spells):
        yield Entry(
            began or 0, "alert", "fired", f"{alert.title} fired" + " again" * bool(index), alert_id=alert.id
        )
        if ended is not None:
            moved = alert.status == "moved" and index == len(alert.spells) - 1
            told = "outlasted its cause, and goes on in an incident of its own" if moved else "ended"
            yield Entry(
                ended, "alert", "moved" if moved else "resolved", f"{alert.title} {told}", alert_id=alert.id
            )
    if alert.observation.evidence and (said := alert.observation.annotations.get("diagnosis")):
        yield Entry(alert.spells[0][0] or 0, "evidence", "diagnosis", f"Diagnosis: {said}", alert_id=alert.id)


def _of_steps(proposals: Sequence[Proposal], audit: Iterable[AuditEntry]) -> Iterator[Entry]:
    """A repeat that a guard blocked for the same cause is told once."""
    steps: Mapping[str | None, tuple[Proposal, Step]] = {
        s.id: (each, s) for each in proposals for s in each.steps
    }
    told: set[tuple[object, ...]] = set()
    for entry in audit:
        by = None if entry.actor == "standwatch" or entry.actor.startswith("rule:") else entry.actor
        if entry.event == "symptom_released":
            yield Entry(
                entry.at, "decision", "released", f"Released {entry.subject}" + _because(entry.reason), by
            )
        if entry.action_id not in steps:
            continue
        proposal, step = steps[entry.action_id]
        event = (
            "applied" if entry.event == "verifying" else entry.event
        )  # also how a rollback begins, hence `told`
        once = (proposal.rule, proposal.key, step.name, step.code) if event == "blocked" else (step.id, event)
        if event in ("blocked", "applied") and once in told:
            continue
        told.add(once)
        if (
            found := _of_step(
                proposal, step, event, None if entry.reason == f"{event} by {by}" else entry.reason
            )
        ) is not None:
            text = naming.without_fingerprint(proposal, found[1])
            yield Entry(entry.at, found[0], event, text, by, step.id, proposal.alert)


def _of_step(proposal: Proposal, step: Step, event: str, reason: str | None) -> tuple[Kind, str] | None:
    name = naming.heading(proposal, step)
    if event == "proposed" and step is proposal.steps[0] and step.state is not S.BLOCKED:
        what = naming.heading(proposal, next((each for each in proposal.steps if each.changes), step))
        return "proposal", f"Proposed {what}" + _because(reason)
    if event == "blocked" and step.code is Code.SYMPTOM:
        is_main = step.id == naming.main_step(proposal).id
        return ("decision", f"Held {naming.title(proposal)}, as a symptom") if is_main else None
    if event == "applied" and not step.changes:
        found = display.finding(step, 300)
        return ("evidence", f"{name} found: {found}") if found else None
    if event not in _EVENTS:
        return None
    kind, verb = _EVENTS[event]
    return kind, f"{verb} {name}" + _because(
        step.plan.summary if event == "applied" and step.plan else reason
    )


def _because(reason: str | None) -> str:
    return f": {naming.clip(reason, 400)}" if reason else ""


def durations(
    incident: Incident, alerts: Sequence[Alert], timeline: Sequence[Entry]
) -> dict[str, float | None]:
    """Seconds. None where it is not known, or has not happened."""
    heard = min((each.spells[0][0] or 0 for each in alerts), default=incident.opened)
    starts = [each.observation.started for each in alerts if each.observation.started is not None]
    began = min(*starts, heard) if starts else None
    asked = next((each.at for each in timeline if each.event == "awaiting_approval"), None)
    decided = next((each.at for each in timeline if each.event in ("approved", "rejected")), None)
    ends = [each.spells[-1][1] if each.status == "resolved" else None for each in alerts]
    recovered = max(filter(None, ends)) if incident.status == "closed" and all(ends) and ends else None
    return {
        "detect": None if began is None else heard - began,
        "decide": None if asked is None or decided is None else decided - asked,
        "recover": None if recovered is None else recovered - (began or heard),
    }
