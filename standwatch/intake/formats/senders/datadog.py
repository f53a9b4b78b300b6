"""Datadog's webhook: the payload in docs/signal-formats.md, or the default one, whose title holds the state."""

import re
from collections.abc import Mapping, Sequence

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Format, Notice
from standwatch.spec.jsonvalues import as_number

_STATES: dict[str, states.State] = {
    **dict.fromkeys(("Triggered", "Re-Triggered", "Warn", "Re-Warn", "Renotify"), "firing"),
    **dict.fromkeys(("No Data", "Re-No Data"), "no_data"),
    "Recovered": "resolved",
}
# As in "[P2] [Triggered on {host:a}] [TEST] Disk is full". Other brackets belong to the monitor's name.
_PREFIX = re.compile(
    rf"\s*\[(?:(?P<priority>P\d)|(?P<test>TEST)|(?P<word>{'|'.join(_STATES)})(?: on \{{(?P<scope>.*?)\}})?)\]",
    re.IGNORECASE,
)


class Datadog(Format[Config]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return "alert_transition" in body or (
            "event_type" in body and "title" in body and isinstance(body.get("org"), dict)
        )

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        name, titled = _split(keys.text(body, "title" if "title" in body else "alert_title"))
        if "test" in titled:
            return [states.test_from("Datadog")]
        scope = sorted(_tags(body.get("alert_scope") or titled.get("scope")))
        word = body.get("alert_transition") or titled.get("word")
        own = {
            "host": body.get("hostname"),
            "priority": body.get("alert_priority") or titled.get("priority"),
            "metric": body.get("alert_metric"),
            "transition": word,
        }
        labels = _labels(_tags(body.get("tags"))) | states.filled(own) | _labels(scope)
        annotations = states.filled({"description": body.get("body"), "url": body.get("link")})
        episode = str(body.get("id") or "")
        if not word:  # an event that mentions the webhook, and no monitor's
            return [Observation(name, labels, annotations, episode=episode)]
        state = states.state_of("alert_transition", word, _STATES)
        if "no data" in titled.get("word", "").lower():  # `Renotify` does not say what it repeats
            state = "no_data"
        monitor = [keys.part(body, "org").get("id"), body.get("alert_id") or name]
        milliseconds = as_number(body.get("date"))
        seen = states.alert(
            state,
            name=name,
            identity=f"{str(monitor[1])[:80]}#{digest([monitor, scope])[:16]}",
            labels=labels,
            annotations=annotations,
            at=milliseconds and milliseconds / 1000,
            episode=episode,
        )
        return [seen]


def _split(title: str) -> tuple[str, dict[str, str]]:
    """The monitor's name, and what Datadog has put before it."""
    found, position = dict[str, str](), 0
    while prefix := _PREFIX.match(title, position):
        found = {key: text for key, text in prefix.groupdict().items() if text} | found
        position = prefix.end()
    return title[position:].strip(), found


def _tags(listed: Json) -> list[str]:
    items = listed if isinstance(listed, list) else str(listed or "").split(",")
    return [tag for each in items if (tag := str(each).strip()) not in ("", "*")]


def _labels(tags: Sequence[str]) -> dict[str, str]:
    """A key that has several values gets them all, sorted and joined by commas."""
    found: dict[str, set[str]] = {}
    for key, _, value in (tag.partition(":") for tag in tags):
        found.setdefault(key, set()).update(filter(None, [value]))
    return {key: ",".join(sorted(values)) for key, values in found.items() if values}
