"""What a fresh reading says about a problem: before a change (the re-check) and after it (verification)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from standwatch.model import ActionState, Code, Json, Observation, Proposal, Reading, Status, Step
from standwatch.plugin import Permanent
from standwatch.policy import problems, rules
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
    verdict: Literal["good", "bad", "no data"]
    detail: str


def series_has_gone(
    rule: Rule, proposal: Proposal, reading: Reading, sources: rules.Sources
) -> Status | None:
    """The re-check of a polled source: why the action is stale, or None if the rule still matches."""
    if reading.error is not None:
        return _stale(Code.NO_DATA, f"{reading.source} could not be read again: {reading.error}")
    if any(_matches(rule, each, sources) == proposal.key for each in reading.observations):
        return None
    if same := _with_key(rule, proposal.key, reading.observations, sources):
        seen = _seen(same[0], f"{rule.condition} no longer holds")
        return _stale(Code.PROBLEM_GONE, f"the problem has gone: {seen}")
    return _stale(Code.NO_DATA, f"the problem has gone, or {reading.source} has no data for {proposal.key}")


def goes_by_signals(spec: Spec, proposal: Proposal) -> bool:
    """True if the end of its problem would be pushed to us."""
    seen, pushed = proposal.observation, not proposal.by_model and proposal.source not in spec.polled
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

    def arguments(seen: Observation) -> Json:
        try:
            return spec.actions[step.action].configure(
                scope_of(spec, replace(proposal, observation=seen), step, sources)
            )
        except (ExpressionError, Permanent):
            return None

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


def judge_listed(rule: Rule, proposal: Proposal, reading: Reading, members: Collection[str]) -> Finding:
    """By Alertmanager's own list, which has silenced and inhibited alerts too. `members` are identities."""
    for each in reading.observations:
        known = each.identity in members or each.labels == proposal.observation.labels
        if known or _matches(rule, each, {}) == proposal.key:
            muted = ", though it is silenced or inhibited" if each.data["state"] == "suppressed" else ""
            return Finding("bad", f"the alert still fires{muted}")
    if proposal.problem_status == "closed":
        return judge_alert("closed")
    if reading.error is not None:
        return Finding("no data", f"Alertmanager could not be asked: {reading.error}")
    return _if_absent(proposal, reading, "Alertmanager", "the alert")


def judge(spec: Spec, step: Step, proposal: Proposal, reading: Reading, sources: rules.Sources) -> Finding:
    """By a polled source."""
    if reading.error is not None:
        return Finding("no data", f"{reading.source} could not be read: {reading.error}")
    rule, condition = (
        spec.rules.get(proposal.rule),
        (spec.actions[step.action].block.verify or Verify()).condition,
    )
    picked, by = _pick(spec, rule, proposal, reading, sources)
    if not picked:
        if spec.sources[reading.source].lists and by == "key":
            return _if_absent(proposal, reading, reading.source, proposal.key)
        return Finding("no data", f"{reading.source} has no data for {proposal.key}")
    findings = [_judge_one(rule, condition, _own(proposal, step), each, sources) for each in picked]
    verdicts = {each.verdict: each for each in reversed(findings)}
    if by == "labels" and {"good", "bad"} <= verdicts.keys():
        return Finding(
            "no data", f"the series of {reading.source} disagree, and none is clearly {proposal.key}'s"
        )
    return verdicts.get("bad") or verdicts.get("no data") or verdicts["good"]


def has_recurred(spec: Spec, earlier: Proposal, step: Step, later: Proposal) -> bool:
    """Whether what `later` saw contradicts the verdict on a verified step of an earlier proposal."""
    seen, source = later.observation, step.verification and step.verification["source"]
    verify = spec.actions[step.action].block.verify if step.action in spec.actions else None
    if later.seen_at < step.updated or seen.status != "firing" or later.by_model or verify is None:
        return False
    if source is None:
        return earlier.problem_status == "open"
    if source == later.source:
        return (
            _judge_one(spec.rules.get(later.rule), verify.condition, _own(earlier, step), seen, {}).verdict
            == "bad"
        )
    return seen.alert and (seen.started or 0) > step.updated


def _own(proposal: Proposal, step: Step) -> dict[str, Json]:
    """What a step's `verify.condition` sees besides the observation."""
    if step.place is None:
        return {"params": proposal.params}
    return {"params": step.place.params, "item": step.place.item}


def _judge_one(
    rule: Rule | None,
    condition: str | None,
    own: dict[str, Json],
    observation: Observation,
    sources: rules.Sources,
) -> Finding:
    try:
        if condition:
            good = compiled(condition).holds(rules.scope(observation, sources) | own)
        else:
            good = rule is not None and rules.match(rule, observation, sources) is None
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
    spec: Spec, rule: Rule | None, proposal: Proposal, reading: Reading, sources: rules.Sources
) -> tuple[Sequence[Observation], Literal["key", "labels", "all"]]:
    """The observations that are about this problem, and what told them apart."""
    found, own = reading.observations, proposal.observation.labels
    tracked = proposal.observation.alert or proposal.source in spec.polled
    if rule is not None and (reading.source == proposal.source or rule.key is not None):
        same = _with_key(rule, proposal.key, found, sources)
        carried = tracked and any(_key(rule, each, sources) is not None for each in found)
        if same or carried or reading.source == proposal.source:
            return same, "key"
    comparable = [each for each in found if own.keys() & each.labels.keys()]
    if comparable:
        return [
            each for each in comparable if all(own.get(k, v) == v for k, v in each.labels.items())
        ], "labels"
    # A plain signal or a model may mean the whole source. An alert is about one thing.
    return found if len(found) == 1 or not tracked else (), "all"


def _if_absent(proposal: Proposal, reading: Reading, service: str, what: str) -> Finding:
    since = max(proposal.created, proposal.observation.started or 0)
    if reading.restarted is not None and max(since, reading.at - _REFILL) < reading.restarted:
        return Finding("no data", f"{service} has just restarted, and may not have heard of {what} again")
    return Finding("good", f"{service} no longer lists {what}")


def _stale(code: Code, reason: str) -> Status:
    return Status(ActionState.STALE, code, reason)


def _matches(rule: Rule, observation: Observation, sources: rules.Sources) -> str | None:
    try:
        return rules.match(rule, observation, sources)
    except ExpressionError:
        return None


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
