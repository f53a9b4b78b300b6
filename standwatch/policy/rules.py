"""Evaluates rules over readings, and yields proposals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from standwatch.fields import format_duration
from standwatch.model import Json, Observation, Proposal, Reading, digest
from standwatch.spec.document import Rule
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text

Sources = Mapping[str, list[dict[str, Json]]]
Holds = dict[str, dict[str, float]]
"""For each rule with `for`: since when its condition has held, by key."""
_ASKS_FOR_NO_DATA = re.compile("grafana_state_reason|DatasourceNoData|DatasourceError")
_ONLY_NAMES = re.compile(r"""true|(name|labels\.alertname)\s*(==\s*("[^"]*"|'[^']*')|in\s*\[[^\]]*\])""")


@dataclass
class Evaluation:
    proposals: list[Proposal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Conditions that could not be evaluated, and matches that still wait out their `for`."""
    errors: dict[str, str] = field(default_factory=dict)
    """For each rule that could not be evaluated, the last reason."""


def scope(observation: Observation, sources: Sources | None = None, params: Json = None) -> dict[str, Json]:
    """What an expression can see."""
    return {
        "name": observation.name,
        "labels": observation.labels,
        "annotations": observation.annotations,
        "value": observation.value,
        "data": observation.data,
        "sources": sources or {},
        "params": params or {},
    }


def sources_of(readings: Iterable[Reading]) -> Sources:
    """The variable `sources`. A source that failed is absent, so no expression takes it for empty."""
    found: dict[str, list[dict[str, Json]]] = {}
    for reading in readings:
        if reading.error is None:
            found.setdefault(reading.source, []).extend(
                {
                    "name": each.name,
                    "labels": each.labels,
                    "annotations": each.annotations,
                    "value": each.value,
                    "data": each.data,
                    "status": each.status,
                }
                for each in reading.observations
            )
    return found


def shorten(text: str) -> str:
    """Keys and targets are indexed, so a long one ends in a digest of the whole."""
    return text if len(text) <= 200 else f"{text[:160]}…{digest(text)}"


def title(observation: Observation) -> str:
    return _title(observation.name, observation.labels)


def _title(name: str, labels: Mapping[str, str]) -> str:
    told = ", ".join([f"{key}={value}" for key, value in sorted(labels.items())])
    return f"{name}{{{told}}}" if told else name


def identified(source: str, observation: Observation) -> Observation:
    """A polled observation, with its default identity filled in."""
    if observation.identity:
        return observation
    identity = f"{source}:{title(observation)}".removesuffix(":")
    if any("=" in value for value in observation.labels.values()):  # the title alone could be ambiguous
        identity += f"#{digest(dict(observation.labels))[:8]}"
    return replace(observation, identity=shorten(identity))


def key_of(rule: Rule, observation: Observation, sources: Sources | None = None) -> str:
    if rule.key is None:
        return observation.identity
    key = compiled(rule.key).evaluate(scope(observation, sources))
    if key is None:
        raise ExpressionError(f"{rule.key}: gave null")
    return shorten(as_text(key))


def match(rule: Rule, observation: Observation, sources: Sources | None = None) -> str | None:
    """The problem's key if the rule matches, else None. Raises ExpressionError if it cannot tell."""
    if observation.status != rule.status or not compiled(rule.condition).holds(scope(observation, sources)):
        return None
    if observation.no_data and not _ASKS_FOR_NO_DATA.search(rule.condition):
        raise ExpressionError("its sender had no data")
    return key_of(rule, observation, sources)


def looks_at_sources(rule: Rule) -> bool:
    return bool(compiled(rule.condition).sources or compiled(rule.key or "true").sources)


def evaluate(spec: Spec, readings: Sequence[Reading], sources: Sources, holds: Holds) -> Evaluation:
    """Run each reading's rules over it. `holds` is brought up to date in place."""
    result = Evaluation()
    for reading in readings:
        for rule in spec.rules_by_source.get(reading.source, ()):
            held, holding = holds.pop(rule.name, {}), {}
            for observation in reading.observations:
                try:
                    key = match(rule, observation, sources)
                except ExpressionError as error:
                    result.notes.append(f"{rule.name} did not match {title(observation)[:200]}: {error}")
                    result.errors[rule.name] = str(error)
                    continue
                if key is None:
                    continue
                if rule.hold:
                    holding[key] = held.get(key, reading.at)
                    if (lasted := reading.at - holding[key]) < rule.hold:
                        progress = f"{format_duration(lasted)} of {format_duration(rule.hold)}"
                        result.notes.append(f"{rule.name} has held for {progress} for {key}")
                        continue
                why, origin = _why(rule, observation), (reading.sender, reading.seq, reading.at)
                result.proposals.append(
                    Proposal(rule.name, key, tuple(rule.action), why, rule.source, observation, {}, *origin)
                )
            if holding:
                holds[rule.name] = holding
    return result


def _why(rule: Rule, observation: Observation) -> str:
    """The text on an approval: what was seen, and the condition unless it only names that."""
    seen, condition = observation.annotations.get("summary", "").strip()[:300], rule.condition.strip()
    summarised = bool(seen)
    if not summarised:
        labels = {key: value for key, value in observation.labels.items() if key != "alertname"}
        seen = _title(observation.name, labels)[:300] or "an observation"
        seen += "" if observation.value is None else f" is {observation.value:g}"
    if observation.status != "firing":
        seen += f" ({observation.status})"
    if not rule.hold and _ONLY_NAMES.fullmatch(condition):
        return seen
    held = f"has held for {format_duration(rule.hold)}" if rule.hold else "holds"
    return f"{seen} ({condition} {held})" if summarised else f"{seen}, so {condition} {held}"


def model_is_asked(spec: Spec, readings: Sequence[Reading], sources: Sources) -> bool:
    llm = spec.document.decide.llm
    if llm is None or llm.when is None:
        return llm is not None
    firing = [each for reading in readings for each in reading.observations if each.status == "firing"]
    return any(_holds(llm.when, each, sources) for each in firing or [Observation()])


def may_match(spec: Spec, source: str, observation: Observation) -> bool:
    """Whether a signal is worth a run. What looks at other sources cannot be told before they are read."""
    llm = spec.document.decide.llm
    conditions = [
        rule.condition for rule in spec.rules_by_source.get(source, ()) if rule.status == observation.status
    ]
    if llm is not None and observation.status == "firing":
        conditions.append(llm.when or "true")
    return any(compiled(each).sources or _holds(each, observation, {}) for each in conditions)


def sources_needed(spec: Spec, delivered: Iterable[str]) -> list[str]:
    """The polled sources that a run of signals must read, because an expression looks at them."""
    rules = [rule for source in delivered for rule in spec.rules_by_source.get(source, ())]
    named = set().union(*(spec.sources_read_by(rule) for rule in rules))
    if llm := spec.document.decide.llm:
        named |= compiled(llm.when or "true").sources | spec.sources_used(llm.may_propose)
    return [name for name in spec.polled if name in named or "*" in named]


def _holds(condition: str, observation: Observation, sources: Sources) -> bool:
    try:
        return compiled(condition).holds(scope(observation, sources))
    except ExpressionError:
        return False
