"""PagerDuty's v3 webhook: one event, mostly about an incident."""

from collections.abc import Mapping

from standwatch.intake.formats import keys
from standwatch.model import Json, Observation
from standwatch.spec.jsonvalues import as_labels

_CHANGES_OF_STATE = ("incident.triggered", "incident.reopened", "incident.resolved")


def matches(body: Mapping[str, Json]) -> bool:
    event = body.get("event")
    return isinstance(event, dict) and "event_type" in event and "resource_type" in event


def read(body: Mapping[str, Json]) -> list[Observation]:
    event = body["event"]
    name, event_id = keys.text(event, "event_type"), keys.text(event, "id")
    data = keys.part(event, "data")
    # `resource_type` is "incident" for a note, a task or a role too. Only `data.type` says what the data is.
    is_incident = event["resource_type"] == data.get("type", "incident") == "incident"
    incident = _named_incident(data) or (data if is_incident else {})
    has_state = bool(incident) and incident is data and ("status" in data or name in _CHANGES_OF_STATE)
    resolved = has_state and (name == "incident.resolved" or data.get("status") == "resolved")
    labels = {
        "incident": incident.get("id"),
        "status": incident.get("status"),
        "urgency": incident.get("urgency"),
        "priority": keys.part(incident, "priority").get("summary"),
        "service": keys.part(incident, "service").get("summary"),
        "service_id": keys.part(incident, "service").get("id"),
    }
    annotations = {
        "summary": incident.get("title") or incident.get("summary"),
        "url": incident.get("html_url"),
    }
    observation = Observation(
        name=name,
        labels=as_labels(labels),
        annotations=as_labels(annotations),
        data=data,
        status="resolved" if resolved else "firing",
        identity=keys.bounded(str(incident.get("id") or data.get("id") or event_id)),
        episode=keys.bounded(event_id),
        alert=has_state,
        started=keys.instant(event, "occurred_at") if has_state else None,
    )
    return [observation]


def _named_incident(data: Mapping[str, Json]) -> dict[str, Json]:
    """The incident that a note, a responder or a role belongs to."""
    roles = data.get("incident_role_assignments")
    holder = roles[0] if isinstance(roles, list) and roles and isinstance(roles[0], dict) else data
    return keys.part(holder, "incident")
