"""The world of a spec test. A source goes on giving its latest reading until the test gives it another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from standwatch.model import ActionState as S
from standwatch.model import Code, Observation, Plan, Proposal, Reading, Status, Step
from standwatch.policy import evidence, problems, rules
from standwatch.policy.machine import events
from standwatch.policy.machine.transition import Effects
from standwatch.rehearsal.world import World, draft
from standwatch.spec.spec import Spec
from standwatch.store import signals

_OF_VERIFICATION = (S.VERIFIED, S.INEFFECTIVE, S.ROLLED_BACK, S.UNVERIFIED)
_ENDS = {S.VERIFYING: _OF_VERIFICATION, S.UNKNOWN: (S.APPLIED, S.FAILED)}
_CODES = {
    S.BLOCKED: Code.LIMIT,
    S.STALE: Code.TARGET_MOVED,
    S.FAILED: Code.TARGET_ERROR,
    S.UNKNOWN: Code.NO_ANSWER,
    S.UNVERIFIED: Code.NO_DATA,
    S.INEFFECTIVE: Code.PROBLEM_REMAINS,
    S.ROLLED_BACK: Code.PROBLEM_REMAINS,
}


class Scripted(World):
    def __init__(self, spec: Spec, now: float) -> None:
        super().__init__(spec, now)
        self.seen_by: dict[str, rules.Sources] = {}
        """For each proposal that the test made: the sources that its run saw."""
        self.notes: list[str] = []
        self.latest: dict[str, Reading] = {}
        self.plan_for: Callable[[Proposal, Step], Plan | None] = lambda proposal, step: None
        self.outcome_for: Callable[[Proposal, Step], S | None] = lambda proposal, step: None
        self._alerts: dict[str, problems.Alert] = {}
        self._members: dict[tuple[str, str], dict[str, float]] = {}
        self._marks: dict[str, float] = {}

    def steps(self) -> list[tuple[Proposal, Step]]:
        return [(self.proposals[each], step) for each in self.seen_by for step in self.proposals[each].steps]

    def without_duplicates(self, observations: Sequence[Observation]) -> tuple[Observation, ...]:
        fresh = []
        for each in observations:
            mark = signals.mark_of(self.spec.name, each)
            if self._marks.get(mark, self.now) > self.now:
                self.notes.append(f"{rules.title(each)} is a duplicate")
            else:
                self._marks[mark] = self.now + self.spec.document.signals.dedup_window
                fresh.append(each)
        return tuple(fresh)

    def see(self, readings: Sequence[Reading]) -> None:
        for reading in readings:
            if reading.source in self.spec.polled:
                self.latest[reading.source] = reading
                continue
            for each in reading.observations:
                if each.alert and (alert := problems.after(self._alerts.get(each.identity), each)):
                    self._alerts[each.identity] = alert
                    for members in self._members.values() if alert.status != "firing" else ():
                        members.pop(each.identity, None)
                    for problem in problems.joined_by(self.spec, reading.source, each):
                        self._join(problem, each.identity)

    def cycle(self, readings: Sequence[Reading], wishes: Sequence[Proposal] = ()) -> list[str]:
        """One run, over readings that have been seen. Gives the ids of what it proposed."""
        sources = {**self._sources(), **rules.sources_of(readings)}
        evaluation = rules.evaluate(self.spec, readings, sources, self.holds)
        self.notes += evaluation.notes
        drafts = [draft(self.spec, each, sources) for each in (*evaluation.proposals, *wishes)]
        for each in drafts:
            if evidence.goes_by_alerts(self.spec, each) and self._fires(each.observation):
                self._join((each.rule, each.key), each.observation.identity)
            self.seen_by[each.id] = sources
            self.add(self._with_plans(each))
        self.carry(*(each.id for each in drafts))
        return [each.id for each in drafts]

    def conclude(self) -> list[str]:
        """End the verifications, and settle the unknown outcomes, whose end the test gives."""
        ended = []
        for proposal, step in self.steps():
            if step.state in _ENDS and (state := self.outcome_for(proposal, step)) in _ENDS[step.state]:
                self.send(proposal.id, events.Concluded(step.id, _told(state)))
                self.carry(proposal.id)
                ended.append(proposal.id)
        return ended

    def start(self, proposal: Proposal, step: Step) -> None:
        proposal = self.proposals[proposal.id] = self._with_plans(proposal)
        plans: dict[str, Plan | Status | None] = {
            s.id: self.plan_for(proposal, s) or s.plan for s in proposal.steps
        }
        if (outcome := self.outcome_for(proposal, step)) in (S.BLOCKED, S.STALE):
            self.send(proposal.id, events.Concluded(step.id, self._gone(proposal, step) or _told(outcome)))
            return
        sources, gone = self.seen_by[proposal.id], self._gone(proposal, step)
        self.send(proposal.id, events.Planned(step.id, self.spec, self.spec, plans, sources, gone))

    def land(self, proposal: Proposal, step: Step) -> None:
        outcome, verify = self.outcome_for(proposal, step), self.spec.actions[step.action].block.verify
        if step.state is S.ROLLING_BACK:
            self.send(proposal.id, events.RollbackCalled(step.id, Status(S.APPLIED)))
        elif outcome in (S.FAILED, S.UNKNOWN) or (verify and outcome in _OF_VERIFICATION):
            self.send(proposal.id, events.Concluded(step.id, _told(outcome)))
        else:
            self._check_later(
                self.send(proposal.id, events.Called(step.id, self.spec, Status(S.APPLIED))), step.id
            )

    def perform(self, proposal: Proposal, effects: Effects) -> None:
        if effects.take_signal_again:
            self._marks.pop(signals.mark_of(self.spec.name, proposal.observation), None)
        if proposal.waiting and proposal.expires_at is not None:
            self.later(proposal.expires_at, partial(self.send, proposal.id, events.Expired()))

    def _with_plans(self, proposal: Proposal) -> Proposal:
        """The first plan that the test gives for a step counts as the one that was shown."""

        def planned(step: Step) -> Step:
            plan = step.plan or self.plan_for(proposal, step)
            return replace(step, plan=plan, plan_hash=plan.hash(step.target) if plan else None)

        return replace(proposal, steps=tuple(map(planned, proposal.steps)))

    def _gone(self, proposal: Proposal, step: Step) -> Status | None:
        if step.id != proposal.steps[0].id:
            return None
        if evidence.goes_by_alerts(self.spec, proposal):
            return evidence.alert_has_gone(proposal, self._is_firing(proposal))
        if proposal.source in self.spec.polled and step.approved:
            sources = {**self.seen_by[proposal.id], **self._sources()}
            return evidence.series_has_gone(
                self.spec.rules[proposal.rule], proposal, self.latest[proposal.source], sources
            )
        return None

    def _check_later(self, proposal: Proposal, step_id: str) -> None:
        if (at := proposal.step(step_id).check_at) is not None:
            self.later(at, lambda: self._check(self.proposals[proposal.id], step_id))

    def _check(self, proposal: Proposal, step_id: str) -> None:
        step = proposal.step(step_id)
        if source := step.verification["source"]:
            reading = self.latest.get(source) or Reading(source, self.now, error="the test gives no reading")
            finding = evidence.judge(self.spec, step, proposal, reading, self._sources())
        else:
            finding = evidence.judge_alert(self._is_firing(proposal))
        self._check_later(
            self.send(proposal.id, events.Checked(step_id, self.spec, finding, has_undo=True)), step_id
        )
        self.carry(proposal.id)

    def _join(self, problem: tuple[str, str], identity: str) -> None:
        members = self._members.get(problem, {}).items()
        recent = {member: heard for member, heard in members if heard >= self.now - problems.FORGOTTEN_AFTER}
        self._members[problem] = recent | {identity: self.now}

    def _is_firing(self, proposal: Proposal) -> bool:
        if proposal.observation.status == "resolved":
            return self._fires(proposal.observation)
        return bool(self._members.get((proposal.rule, proposal.key)))

    def _fires(self, alert: Observation) -> bool:
        return self._alerts.get(alert.identity, alert).status == "firing"

    def _sources(self) -> rules.Sources:
        return rules.sources_of(self.latest.values())


def _told(state: S) -> Status:
    return Status(state, _CODES.get(state), "as the test says")
