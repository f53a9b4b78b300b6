"""The draft of a postmortem, in Markdown, from an incident as the API shows it. Text from signals stays text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from standwatch.fields import format_duration
from standwatch.model import Json

_MARKUP = re.compile(r"[\\`*\[\]<>&~|#@$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_TIMES = {
    "detect": ("Time to detect", "from the first alert's start until Standwatch had it"),
    "decide": ("Time to decide", "from the first request for approval until a person answered"),
    "recover": ("Time to recover", "from the first alert's start until the last had ended"),
}
_TO_WRITE = ("Impact", "Why it happened", "What went well, and what did not", "What we will change")


def render(incident: Mapping[str, Json]) -> str:
    counts, cause = incident["counts"], incident["cause"]
    ended = f"closed {_when(incident['closed'])}" if incident["closed"] else "is still open"
    moved = sum(each["status"] == "moved" for each in incident["alerts"])
    began = min([incident["opened"], *(each["received"] for each in incident["alerts"])])
    made = [each for each in incident["timeline"] if each["kind"] in ("change", "verdict")]
    parts = [
        f"# Postmortem: {_text(incident['title'])}",
        f"A draft. The incident {incident['id'][:8]} of {_text(incident['agent'])} began "
        f"{_when(began)} and {ended}. Times are in UTC.",
        "## Summary",
        "\n".join(
            [
                f"- Cause: {_text(cause['title']) if cause else 'no alert explains the others'}",
                f"- Alerts: {counts['alerts']}, of which {counts['firing']} still fire"
                + f", and {moved} outlasted the cause and went on in incidents of their own" * bool(moved),
                *(_duration(name, incident["durations"][name]) for name in _TIMES),
                *_diagnosis(incident["diagnosis"]),
            ]
        ),
        "## What was done",
        "\n".join(f"- {_text(each['text'])}" for each in made) or "Standwatch changed nothing.",
        "## Timeline",
        _table(("Time", "What", "Who"), _rows(incident["timeline"])),
        *[f"Only {len(incident['alerts'])} of the alerts are listed."]
        * (len(incident["alerts"]) < counts["alerts"]),
        *(f"## {heading}\n\n_To be written._" for heading in _TO_WRITE),
    ]
    return "\n\n".join(parts) + "\n"


def _diagnosis(found: Mapping[str, Json] | None) -> Iterator[str]:
    if found:
        likely = found["likely_cause"]
        yield "- Diagnosis: " + (f"the likely cause is {_text(likely)}" if likely else "no clear cause")
        yield from (f"  - Score {each['score']:.2f}: {_text(each['why'])}" for each in found["causes"][:3])


def _duration(name: str, seconds: float | None) -> str:
    title, meaning = _TIMES[name]
    return f"- {title}: {'not known' if seconds is None else format_duration(seconds)} ({meaning})"


def _rows(timeline: Sequence[Mapping[str, Json]]) -> Iterator[tuple[str, ...]]:
    day = None
    for each in timeline:
        date, _, time = _when(each["at"]).partition(" ")
        yield time if date == day else f"{date} {time}", _text(each["text"]), _text(each["by"] or "")
        day = date


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def _when(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S")


def _text(text: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable.split()))
