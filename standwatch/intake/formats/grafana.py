"""Grafana Alerting's webhook: Alertmanager's, with the values of the rule's queries added."""

import re
from collections.abc import Mapping
from dataclasses import replace

from standwatch.intake.formats import alertmanager
from standwatch.model import Json, Observation
from standwatch.spec.jsonvalues import as_number

_ALERT_KEYS = ("values", "valueString", "silenceURL", "dashboardURL", "panelURL", "orgId")
_NOT_MEASURED = frozenset(
    {"missingseries", "nodata", "error", "paused", "ruledeleted", "updated", "keeplast"}
)
_KIND = re.compile(r" type='(\w+)' value=\S+ \](?:, )?$")
_RANKS = {"reduce": 0, "reducer": 0, "query": 1, "math": 2, "threshold": 4, "condition": 4}


def matches(body: Mapping[str, Json]) -> bool:
    if not alertmanager.matches(body):
        return False
    alerts = body["alerts"] if isinstance(body["alerts"], list) else ()
    return "orgId" in body or any(
        isinstance(alert, dict) and not alert.keys().isdisjoint(_ALERT_KEYS) for alert in alerts
    )


def read(body: Mapping[str, Json]) -> list[Observation]:
    return [
        replace(each, value=_measured(each.data), no_data=_has_no_data(each))
        for each in alertmanager.read(body)
    ]


def sent(alert: Observation) -> bool:
    return not alert.data.keys().isdisjoint(_ALERT_KEYS)


def _has_no_data(alert: Observation) -> bool:
    """Grafana also fires when a query fails or is empty, and resolves when a series or the rule goes away."""
    reason = alert.annotations.get("grafana_state_reason", "").replace(" ", "").lower()
    about_the_query = alert.name in ("DatasourceNoData", "DatasourceError")
    return about_the_query or not _NOT_MEASURED.isdisjoint(reason.split(","))


def _measured(data: Json) -> float | None:
    """`values` has a number for each step of the rule, and the threshold's is only 0 or 1.

    Newer versions say in `valueString` what each step is. Older ones letter the steps in order.
    """
    values = data.get("values")
    if not isinstance(values, dict) or not values:
        return None
    kinds = {}
    for part in str(data.get("valueString") or "").split("[ var='")[1:]:
        if kind := _KIND.search(part):
            kinds[part.partition("'")[0]] = kind[1]

    def rank(name: str) -> tuple[int, str]:
        return _RANKS.get(kinds.get(name, name.lower()), 3), name

    return as_number(values[min(values, key=rank)])
