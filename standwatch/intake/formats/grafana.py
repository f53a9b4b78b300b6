"""Grafana Alerting's webhook: Alertmanager's, with the values of the rule's queries added."""

from collections.abc import Mapping
from dataclasses import replace

from standwatch.intake.formats import alertmanager
from standwatch.model import Json, Observation
from standwatch.spec.jsonvalues import as_number

_ALERT_KEYS = ("values", "valueString", "silenceURL", "dashboardURL", "panelURL", "orgId")


def matches(body: Mapping[str, Json]) -> bool:
    if not alertmanager.matches(body):
        return False
    alerts = body["alerts"] if isinstance(body["alerts"], list) else ()
    return "orgId" in body or any(
        isinstance(alert, dict) and not alert.keys().isdisjoint(_ALERT_KEYS) for alert in alerts
    )


def read(body: Mapping[str, Json]) -> list[Observation]:
    return [replace(alert, value=_measured(alert.data.get("values"))) for alert in alertmanager.read(body)]


def _measured(values: Json) -> float | None:
    """Grafana letters a rule's steps in order, so the first is the measurement and the last the 0 or 1."""
    return as_number(values[min(values)]) if isinstance(values, dict) and values else None
