"""Alertmanager's webhook: a group of alerts, each with a status of its own."""

from collections.abc import Mapping

from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import check_signal_count, excerpt, wrong
from standwatch.model import Json, Observation, digest
from standwatch.plugin import BadSignal
from standwatch.spec import limits
from standwatch.spec.jsonvalues import as_instant, as_text

_GROUP_DATA = ("receiver", "externalURL")
_NOT_DATA = ("labels", "annotations", "status")


def matches(body: Mapping[str, Json]) -> bool:
    return "alerts" in body and "signal" not in body and "name" not in body


def read(body: Mapping[str, Json], now: float | None = None) -> list[Observation]:
    alerts = [] if body["alerts"] is None else body["alerts"]  # Go encodes an empty list as null
    if not isinstance(alerts, list):
        raise wrong("alerts", "an array", alerts)
    check_signal_count(len(alerts))
    group, observations = _shared(body), []
    for number, alert in enumerate(alerts, 1):
        try:
            observations.append(_alert(alert, group, now))
        except BadSignal as error:
            raise error.at(f"alert {number}") from None
    return observations


def truncated(body: Mapping[str, Json]) -> int:
    """How many alerts the sender left out, because of its `max_alerts`."""
    count = body.get("truncatedAlerts")
    return max(count, 0) if isinstance(count, int) else 0


def _shared(body: Mapping[str, Json]) -> dict[str, Json]:
    """The group's fields that each alert gets a copy of."""
    shared = {key: body[key] for key in (*_GROUP_DATA, "status") if key in body}
    for key, value in shared.items():
        if len(as_text(value).encode()) > limits.GROUP_FIELD_BYTES:
            raise BadSignal(f'"{key}" is longer than {limits.GROUP_FIELD_BYTES:,} bytes', 413)
    return shared


def _alert(alert: Json, group: Mapping[str, Json], now: float | None) -> Observation:
    if not isinstance(alert, dict):
        raise BadSignal(f"it must be an object, not {excerpt(alert)}")
    labels = keys.strings(alert, "labels")
    if not labels and not alert.get("fingerprint"):
        raise BadSignal('it has neither "labels" nor a "fingerprint"')
    started, status = (
        keys.instant(alert, "startsAt"),
        keys.status(alert if alert.get("status") else group, "status"),
    )
    if not group.get("status") and keys.has_ended(alert, now):
        status = "resolved"
    return Observation(
        name=labels.get("alertname", ""),
        labels=labels,
        annotations=keys.strings(alert, "annotations"),
        data={key: group[key] for key in _GROUP_DATA if key in group}
        | {key: value for key, value in alert.items() if key not in _NOT_DATA},
        status=status,
        identity=keys.bounded(keys.text(alert, "fingerprint"))
        if alert.get("fingerprint")
        else digest(labels),
        episode="" if started is None else f"{started:.6f}",
        alert=True,
        started=started,
        ended=keys.instant(alert, "endsAt")
        if status == "resolved" and as_instant(alert.get("endsAt"))
        else None,
    )
