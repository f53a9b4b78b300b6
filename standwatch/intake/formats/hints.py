"""Names the built-in format that a plain body looks like. Others' plug-ins are imported only when a spec names them."""

from collections.abc import Mapping
from typing import Any

from standwatch.intake.formats.senders.aws_eventbridge import EventBridge
from standwatch.intake.formats.senders.aws_sns import Sns
from standwatch.intake.formats.senders.azure import Azure
from standwatch.intake.formats.senders.datadog import Datadog
from standwatch.intake.formats.senders.google_cloud import GoogleCloud
from standwatch.intake.formats.senders.sentry import Sentry
from standwatch.intake.formats.senders.uptime_kuma import UptimeKuma
from standwatch.intake.formats.senders.zabbix import Zabbix
from standwatch.model import Json
from standwatch.plugin import Format

_BUILT_IN: tuple[tuple[str, type[Format[Any]], tuple[str, ...]], ...] = (
    ("aws-sns", Sns, ("TopicArn", "NewStateValue")),
    ("aws-eventbridge", EventBridge, ("detail-type",)),
    ("azure", Azure, ("schemaId",)),
    ("google-cloud", GoogleCloud, ("incident",)),
    ("datadog", Datadog, ("alert_transition", "org")),
    ("sentry", Sentry, ("installation",)),
    ("zabbix", Zabbix, ("event_id", "eventid", "EVENT.ID", "Subject")),
    ("uptime-kuma", UptimeKuma, ("heartbeat",)),
)
"""Each with keys, one of which its bodies have. Most plain bodies have none, and cost one set operation."""
_BY_KEY = {key: (name, kind(kind.config_model())) for name, kind, found in _BUILT_IN for key in found}
_KEYS = frozenset(_BY_KEY)


def format_to_turn_on(body: Mapping[str, Json]) -> str | None:
    """A sentence, without its full stop."""
    if _KEYS.isdisjoint(body):
        return None
    for key, (name, reader) in _BY_KEY.items():
        if key in body and reader.matches(body):
            return f"It looks like the format {name}, which is not turned on: add it to signals.formats"
    return None
