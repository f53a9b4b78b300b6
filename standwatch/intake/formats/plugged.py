"""Calls a format's `read`, and makes what it gives safe to store, whoever wrote it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from standwatch.intake.formats import keys
from standwatch.model import Json, Observation, digest
from standwatch.plugin import BadSignal, Format, Notice, describe
from standwatch.spec import limits
from standwatch.spec.jsonvalues import as_labels, as_number, clean, count


def read(
    name: str, reader: Format[Any], body: dict[str, Json]
) -> tuple[list[Observation], list[Notice], int]:
    """Also gives the number of JSON values in the `data` that the format has made itself."""
    try:
        found = list(reader.read(body))
        seen = [each for each in found if not isinstance(each, Notice)]
        notices = [
            replace(each, text=clean(each.text[: limits.NOTICE_CHARS]))
            for each in found
            if isinstance(each, Notice)
        ]
        made = sum(count(each.data) for each in seen if each.data)
        return [_storable(name, each, body) for each in seen], notices, made
    except BadSignal as error:
        raise error.at(name) from None
    except Exception as error:
        raise BadSignal(f"the format {name} cannot read it: {describe(error)}") from None


def data_of(body: Mapping[str, Json]) -> dict[str, Json]:
    """The body with its own paths. Plain JSON lifts the keys of an inner `data`, so those paths work too."""
    return {**keys.part(body, "data"), **body}


def _storable(name: str, seen: Observation, body: dict[str, Json]) -> Observation:
    if seen.status not in ("firing", "resolved"):
        raise ValueError(f'a status is "firing" or "resolved", not {seen.status!r}')
    title, labels = clean(str(seen.name)), as_labels(clean(dict(seen.labels)))
    identity = clean(str(seen.identity)) if seen.identity else f"{title[:80]}#{digest([title, labels])[:16]}"
    # An event needs an episode. And the end of missing data must not be taken for a repeat of its start.
    episode = str(seen.episode or ("" if seen.alert else digest(body))) + ("/no-data" if seen.no_data else "")
    return Observation(
        name=title,
        labels=labels,
        annotations=as_labels(clean(dict(seen.annotations))),
        value=as_number(seen.value),
        data=clean(seen.data, limits.NESTING + 1) if seen.data else data_of(body),
        status="resolved" if seen.no_data else seen.status,  # so that no model is asked about it either
        identity=keys.bounded(f"{name}:{identity}"),
        episode=keys.bounded(clean(episode)),
        alert=bool(seen.alert),
        started=_time(seen.started),
        ended=_time(seen.ended),
        no_data=bool(seen.no_data),
        once=bool(seen.once),
        format=name,
    )


def _time(seconds: float | None) -> float | None:
    return float(seconds) if seconds is not None and 0 < seconds < 1e12 else None
