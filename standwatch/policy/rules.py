"""Evaluates rules over readings, and yields proposals."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from standwatch.fields import format_duration
from standwatch.model import Json, Observation, Proposal, Reading, digest
from standwatch.spec.document import Rule
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.rule_index import RuleIndex
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text

Sources = Mapping[str, list[dict[str, Json]]]
Holds = dict[str, dict[str, float]]
"""For each rule with `for`: since when its condition has held, by key."""
Watch = Callable[[Observation | None], None]
"""Is told each observation before its rules are evaluated, and None at the end."""
_ASKS_FOR_NO_DATA = re.compile("grafana_state_reason|DatasourceNoData|DatasourceError")
_ONLY_NAMES = re.compile(r"""true|(name|labels\.alertname)\s*(==\s*("[^"]*"|'[^']*')|in\s*\[[^\]]*\])""")


@dataclass
class Evaluation:
    proposals: list[Proposal] = field(default_factory=list)
    holding: list[Proposal] = field(default_factory=list)
    """What would be proposed but for `for`."""
    notes: list[str] = field(default_factory=list)
    """Conditions that could not be evaluated, and matches that still wait out their `for`."""
    errors: dict[str, str] = field(default_factory=dict)
    """For each rule that could not be evaluated, the last reason."""


class Matches(NamedTuple):
    reading: Reading
    by_rule: list[tuple[Rule, list[tuple[Observation, str | ExpressionError]]]]
    """In the spec's order: each observation that a rule matched, with its key, or why the rule could not tell."""


def scope(
    observation: Observation, sources: Sources | None, now: float, params: Json = None
) -> dict[str, Json]:
    """What an expression can see."""
    return {
        "name": observation.name,
        "labels": observation.labels,
        "annotations": observation.annotations,
        "value": observation.value,
        "data": observation.data,
        "sources": sources or {},
        "now": now,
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
    key = compiled(rule.key).evaluate(scope(observation, sources, now=0))  # a key cannot name it
    if key is None:
        raise ExpressionError(f"{rule.key}: gave null")
    return shorten(as_text(key))


def match(rule: Rule, observation: Observation, sources: Sources, now: float) -> str | None:
    """The problem's key if the rule matches, else None. Raises ExpressionError if it cannot tell."""
    if observation.status != rule.status:
        return None
    seen = scope(observation, sources, now)
    if not all(compiled(each).holds(seen) for each in (rule.only, rule.condition) if each):
        return None
    if observation.no_data and not _ASKS_FOR_NO_DATA.search(rule.condition):
        raise ExpressionError("its sender had no data")
    return key_of(rule, observation, sources)


def looks_at_sources(rule: Rule) -> bool:
    return bool(compiled(rule.condition).sources or compiled(rule.key or "true").sources)


def evaluate(
    spec: Spec, readings: Sequence[Reading], sources: Sources, holds: Holds, watch: Watch | None = None
) -> Evaluation:
    """Run each reading's rules over it. `holds` is brought up to date in place."""
    return conclude(spec, find(spec, readings, sources, watch), holds)


def find(
    spec: Spec, readings: Sequence[Reading], sources: Sources, watch: Watch | None = None
) -> list[Matches]:
    """The half of `evaluate` that runs the expressions."""
    watch = watch or (lambda _: None)
    try:
        return [_find(spec.rule_index(each.source), each, sources, watch) for each in readings]
    finally:
        watch(None)


def _find(index: RuleIndex, reading: Reading, sources: Sources, watch: Watch) -> Matches:
    found: dict[int, list[tuple[Observation, str | ExpressionError]]] = {}
    for observation in reading.observations:
        watch(observation)
        for place in index.to_evaluate(observation):
            try:
                outcome: str | ExpressionError | None = match(
                    index.rules[place], observation, sources, reading.at
                )
            except ExpressionError as error:
                outcome = ExpressionError(str(error))  # without the traceback, which holds on to every frame
            if outcome is not None:
                found.setdefault(place, []).append((observation, outcome))
    return Matches(reading, [(index.rules[place], found[place]) for place in sorted(found)])


def advance(spec: Spec, matches: Matches, holds: Holds) -> None:
    """Start the timers of the keys that match, unless they run already, and end the others of this source."""
    reading = matches.reading
    own = [name for name in holds if name in spec.rules and spec.rules[name].source == reading.source]
    held = {name: holds.pop(name) for name in own}
    for rule, outcomes in matches.by_rule:
        if rule.hold and (keys := [key for _, key in outcomes if isinstance(key, str)]):
            holds[rule.name] = {key: held.get(rule.name, {}).get(key, reading.at) for key in keys}


def conclude(spec: Spec, found: Sequence[Matches], holds: Holds) -> Evaluation:
    """The half of `evaluate` that goes by the timers."""
    result = Evaluation()
    for matches in found:
        advance(spec, matches, holds)
        reading = matches.reading
        for rule, outcomes in matches.by_rule:
            for observation, key in outcomes:
                if isinstance(key, ExpressionError):
                    result.notes.append(f"{rule.name} did not match {title(observation)[:200]}: {key}")
                    result.errors[rule.name] = str(key)
                elif rule.hold and (lasted := reading.at - holds[rule.name][key]) < rule.hold:
                    progress = f"{format_duration(lasted)} of {format_duration(rule.hold)}"
                    result.notes.append(f"{rule.name} has held for {progress} for {key}")
                    result.holding.append(Proposal(rule.name, key, (), "", rule.source, observation))
                else:
                    why, origin = _why(rule, observation), (reading.sender, reading.seq, reading.at)
                    result.proposals.append(
                        Proposal(
                            rule.name, key, tuple(rule.action), why, rule.source, observation, {}, *origin
                        )
                    )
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


def model_is_asked(spec: Spec, readings: Sequence[Reading], sources: Sources, now: float) -> bool:
    firing = [each for reading in readings for each in reading.observations if each.status == "firing"]
    return any(wakes_model(spec, each, sources, now) for each in firing or [Observation()])


def wakes_model(spec: Spec, observation: Observation, sources: Sources, now: float) -> bool:
    llm = spec.document.decide.llm
    return llm is not None and (llm.when is None or is_true(llm.when, observation, sources, now))


def unmet_needs(spec: Spec, readings: Iterable[Reading]) -> str | None:
    """Why the model is not asked, if a source in its `needs` could not be read."""
    needs = llm.needs if (llm := spec.document.decide.llm) else ()
    down = [
        f"{each.source}: {each.error}" for each in readings if each.source in needs and each.error is not None
    ]
    return (
        f"the model is not asked while a source that it needs is down ({'; '.join(down)})" if down else None
    )


def sources_needed(spec: Spec, delivered: Iterable[str], wished: Iterable[str] = ()) -> list[str]:
    """The polled sources that a run of signals, or of wished actions, must read: an expression looks at them."""
    named = spec.sources_used(wished).union(*(spec.sources_read_for.get(source, ()) for source in delivered))
    if llm := spec.document.decide.llm:
        named |= compiled(llm.when or "true").sources | spec.sources_used(llm.may_propose) | set(llm.needs)
    return [name for name in spec.polled if name in named or "*" in named]


def is_true(condition: str, observation: Observation, sources: Sources, now: float) -> bool:
    """False too if it cannot be evaluated."""
    try:
        return compiled(condition).holds(scope(observation, sources, now))
    except ExpressionError:
        return False
