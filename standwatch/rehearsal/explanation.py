"""Why a spec acts, or does not: each rule, with what it saw and what each guard said."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from standwatch.fields import format_duration
from standwatch.model import Json, Observation, Proposal, Reading
from standwatch.policy import rules
from standwatch.rehearsal import conditions
from standwatch.spec.document import Rule
from standwatch.spec.expressions import ExpressionError
from standwatch.spec.spec import Spec

SHOWN = 50  # observations for each rule
Verdict = Literal["matched", "holding", "error", "not_matched", "duplicate", "no_data"]
_RANK: tuple[Verdict, ...] = ("matched", "holding", "error", "duplicate", "not_matched")


@dataclass(frozen=True)
class GuardVerdict:
    name: str
    passed: bool
    reason: str | None


@dataclass(frozen=True)
class ActionVerdict:
    id: str | None
    name: str
    target: str
    target_name: str
    """For a person: never a fingerprint."""
    state: str
    reason: str | None
    guards: list[GuardVerdict]


@dataclass(frozen=True)
class ObservationVerdict:
    title: str
    verdict: Verdict
    reason: str
    key: str | None = None
    values: dict[str, Json] = field(default_factory=dict)
    actions: list[ActionVerdict] = field(default_factory=list)


@dataclass(frozen=True)
class RuleVerdict:
    name: str
    source: str
    condition: str
    verdict: Verdict
    reason: str
    omitted: int = 0
    observations: list[ObservationVerdict] = field(default_factory=list)


@dataclass(frozen=True)
class ReadingSummary:
    source: str
    observations: int
    error: str | None
    duplicates: int


@dataclass(frozen=True)
class Explanation:
    agent: str
    run_id: str | None
    at: float
    summary: str
    notes: list[str]
    readings: list[ReadingSummary]
    rules: list[RuleVerdict]


@dataclass
class Case:
    """What there is to explain."""

    spec: Spec
    at: float
    readings: Sequence[Reading]
    actions_for: Callable[[Proposal], list[ActionVerdict]]
    context: Sequence[Reading] = ()
    holds: rules.Holds = field(default_factory=dict)
    """As they stood before."""
    duplicates: Collection[int] = ()
    """The `id()` of each observation that is one."""
    run_id: str | None = None
    notes: list[str] = field(default_factory=list)


def explain(case: Case) -> Explanation:
    spec, sources = case.spec, rules.sources_of([*case.readings, *case.context])
    verdicts = [_rule(case, rule, sources) for rule in spec.rules.values()]
    unread = dict.fromkeys(
        r.source for r in case.readings if r.observations and r.source not in spec.rules_by_source
    )
    notes = [*case.notes, *(f"No rule reads {source}." for source in unread)]
    if (llm := spec.document.decide.llm) is not None:
        asked = rules.model_is_asked(spec, case.readings, sources, case.at)
        when = (
            "The model is asked once about each incident."
            if spec.document.incidents
            else "The model is asked too."
        )
        unasked = "The model is not asked" + " unless earlier messages wait" * spec.has_inbox
        if down := rules.unmet_needs(spec, [*case.readings, *case.context]):
            notes.append(f"{down[0].upper()}{down[1:]}.")
        else:
            notes.append(when if asked else f"{unasked}: {llm.when} does not hold.")
    summaries = [
        ReadingSummary(
            each.source,
            len(each.observations),
            each.error,
            sum(id(o) in case.duplicates for o in each.observations),
        )
        for each in (*case.readings, *case.context)
        if each.observations or each.source in spec.sources
    ]
    return Explanation(
        spec.name, case.run_id, case.at, _summary(verdicts, summaries), notes, summaries, verdicts
    )


def _rule(case: Case, rule: Rule, sources: rules.Sources) -> RuleVerdict:
    own = [each for each in case.readings if each.source == rule.source]
    found = [
        (seen, _judge(case, rule, reading, seen, sources)) for reading in own for seen in reading.observations
    ]
    told = (rule.name, rule.source, rule.condition.strip())
    if not found:
        if error := next((each.error for each in own if each.error), None):
            return RuleVerdict(*told, "no_data", f"{rule.source} could not be read: {error}")
        if rule.source not in case.spec.polled:
            return RuleVerdict(*told, "no_data", f"nothing came from {rule.source}")
        if own:
            return RuleVerdict(*told, "no_data", f"{rule.source} was read, and had no data")
        return RuleVerdict(*told, "no_data", f"only a whole cycle tries the rules of {rule.source}")
    found.sort(key=lambda pair: _RANK.index(pair[1].verdict))
    shown = [_in_full(case, rule, seen, verdict, sources) for seen, verdict in found[:SHOWN]]
    best = shown[0]
    alike = sum(verdict.verdict == best.verdict for _, verdict in found) - 1
    reason = f"{best.title}: {best.reason}" + (f" (and {alike} more like it)" if alike else "")
    overall = "not_matched" if best.verdict == "duplicate" else best.verdict
    return RuleVerdict(*told, overall, reason, len(found) - len(shown), shown)


def _judge(
    case: Case, rule: Rule, reading: Reading, seen: Observation, sources: rules.Sources
) -> ObservationVerdict:
    title, condition = rules.title(seen)[:300] or "an observation", rule.condition.strip()
    try:
        key = rules.match(rule, seen, sources, reading.at)
    except ExpressionError as error:
        return ObservationVerdict(title, "error", f"cannot evaluate {error}")
    if seen.no_data and seen.status != rule.status:
        return ObservationVerdict(title, "not_matched", "its sender had no data")
    if seen.status != rule.status:
        return ObservationVerdict(
            title, "not_matched", f"it is {seen.status}, and the rule sees what is {rule.status}"
        )
    if key is None:
        return ObservationVerdict(title, "not_matched", "")
    if id(seen) in case.duplicates:
        window = format_duration(case.spec.document.signals.dedup_window)
        return ObservationVerdict(
            title, "duplicate", f"a duplicate: the same signal came within {window}", key
        )
    if not rule.hold:
        return ObservationVerdict(title, "matched", f"{condition} holds", key)
    lasted = reading.at - case.holds.get(rule.name, {}).get(key, reading.at)
    if lasted < rule.hold:
        progress = f"{format_duration(lasted)} of the {format_duration(rule.hold)}"
        return ObservationVerdict(
            title, "holding", f"{condition} has held for {progress} that `for` asks", key
        )
    return ObservationVerdict(title, "matched", f"{condition} has held for {format_duration(rule.hold)}", key)


def _in_full(
    case: Case, rule: Rule, seen: Observation, verdict: ObservationVerdict, sources: rules.Sources
) -> ObservationVerdict:
    scope = rules.scope(seen, sources, case.at)
    verdict = replace(verdict, values=conditions.values(f"{rule.condition}\n{rule.key or ''}", scope))
    if verdict.verdict == "matched":
        proposal = Proposal(
            rule.name, verdict.key or "", tuple(rule.action), verdict.reason, rule.source, seen
        )
        return replace(verdict, actions=case.actions_for(proposal))
    if verdict.reason:
        return verdict
    outside = rule.only if rule.only and not rules.is_true(rule.only, seen, {}, case.at) else None
    part = conditions.false_part(outside or rule.condition, scope)
    values = conditions.values(part, scope).items()
    since = ", ".join(f"{path} is {json.dumps(value, ensure_ascii=False)[:80]}" for path, value in values)
    return replace(verdict, reason=f"{part} is false" + (f", since {since}" if since else ""))


def _summary(verdicts: Sequence[RuleVerdict], readings: Sequence[ReadingSummary]) -> str:
    told = []
    for rule in (each for each in verdicts if each.verdict == "matched"):
        actions = [action for seen in rule.observations for action in seen.actions]
        states = Counter((action.name, action.state.replace("_", " ")) for action in actions)
        parts = [
            f"{name} is {state}" + (f" for {n} targets" if n > 1 else "")
            for (name, state), n in states.items()
        ]
        reason = f" ({actions[0].reason})" if len(actions) == 1 and actions[0].reason else ""
        told.append(f"The rule {rule.name} matched" + (f": {', '.join(parts)}{reason}." if parts else "."))
    if told:
        return " ".join(told)
    near = [
        f"Rule {rule.name}, {rule.reason}."
        for rule in verdicts
        if rule.observations and rule.observations[0].verdict != "not_matched"
    ]
    failed = [f"{each.source} could not be read: {each.error}." for each in readings if each.error]
    tried = [rule for rule in verdicts if rule.observations]
    if not near and len(tried) == 1:
        near = [f"Rule {tried[0].name}, {tried[0].reason}."]
    if not near and not failed:
        return "No rule matched." if tried else "No rule had an observation to look at."
    return " ".join(["No rule proposed anything.", *near[:3], *failed[:3]])
