"""A CloudWatch alarm's change of state, which SNS and EventBridge each lay out in their own way."""

import re
from collections.abc import Mapping

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation

_STATES: dict[str, states.State] = {"ALARM": "firing", "OK": "resolved", "INSUFFICIENT_DATA": "no_data"}
_LATEST_DATAPOINT = re.compile(r"datapoints? [\[(](-?\d[\d.]*(?:E-?\d+)?)[ ,)\]]")
_ALL_MISSING = "no datapoints were received"


class CloudWatchConfig(Config):
    trust_missing_data: bool = False
    """Take ALARM or OK at its word also when the alarm had no datapoints, and went by its `TreatMissingData`."""


def is_alarm(message: Json) -> bool:
    return isinstance(message, dict) and "AlarmName" in message and "NewStateValue" in message


def from_sns(message: Mapping[str, Json], config: CloudWatchConfig) -> Observation:
    trigger = keys.part(message, "Trigger")
    metrics = [
        trigger,
        *(keys.part(each, "MetricStat", "Metric") for each in keys.objects(trigger, "Metrics")),
    ]
    labels = [
        states.pairs(keys.objects(each, "Dimensions"), "name")
        | {"namespace": each.get("Namespace"), "metric": each.get("MetricName")}
        for each in metrics
        if "MetricName" in each
    ]
    arn = str(message.get("AlarmArn") or "").split(":")
    return _alarm(
        config,
        states.state_of("NewStateValue", message["NewStateValue"], _STATES),
        name=keys.text(message, "AlarmName"),
        # `Region` is a name for people, like "EU (Ireland)".
        place=(message.get("AWSAccountId"), arn[3] if len(arn) > 3 else message.get("Region")),
        metrics=labels,
        reason=message.get("NewStateReason"),
        description=message.get("AlarmDescription"),
        at=keys.instant(message, "StateChangeTime"),
    )


def from_event(event: Mapping[str, Json], config: CloudWatchConfig) -> Observation:
    detail = keys.part(event, "detail")
    state, configuration = keys.part(detail, "state"), keys.part(detail, "configuration")
    metrics = [keys.part(each, "metricStat", "metric") for each in keys.objects(configuration, "metrics")]
    return _alarm(
        config,
        states.state_of("detail.state.value", state.get("value"), _STATES),
        name=keys.text(detail, "alarmName"),
        place=(event.get("account"), event.get("region")),
        metrics=[
            keys.part(each, "dimensions") | {"namespace": each.get("namespace"), "metric": each.get("name")}
            for each in metrics
            if each
        ],
        reason=state.get("reason"),
        description=configuration.get("description"),
        at=keys.instant(state, "timestamp") or keys.instant(event, "time"),
    )


def _alarm(
    config: CloudWatchConfig,
    state: states.State,
    *,
    name: str,
    place: tuple[Json, Json],
    metrics: list[dict[str, Json]],
    reason: Json,
    description: Json,
    at: float | None,
) -> Observation:
    """An alarm on several metrics gets the labels on which they agree."""
    account, region = place
    first = metrics[0] if metrics else {}
    shared = {key: value for key, value in first.items() if all(each.get(key) == value for each in metrics)}
    datapoint = _LATEST_DATAPOINT.search(str(reason))
    return states.alert(
        "no_data" if _ALL_MISSING in str(reason) and not config.trust_missing_data else state,
        name=name,
        identity="/".join(str(each) for each in (account, region, name) if each),
        labels=shared | {"account": account, "region": region},
        annotations={"summary": reason, "description": description},
        value=datapoint[1] if datapoint else None,
        at=at,
    )
