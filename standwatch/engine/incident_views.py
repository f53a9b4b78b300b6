"""Incidents as JSON, for the API and the CLI."""

from collections.abc import Sequence

from standwatch.engine import views
from standwatch.incidents import timeline
from standwatch.incidents.account import Summary
from standwatch.incidents.records import Alert
from standwatch.model import Json, Proposal
from standwatch.store import incidents, journal
from standwatch.store import proposals as proposal_rows
from standwatch.store.incidents import Stored
from standwatch.store.transaction import Tx

LISTED, SHOWN = 200, 2000
"""The most alerts, and proposals of each sort, that an incident has in a list and by itself."""


def summary(tx: Tx, incident_id: str, alerts: int = 30) -> Summary:
    return Summary(incidents.alerts_of(tx, incident_id, alerts), *incidents.counts(tx, incident_id))


def actions(tx: Tx, incident_id: str) -> list[dict[str, Json]]:
    return [view for each in _proposals(tx, incident_id, LISTED) for view in views.action_views(each)]


def listed(tx: Tx, found: Stored, limit: int = LISTED) -> dict[str, Json]:
    return _view(found, summary(tx, found.incident.id, limit), _proposals(tx, found.incident.id, limit))


def whole(tx: Tx, found: Stored, limit: int = SHOWN) -> dict[str, Json]:
    incident = found.incident
    told, proposals = summary(tx, incident.id, limit), _proposals(tx, incident.id, limit)
    audit = journal.audit_of_runs(
        tx, {incident.id, *proposal_rows.runs_of(tx, [each.id for each in proposals])}
    )
    entries = timeline.of(incident, told.leading, proposals, audit)
    return _view(found, told, proposals) | {
        "timeline": [each._asdict() for each in entries],
        "durations": timeline.durations(incident, told.leading, entries),
    }


def _proposals(tx: Tx, incident_id: str, limit: int) -> list[Proposal]:
    """Those that got past the guards come first."""
    return [
        each
        for blocked in (False, True)
        for each in incidents.proposals_of(tx, incident_id, limit, blocked=blocked)
    ]


def _view(found: Stored, told: Summary, proposals: Sequence[Proposal]) -> dict[str, Json]:
    incident = found.incident
    return {
        "id": incident.id,
        "agent": found.agent,
        "title": told.title,
        "status": incident.status,
        "severity": told.severity,
        "opened": incident.opened,
        "closed": incident.closed,
        "cause": told.cause and _alert_view(told.cause),
        "counts": {"alerts": told.alerts, "firing": told.firing, "held": told.held},
        "diagnosis": told.evidence.get("diagnose"),
        "model_run_id": incident.model_run,
        "alerts": list(map(_alert_view, told.leading)),
        "actions": [view for each in proposals for view in views.action_views(each)],
    }


def _alert_view(alert: Alert) -> dict[str, Json]:
    seen = alert.observation.to_json()
    return {
        "id": alert.id,
        "title": alert.title,
        **{key: seen[key] for key in ("name", "labels", "annotations", "value", "identity", "started")},
        "added": seen.get("added", []),
        "source": alert.source,
        "status": alert.status,
        "received": alert.spells[0][0],
        "ended": alert.spells[-1][1],
        "explained_by": alert.cause,
        "hold": alert.hold or None,
        "hold_until": alert.until if alert.hold in ("waiting", "recovering") else None,
        "released": alert.released,
    }
