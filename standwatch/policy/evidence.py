"""What a fresh reading says about a problem: before a change (the re-check) and after it (verification)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from standwatch.model import ActionState, Code, Json, Observation, Proposal, Reading, Status, Step
from standwatch.plugin import Action, Permanent
from standwatch.policy import problems, rules
from standwatch.policy.reading_index import Places, ReadingIndex
from standwatch.policy.runbook.scope import scope_of
from standwatch.spec.document import Rule, Verify
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.spec import Spec

WATCH_EVERY, WATCH_FOR = 30, 3600
"""Seconds: how often, and for how long, Alertmanager is asked whether an alert that it stopped listing is back."""
_REFILL = 180
"""Seconds until a restarted Alertmanager has heard of every alert. Prometheus repeats each about once a minute."""


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Literal["good", "bad", "no data", "reverted"]
    detail: str


def series_has_gone(
    rule: Rule, proposal: Proposal, index: ReadingIndex, sources: rules.Sources
) -> Status | None:
    """The re-check of a polled source: why the action is stale, or None if the rule still matches."""
    reading = index.reading
    if reading.error is not None:
        return _stale(Code.NO_DATA, f"{reading.source} could not be read again: {reading.error}")
    same = index.at(index.by_key(rule, sources).get(proposal.key, ()))
    if any(_matches(rule, each, sources, reading.at) for each in same):
        return None
    if same:
        seen = _seen(same[0], f"{rule.condition} no longer holds")
        return _stale(Code.PROBLEM_GONE, f"the problem has gone: {seen}")
    return _stale(Code.NO_DATA, f"the problem has gone, or {reading.source} has no data for {proposal.key}")


def goes_by_signals(spec: Spec, proposal: Proposal) -> bool:
    """True if the end of its problem would be pushed to us."""
    seen = proposal.observation
    pushed = proposal.alert is not None if proposal.by_model else proposal.source not in spec.polled
    return pushed and not seen.no_data and problems.subject(seen) is not None


def alert_has_gone(proposal: Proposal, finding: Finding) -> Status | None:
    """The re-check of a pushed problem. A rule with `status: resolved` acts only while it stays resolved."""
    if finding.verdict == "no data":
        return _stale(Code.NO_DATA, finding.detail)
    if proposal.observation.status == "resolved":
        return _stale(Code.PROBLEM_GONE, "the alert is firing again") if finding.verdict == "bad" else None
    return _stale(Code.PROBLEM_GONE, finding.detail) if finding.verdict == "good" else None


def plan_was_for_another(
    spec: Spec, proposal: Proposal, step: Step, firing: Sequence[Observation], sources: rules.Sources
) -> Status | None:
    """Its own alert has resolved, and `firing` have its key. It goes ahead only if it would do the same for one."""
    action = spec.actions[step.action]

    def arguments(seen: Observation) -> Json:
        try:
            config, target = action.configure(
                scope_of(spec, replace(proposal, observation=seen), step, sources)
            )
        except (ExpressionError, Permanent):
            return None
        return action.plugin.meaning(config) if issubclass(action.plugin, Action) else config, target

    if not firing or arguments(proposal.observation) in map(arguments, firing):
        return None
    own, other = (rules.title(each)[:200] for each in (proposal.observation, firing[0]))
    return _stale(Code.TARGET_MOVED, f"it was planned for {own}, which has resolved. {other} still fires")


def source_to_verify(spec: Spec, verify: Verify, proposal: Proposal) -> str | None:
    """The polled source that gives the evidence. None leaves an alert's own resolution, or nothing."""
    source = verify.source or proposal.source
    return source if source in spec.polled and (verify.condition or source == proposal.source) else None


def judge_alert(problem_status: str) -> Finding:
    """By what has been pushed to us."""
    if problem_status == "no_data":
        return Finding("no data", "the alert's sender no longer has data for it")
    if problem_status == "closed":
        return Finding("good", "the alert has resolved")
    return Finding("bad", "the alert still fires")


def judge_listed(
    rule: Rule | None, proposal: Proposal, index: ReadingIndex, members: Collection[str]
) -> Finding | None:
    """By Alertmanager's own list, which has silenced and inhibited alerts too. `members` are identities.

    None if the list has no alert of this problem. Then `judge_unlisted` tells.
    """
    known = {*index.with_identity(members), *index.with_labels(proposal.observation.own_labels)}
    for place in sorted(known.union(index.by_key(rule, {}).get(proposal.key, ()) if rule else ())):
        each = index.reading.observations[place]
        if place in known or (rule and _matches(rule, each, {}, proposal.created)):
            muted = ", though it is silenced or inhibited" if each.data["state"] == "suppressed" else ""
            return Finding("bad", f"the alert still fires{muted}")
    return None


def judge_unlisted(proposal: Proposal, reading: Reading) -> Finding:
    if proposal.problem_status == "closed":
        return judge_alert("closed")
    if reading.error is not None:
        return Finding("no data", f"Alertmanager could not be asked: {reading.error}")
    return _if_absent(proposal, reading, "Alertmanager", "the alert")


class Verifier:
    """Judges steps by polled sources, for one read of each. Steps that ask the same of it share the evaluation."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._known: dict[tuple[str, str, str | None, str, Places], dict[str, Finding]] = {}

    def judge(self, step: Step, proposal: Proposal, index: ReadingIndex, sources: rules.Sources) -> Finding:
        spec, reading = self._spec, index.reading
        if reading.error is not None:
            return Finding("no data", f"{reading.source} could not be read: {reading.error}")
        rule = spec.rules.get(proposal.rule)
        picked, by = _pick(spec, rule, proposal, index, sources)
        if not picked:
            if spec.sources[reading.source].lists and by == "key":
                return _if_absent(proposal, reading, reading.source, proposal.key)
            return Finding("no data", f"{reading.source} has no data for {proposal.key}")
        condition = (spec.actions[step.action].block.verify or Verify()).condition
        used = compiled(condition or (rule.condition if rule else "true")).variables
        own = {
            name: each for name, each in _own(proposal, step, condition, reading.at).items() if name in used
        }
        question = (reading.source, proposal.rule, condition, repr(own), picked)
        if (verdicts := self._known.get(question)) is None:
            findings = [_judge_one(rule, condition, own, each, sources) for each in index.at(picked)]
            verdicts = self._known[question] = {each.verdict: each for each in reversed(findings)}
        if by == "labels" and {"good", "bad"} <= verdicts.keys():
            return Finding(
                "no data", f"the series of {reading.source} disagree, and none is clearly {proposal.key}'s"
            )
        return verdicts.get("bad") or verdicts.get("no data") or verdicts["good"]


def contradicted(spec: Spec, earlier: Proposal, later: Proposal) -> frozenset[str]:
    """The id of the last verified step of `earlier`, if its source is `later`'s and shows that it did not help."""
    step = next((each for each in reversed(earlier.steps) if each.state is ActionState.VERIFIED), None)
    if step is None or (verify := _verify_before(spec, step, later)) is None:
        return frozenset()
    if (step.verification and step.verification["source"]) != later.source:
        return frozenset()
    rule = spec.rules.get(later.rule)
    finding = _judge_one(
        rule, verify.condition, _own(earlier, step, verify.condition, later.seen_at), later.observation, {}
    )
    return frozenset([step.id] if finding.verdict == "bad" else [])


def has_recurred(
    spec: Spec, earlier: Proposal, step: Step, later: Proposal, by_its_source: Collection[str]
) -> bool:
    """Whether what `later` saw contradicts the verdict on a verified step of an earlier proposal.

    It evaluates nothing: `by_its_source` is what `contradicted` gave.
    """
    seen, source = later.observation, step.verification and step.verification["source"]
    if _verify_before(spec, step, later) is None:
        return False
    if source is None:
        return earlier.problem_status == "open"
    if source == later.source:
        return step.id in by_its_source
    return seen.alert and (seen.started or 0) > step.updated


def _verify_before(spec: Spec, step: Step, later: Proposal) -> Verify | None:
    """The step's `verify`, if `later` comes from a rule that saw the problem after the verdict."""
    if later.seen_at < step.updated or later.observation.status != "firing" or later.by_model:
        return None
    return spec.actions[step.action].block.verify if step.action in spec.actions else None


def _own(proposal: Proposal, step: Step, condition: str | None, read_at: float) -> dict[str, Json]:
    """What a step's verification sees besides the observation.

    The rule's own condition keeps the proposal's `now`, so that time alone verifies nothing.
    """
    now = read_at if condition else proposal.created
    if step.place is None:
        return {"now": now, "params": proposal.params}
    return {"now": now, "params": step.place.params, "item": step.place.item}


def _judge_one(
    rule: Rule | None,
    condition: str | None,
    own: dict[str, Json],
    observation: Observation,
    sources: rules.Sources,
) -> Finding:
    now = own.get("now", 0)
    try:
        if condition:
            good = compiled(condition).holds(rules.scope(observation, sources, now) | own)
        else:
            good = rule is not None and rules.match(rule, observation, sources, now) is None
    except ExpressionError as error:
        return Finding("no data", f"cannot evaluate {error}")
    if good:
        return Finding(
            "good", _seen(observation, f"{condition} holds" if condition else "the rule no longer matches")
        )
    return Finding(
        "bad", _seen(observation, f"{condition} does not hold" if condition else "the rule still matches")
    )


def _pick(
    spec: Spec, rule: Rule | None, proposal: Proposal, index: ReadingIndex, sources: rules.Sources
) -> tuple[Places, Literal["key", "labels", "all"]]:
    """The observations that are about this problem, and what told them apart."""
    own_source, count = index.reading.source == proposal.source, len(index.reading.observations)
    tracked = proposal.observation.alert or proposal.source in spec.polled
    if rule is not None and (own_source or rule.key is not None):
        by_key = index.by_key(rule, sources)
        if proposal.key in by_key or (tracked and by_key) or own_source:
            return by_key.get(proposal.key, ()), "key"
    if (agreeing := index.agreeing_with(proposal.observation.labels)) is not None:
        return agreeing, "labels"
    # A plain signal or a model may mean the whole source. An alert is about one thing.
    return tuple(range(count)) if count == 1 or not tracked else (), "all"


def may_be_refilling(reading: Reading, since: float) -> bool:
    """Its service has restarted since that time, and so recently that an absence proves nothing."""
    return reading.restarted is not None and max(since, reading.at - _REFILL) < reading.restarted


def _if_absent(proposal: Proposal, reading: Reading, service: str, what: str) -> Finding:
    if may_be_refilling(reading, max(proposal.created, proposal.observation.started or 0)):
        return Finding("no data", f"{service} has just restarted, and may not have heard of {what} again")
    return Finding("good", f"{service} no longer lists {what}")


def _stale(code: Code, reason: str) -> Status:
    return Status(ActionState.STALE, code, reason)


def _matches(rule: Rule, observation: Observation, sources: rules.Sources, now: float) -> bool:
    try:
        return rules.match(rule, observation, sources, now) is not None
    except ExpressionError:
        return False


def _seen(observation: Observation, verdict: str) -> str:
    if observation.value is None:
        return verdict
    return f"{rules.title(observation)[:200] or 'the value'} is {observation.value:g}, so {verdict}"
