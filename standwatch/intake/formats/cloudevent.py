"""CloudEvents 1.0 and 0.3 over HTTP. A batch is an array of structured events.

The SDK is not used to read them: it makes up an id for an event that lacks one, which would defeat
deduplication. The tests use it as the sender.
"""

import base64
from collections.abc import Mapping
from urllib.parse import unquote

from standwatch.intake.formats import decoding, keys
from standwatch.intake.formats.errors import wrong
from standwatch.model import Json, Observation, digest
from standwatch.plugin import BadSignal
from standwatch.spec import jsonvalues

_NOT_LABELS = {"specversion", "id", "type", "time", "datacontenttype", "dataschema", "data", "data_base64"}


def matches(body: Mapping[str, Json]) -> bool:
    return "specversion" in body


def read(event: Mapping[str, Json]) -> list[Observation]:
    try:
        if str(event["specversion"]) not in ("1.0", "0.3"):
            raise wrong("specversion", '"1.0" or "0.3"', event["specversion"])
        name, source, event_id = (keys.text(event, key) for key in ("type", "source", "id"))
        data = _data(event)
    except BadSignal as error:
        raise error.at("CloudEvent") from None
    observation = Observation(
        name=name,
        labels=jsonvalues.as_labels({key: value for key, value in event.items() if key not in _NOT_LABELS}),
        annotations=jsonvalues.as_labels({"id": event_id, "time": event.get("time")}),
        value=jsonvalues.as_number(data.get("value") if isinstance(data, dict) else data),
        data=data,
        identity=digest([source, name, event.get("subject"), data]),
        episode=keys.bounded(event_id),
    )
    return [observation]


def from_binary(body: bytes, headers: Mapping[str, str]) -> dict[str, Json]:
    """The structured form of an event whose attributes came as headers."""
    event: dict[str, Json] = {
        name.removeprefix("ce-"): unquote(value) for name, value in headers.items() if name.startswith("ce-")
    }
    if content_type := headers.get("content-type", ""):
        event["datacontenttype"] = content_type
    if body:
        event |= _content(body, content_type)
    return event


def _data(event: Mapping[str, Json]) -> Json:
    if (encoded := event.get("data_base64")) is None:
        return {} if event.get("data") is None else event["data"]
    try:
        raw = base64.b64decode(encoded, validate=True)
    except (ValueError, TypeError):
        raise wrong("data_base64", "Base64", encoded) from None
    content = _content(raw, str(event.get("datacontenttype") or ""))
    return content.get("data", content)


def _content(raw: bytes, content_type: str) -> dict[str, Json]:
    """JSON or text as `data`, and anything else as `data_base64`."""
    media = content_type.partition(";")[0].strip().lower()
    try:
        text = decoding.text(raw, content_type)
    except BadSignal:
        if media.endswith("json"):
            raise
        return {"data_base64": base64.b64encode(raw).decode()}
    if media.endswith("json") or media in ("", "application/x-www-form-urlencoded"):
        try:
            return {"data": decoding.document(text)}
        except BadSignal:
            if media.endswith("json"):
                raise
    return {"data": jsonvalues.clean(text)}
