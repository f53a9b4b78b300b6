"""Google Cloud Monitoring's webhook, in versions 1.1 and 1.2 of its schema."""

from collections.abc import Mapping, Sequence

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation
from standwatch.plugin import Format, Notice
from standwatch.spec.jsonvalues import as_number

_STATES: dict[str, states.State] = {"open": "firing", "closed": "resolved"}


class GoogleCloud(Format[Config]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return "incident_id" in keys.part(body, "incident")

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        if body.get("version") == "test":
            return [states.test_from("Google Cloud Monitoring")]
        incident = keys.part(body, "incident")
        state = states.state_of("state", incident.get("state"), _STATES)
        ended = as_number(incident.get("ended_at")) if state == "resolved" else None
        labels = {
            **keys.part(incident, "policy_user_labels"),
            **keys.part(incident, "metadata", "user_labels"),
            **keys.part(incident, "metric", "labels"),
            **keys.part(incident, "resource", "labels"),
            **states.filled(
                {
                    "condition": incident.get("condition_name"),
                    "severity": incident.get("severity"),
                    "metric": keys.part(incident, "metric").get("type"),
                    "resource": incident.get("resource_display_name") or incident.get("resource_name"),
                    "resource_type": keys.part(incident, "resource").get("type"),
                }
            ),
        }
        seen = states.alert(
            "no_data" if _was_not_measured(incident, state) else state,
            name=str(incident.get("policy_name") or incident.get("condition_name") or ""),
            identity=keys.text(incident, "incident_id"),
            labels=labels,
            annotations={"summary": incident.get("summary"), "url": incident.get("url")},
            value=incident.get("observed_value"),
            at=ended or as_number(incident.get("started_at")),
        )
        return [seen]


def _was_not_measured(incident: Mapping[str, Json], state: states.State) -> bool:
    """The value is empty when an incident expires. A condition on absence never has one, and closes on data."""
    condition = keys.part(incident, "condition")
    if incident.get("observed_value") != "" or "conditionAbsent" in condition:
        return False
    return state == "resolved" or "conditionThreshold" in condition
