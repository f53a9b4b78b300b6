"""What a fresh reading says about a problem: before a change (the re-check) and after it (verification)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from standwatch.model import ActionState, Code, Observation, Proposal, Reading, Status, Step
from standwatch.policy import rules
from standwatch.spec.document import Rule, Verify
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.spec import Spec


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Literal["good", "bad", "no data"]
    detail: str


def series_has_gone(
    rule: Rule, proposal: Proposal, reading: Reading, sources: rules.Sources
) -> Status | None:
    """The re-check of a polled source: why the action is stale, or None if the rule still matches."""
    if reading.error is not None:
        return _stale(Code.NO_DATA, f"{reading.source} could not be read again: {reading.error}")
    for observation in reading.observations:
        try:
            if rules.match(rule, observation, sources) == proposal.key:
                return None
        except ExpressionError:
            continue
    if same := _with_key(rule, proposal.key, reading.observations, sources):
        seen = _seen(same[0], f"{rule.condition} no longer holds")
        return _stale(Code.PROBLEM_GONE, f"the problem has gone: {seen}")
    return _stale(Code.NO_DATA, f"the problem has gone, or {reading.source} has no data for {proposal.key}")


def goes_by_alerts(spec: Spec, proposal: Proposal) -> bool:
    """True if its problem is known from what an alert's sender pushes."""
    return proposal.observation.alert and not proposal.by_model and proposal.source not in spec.polled


def alert_has_gone(proposal: Proposal, firing: bool) -> Status | None:
    """The re-check of a pushed alert. A rule with `status: resolved` acts only while it stays resolved."""
    if firing == (proposal.observation.status == "firing"):
        return None
    return _stale(Code.PROBLEM_GONE, "the alert is firing again" if firing else "the alert has resolved")


def source_to_verify(spec: Spec, verify: Verify, proposal: Proposal) -> str | None:
    """The polled source that gives the evidence. None leaves an alert's own resolution, or nothing."""
    source = verify.source or proposal.source
    return source if source in spec.polled and (verify.condition or source == proposal.source) else None


def judge_alert(firing: bool) -> Finding:
    return Finding("bad", "the alert still fires") if firing else Finding("good", "the alert has resolved")


def judge(spec: Spec, step: Step, proposal: Proposal, reading: Reading, sources: rules.Sources) -> Finding:
    verify = spec.actions[step.action].block.verify or Verify()
    if reading.error is not None:
        return Finding("no data", f"{reading.source} could not be read: {reading.error}")
    rule = spec.rules.get(proposal.rule)
    observations: Sequence[Observation] = reading.observations
    keyed = rule is not None and _goes_by_key(spec, rule, proposal, reading, sources)
    if rule is not None and keyed:
        observations = _with_key(rule, proposal.key, observations, sources)
    if not observations:
        if spec.sources[reading.source].lists and (keyed or not verify.condition):
            return Finding("good", f"{reading.source} no longer lists {proposal.key}")
        return Finding("no data", f"{reading.source} has no data for {proposal.key}")
    unclear = None
    for observation in observations:
        try:
            if verify.condition:
                good = compiled(verify.condition).holds(rules.scope(observation, sources, proposal.params))
            else:
                good = rule is not None and rules.match(rule, observation, sources) is None
        except ExpressionError as error:
            unclear = Finding("no data", f"cannot evaluate {error}")
            continue
        if not good:
            missed = f"{verify.condition} does not hold" if verify.condition else "the rule still matches"
            return Finding("bad", _seen(observation, missed))
    met = f"{verify.condition} holds" if verify.condition else "the rule no longer matches"
    return unclear or Finding("good", _seen(observations[0], met))


def _stale(code: Code, reason: str) -> Status:
    return Status(ActionState.STALE, code, reason)


def _goes_by_key(
    spec: Spec, rule: Rule, proposal: Proposal, reading: Reading, sources: rules.Sources
) -> bool:
    """Another source's observations are told apart by the rule's key only if they carry it."""
    if reading.source == proposal.source:
        return True
    if rule.key is None or not (proposal.observation.alert or proposal.source in spec.polled):
        return False
    return any(_key(rule, each, sources) is not None for each in reading.observations)


def _with_key(
    rule: Rule, key: str, observations: Sequence[Observation], sources: rules.Sources
) -> list[Observation]:
    return [each for each in observations if _key(rule, each, sources) == key]


def _key(rule: Rule, observation: Observation, sources: rules.Sources) -> str | None:
    try:
        return rules.key_of(rule, observation, sources)
    except ExpressionError:
        return None


def _seen(observation: Observation, verdict: str) -> str:
    if observation.value is None:
        return verdict
    return f"{rules.title(observation)[:200] or 'the value'} is {observation.value:g}, so {verdict}"
