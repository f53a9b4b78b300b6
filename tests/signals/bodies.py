"""Bodies in each sender's format. The files in samples/ were captured from a real Alertmanager."""

import json
from pathlib import Path

from standwatch.intake import formats

SAMPLES = Path(__file__).with_name("samples")


def read(body, **headers):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return formats.parse(raw, {name.replace("_", "-"): value for name, value in headers.items()})


def alert(**changes):
    return {
        "status": "firing",
        "labels": {"alertname": "HighCPU", "node": "a"},
        "startsAt": "2026-03-01T12:00:00Z",
        "endsAt": "0001-01-01T00:00:00Z",
    } | changes


def grafana(**values):
    return {"orgId": 1, "status": "firing", "alerts": [alert(fingerprint="00aa", values=values or None)]}


def pagerduty(event_type="incident.triggered", event_id="E1", at="2026-03-01T12:00:00.250Z", **data):
    incident = {
        "id": "Q7",
        "type": "incident",
        "status": "triggered",
        "title": "Checkout is down",
        "html_url": "https://example.com/incidents/Q7",
        "service": {"id": "S1", "summary": "checkout"},
        "priority": None,
        "urgency": "high",
    }
    event = {"id": event_id, "event_type": event_type, "resource_type": "incident", "occurred_at": at}
    return {"event": event | {"data": data if "incident" in data else incident | data}}
