"""Writes the text that is remembered of a run, and the query by which memories are recalled."""

from collections.abc import Iterator, Mapping, Sequence

from standwatch.llm.text import cut, to_text
from standwatch.model import SIGNAL, Json, Observation, Reading
from standwatch.model import ActionState as S
from standwatch.spec.spec import TOOL_CALL

_SITUATION = 500  # characters; a small embedding model reads little more
_MOST_ACTIONS = 20
_RESULT = 1000  # characters of a tool's result
_MEANING = {
    S.VERIFIED: "applied, and it worked",
    S.APPLIED: "applied, with no check of its effect",
    S.UNVERIFIED: "applied, but there was no data to tell whether it worked",
    S.INEFFECTIVE: "applied, and it did not help",
    S.ROLLED_BACK: "applied, did not help, and was taken back",
    S.REJECTED: "a person said no",
    S.EXPIRED: "nobody approved it in time",
    S.UNKNOWN: "it may or may not have been applied",
}


def situation(readings: Sequence[Reading]) -> str:
    """The names and labels that were observed: signals first, and each source's newest first."""
    ordered = sorted(readings, key=lambda reading: reading.source != SIGNAL)
    seen = [each for reading in ordered for each in reading.observations[:-21:-1]]
    return "; ".join(dict.fromkeys(map(_in_words, seen)))[:_SITUATION]


def report_note(run: Mapping[str, Json], observed: str) -> str | None:
    """None if the model said nothing. Runs that only met an error or a limit would crowd out the rest."""
    report = run["report"]
    if not report or not report.get("tokens") or not report["text"]:
        return None
    return _with(cut(report["text"], 3000), observed)


def tools_note(run: Mapping[str, Json]) -> str | None:
    """What the read-only tools gave. The others are actions."""
    calls = [
        each for each in (run["report"] or {}).get("tool_calls", ()) if each["status"] in ("ok", "error")
    ]
    told = [
        f"{c['name']} ({cut(to_text(c['arguments']), 200)}) gave: {cut(c['result'], _RESULT)}" for c in calls
    ]
    return "\n".join(told) or None


def outcome_note(run: Mapping[str, Json], observed: str) -> str | None:
    """A rule's blocked repeat is left out. The model's own blocked proposal is kept, since it can learn from that."""
    tried = [each for each in run["actions"] if each["state"] != S.BLOCKED or each["rule"].startswith("llm:")]
    return _with("\n".join(map(_outcome, tried[:_MOST_ACTIONS])), observed) if tried else None


def _outcome(action: Mapping[str, Json]) -> str:
    what = cut(action["summary"] or action["target"] or "", 200)
    if action["summary"] and not action["target"].startswith("{"):  # that would only repeat the arguments
        what = f"{cut(action['target'], 100)}: {what}"
    notes = (_MEANING.get(action["state"], "not applied"), cut(action["reason"] or "", 200))
    told = f"{action['name']} ({what}) ended as {action['state']}: {'; '.join(filter(None, notes))}."
    if action["type"] == TOOL_CALL and (result := (action["receipt"] or {}).get("detail")):
        told += f" It gave: {cut(to_text(result), _RESULT)}"
    return told


def _with(text: str, observed: str) -> str:
    return f"{text}\nObserved: {observed[:300]}" if observed else text


def _in_words(observation: Observation) -> str:
    parts = (observation.name, dict(observation.labels), dict(observation.annotations), observation.data)
    return to_text(" ".join(filter(None, _strings(parts))))[:_SITUATION]


def _strings(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
