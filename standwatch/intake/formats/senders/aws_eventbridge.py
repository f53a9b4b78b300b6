"""Amazon EventBridge, as an API destination gets it: one event, with what its source says under `detail`."""

from collections.abc import Mapping

from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import cloudwatch, states
from standwatch.intake.formats.senders.cloudwatch import CloudWatchConfig
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Format


class EventBridge(Format[CloudWatchConfig]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return "detail-type" in body and "source" in body and "detail" in body

    def read(self, body: Mapping[str, Json]) -> list[Observation]:
        name, source = keys.text(body, "detail-type"), keys.text(body, "source")
        if name == "CloudWatch Alarm State Change":
            return [cloudwatch.from_event(body, self.config)]
        resources = body["resources"] if isinstance(body.get("resources"), list) else []
        labels = {key: body.get(key) for key in ("source", "account", "region")}
        event = Observation(
            name=name,
            labels=states.filled(labels | {"resource": resources[0] if resources else None}),
            identity=f"{source}#{digest([name, labels, resources or body['detail']])[:16]}",
            episode=str(body.get("id") or ""),
        )
        return [event]
