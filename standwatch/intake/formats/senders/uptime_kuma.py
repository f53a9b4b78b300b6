"""Uptime Kuma's webhook, with the preset body `application/json`."""

from collections.abc import Mapping, Sequence

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation
from standwatch.plugin import Format, Notice

_STATES: dict[str, states.State] = {"0": "firing", "1": "resolved", "2": "no_data", "3": "no_data"}
"""Down, up, pending and in maintenance."""


class UptimeKuma(Format[Config]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return "heartbeat" in body and "monitor" in body and "msg" in body

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        if body["heartbeat"] is None:  # a test, or a certificate that is about to expire
            return [Notice(f"Uptime Kuma sent a message that no rule sees: {body['msg']}")]
        heartbeat, monitor = keys.part(body, "heartbeat"), keys.part(body, "monitor")
        name = keys.text(monitor, "name")
        own = {key: monitor.get(key) for key in ("type", "url", "hostname", "port")} | {"monitor": name}
        if own["url"] == "https://":  # the form's default, in a monitor that has no URL
            del own["url"]
        seen = states.alert(
            states.state_of("heartbeat.status", heartbeat.get("status"), _STATES),
            name=name,
            identity=f"{name[:80]}#{keys.text(monitor, 'id')}",  # each installation counts from 1
            labels=states.pairs(keys.objects(monitor, "tags"), "name") | states.filled(own),
            annotations={"summary": body["msg"]},
            value=heartbeat.get("ping"),
            at=keys.instant(heartbeat, "time"),
        )
        return [seen]
