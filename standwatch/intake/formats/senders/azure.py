"""Azure Monitor's common alert schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation
from standwatch.plugin import Format, Notice

_STATES: dict[str, states.State] = {"Fired": "firing", "Resolved": "resolved"}
_TEST_SUBSCRIPTION = "/subscriptions/11111111-1111-1111-1111-111111111111/"


class Azure(Format[Config]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return body.get("schemaId") == "azureMonitorCommonAlertSchema"

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        essentials, context = keys.part(body, "data", "essentials"), keys.part(body, "data", "alertContext")
        alert_id, name = keys.text(essentials, "alertId"), keys.text(essentials, "alertRule")
        if alert_id.startswith(_TEST_SUBSCRIPTION) and name.lower().startswith("test"):
            return [states.test_from("Azure Monitor")]
        state = states.state_of("monitorCondition", essentials.get("monitorCondition"), _STATES)
        criterion = next(iter(keys.objects(keys.part(context, "condition"), "allOf")), {})
        at = keys.instant(essentials, "firedDateTime")
        if state == "resolved":
            at = keys.instant(essentials, "resolvedDateTime") or at
            if essentials.get("signalType") == "Metric" and criterion.get("metricValue", 0) is None:
                state = "no_data"
        seen = states.alert(
            state,
            name=name,
            identity=alert_id.rpartition("/")[2].lower() or alert_id,
            labels={
                **keys.part(body, "data", "customProperties"),
                **states.filled(_labels(essentials, criterion)),
                **keys.part(context, "labels"),  # a Prometheus rule's
            },
            annotations={"summary": essentials.get("description")} | keys.part(context, "annotations"),
            value=criterion.get("metricValue", context.get("expressionValue")),
            at=at,
        )
        if essentials.get("signalType") != "Activity Log":
            return [seen]
        # Each entry of the log fires an alert of its own, even the one that says that an outage is over.
        status = "resolved" if context.get("status") == "Resolved" else seen.status
        return [replace(seen, status=status, alert=False, started=None, ended=None)]


def _labels(essentials: Mapping[str, Json], criterion: Mapping[str, Json]) -> dict[str, Json]:
    target = _first(essentials.get("alertTargetIDs")).lower()  # Azure varies the case of an id
    return states.pairs(keys.objects(criterion, "dimensions"), "name") | {
        "severity": essentials.get("severity"),
        "metric": criterion.get("metricName"),
        "resource": _first(essentials.get("configurationItems")) or target.rpartition("/")[2],
        "resource_group": target.partition("/resourcegroups/")[2].partition("/")[0],
        "resource_id": target,
    }


def _first(items: Json) -> str:
    return str(items[0] or "") if isinstance(items, list) and items else ""
