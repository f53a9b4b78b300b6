"""Zabbix's webhook media type: parameters that are named after macros, or the default Subject and Message."""

import re
from collections.abc import Mapping, Sequence

from standwatch.fields import Config
from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import wrong
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation
from standwatch.plugin import Format, Notice
from standwatch.spec import jsonvalues

_STATES: dict[str, states.State] = {
    **dict.fromkeys(("1", "PROBLEM"), "firing"),
    **dict.fromkeys(("0", "RESOLVED", "OK"), "resolved"),
}
_STATE_KEYS = ("eventvalue", "eventstatus", "triggerstatus", "status")
_SEPARATORS = str.maketrans("", "", "._-")
_UNEXPANDED = re.compile(r"\{[A-Z]+(\.[A-Z0-9]+)+\}|\*UNKNOWN\*")
_LINE = re.compile(r"^(Problem name|Host|Severity|Original problem ID): ([^\r\n]*)", re.MULTILINE)
_LINE_KEYS = {
    "Problem name": "eventname",
    "Host": "host",
    "Severity": "severity",
    "Original problem ID": "eventid",
}
_SUBJECT = re.compile(r"(Problem|Resolved|Updated problem)\b")
_TAGS_VALUES = 1000


class Zabbix(Format[Config]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        given = _parameters(body)
        if "eventid" not in given:
            return "eventupdatestatus" in given or given.get("subject") == "{ALERT.SUBJECT}"
        # Many senders have an event id and a status. Zabbix writes its own in capitals.
        return any(key in given for key in _STATE_KEYS[:-1]) or (
            "status" in given and ("host" in given or given["status"] in ("PROBLEM", "RESOLVED", "OK"))
        )

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        given = _parameters(body)
        if given.get("eventid") == "{EVENT.ID}" or given.get("subject") == "{ALERT.SUBJECT}":
            return [states.test_from("Zabbix")]  # its test expands no macro
        given = {key: value for key, value in given.items() if not _UNEXPANDED.fullmatch(str(value))}
        if str(given.get("eventupdatestatus")) == "1":
            return [Notice("Zabbix sent an update of a problem, such as a comment. No rule sees it.")]
        if (source := str(given.get("eventsource", 0))) not in ("0", "3", "4"):
            return [
                Notice("Zabbix sent a discovery or a registration, which is no problem. No rule sees it.")
            ]
        state = states.state_of("event_value", _first(given, *_STATE_KEYS), _STATES)
        if not given.get("eventid"):
            raise wrong("event_id", "the macro {EVENT.ID}", given.get("eventid"))
        own = {
            "host": _first(given, "host", "hosthost", "hostname"),
            "severity": _first(given, "eventseverity", "triggerseverity", "severity"),
            "trigger_id": given.get("triggerid"),
        }
        seen = states.alert(
            "no_data" if source == "3" else state,  # an item is unsupported, or a trigger is unknown
            name=str(_first(given, "eventname", "triggername", "name") or ""),
            identity=str(given["eventid"]),  # in a recovery too, {EVENT.ID} is the problem's
            labels=_tags(_first(given, "eventtags", "eventtagsjson", "tags")) | states.filled(own),
            annotations={"description": _first(given, "eventopdata", "message")},
            value=str(_first(given, "itemvalue", "value")).partition(" ")[0],  # its unit follows
            once=True,
        )
        return [seen]


def _parameters(body: Mapping[str, Json]) -> dict[str, Json]:
    """`event_id`, `eventId` and `EVENT.ID` are one key. What the default messages say fills in the rest."""
    given = {key.translate(_SEPARATORS).lower(): value for key, value in body.items()}
    subject, message = _SUBJECT.match(str(given.get("subject"))), str(given.get("message"))
    if subject is None:
        return given
    if subject[1] == "Updated problem":
        return {"eventupdatestatus": "1"} | given if "Current problem status is" in message else given
    lines: dict[str, Json] = {_LINE_KEYS[key]: text.strip() for key, text in _LINE.findall(message)}
    if "eventid" in lines and not any(key in given for key in _STATE_KEYS):
        lines["eventstatus"] = subject[1]
    return lines | given


def _first(given: Mapping[str, Json], *names: str) -> Json:
    return next((given[name] for name in names if given.get(name) not in (None, "")), None)


def _tags(tags: Json) -> dict[str, Json]:
    """From {EVENT.TAGSJSON}, as text or decoded, or from {EVENT.TAGS}."""
    if isinstance(tags, str):
        try:
            tags = jsonvalues.loads(tags, _TAGS_VALUES)
        except ValueError:
            return {key.strip(): value for key, _, value in (each.partition(":") for each in tags.split(","))}
    return states.pairs(keys.objects({"tags": tags}, "tags"), "tag")
