"""A simulation whose world is told to it. A source goes on giving its latest reading until it is told another."""

from collections.abc import Callable, Sequence
from functools import partial

from standwatch.model import ActionState as S
from standwatch.model import Observation, Plan, Proposal, Reading
from standwatch.policy import evidence, rules
from standwatch.policy.evidence import Finding, Progress
from standwatch.rehearsal import units
from standwatch.rehearsal.simulation import Ending, Simulation
from standwatch.rehearsal.units import Step, Unit
from standwatch.spec.document import Verify
from standwatch.spec.spec import Spec
from standwatch.store import signals

_TOLD = "as the test says"
BEFORE_THE_WRITE = (S.BLOCKED, S.STALE)
OF_THE_WRITE = (S.APPLIED, S.FAILED, S.UNKNOWN)
OF_VERIFICATION = (S.VERIFIED, S.INEFFECTIVE, S.ROLLED_BACK, S.UNVERIFIED)


class Scripted(Simulation):
    def __init__(self, spec: Spec, now: float) -> None:
        super().__init__(spec, now)
        self.units: list[Unit] = []
        self.notes: list[str] = []
        self.latest: dict[str, Reading] = {}
        self.plan_for: Callable[[Step], Plan | None] = lambda step: None
        self.outcome_for: Callable[[Step], S | None] = lambda step: None
        self._alerts: dict[str, Observation] = {}
        self._marks: dict[str, float] = {}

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
                known = self._alerts.get(each.identity, each)
                if each.alert and (
                    None in (each.started, known.started) or (each.started or 0) >= (known.started or 0)
                ):
                    self._alerts[each.identity] = each

    def cycle(self, readings: Sequence[Reading], wishes: Sequence[Proposal] = ()) -> list[Unit]:
        """One run, over readings that have been seen. Gives what it proposed."""
        sources = {**self._sources(), **rules.sources_of(readings)}
        evaluation = rules.evaluate(self.spec, readings, sources, self.holds)
        self.notes += evaluation.notes
        proposed = [units.draft(self.spec, each, sources) for each in (*evaluation.proposals, *wishes)]
        self.units += proposed
        for unit in proposed:
            for step in unit.steps:
                step.plan = self.plan_for(step)
            self.admit(unit)
        self.carry(*proposed)
        return proposed

    def conclude(self, unit: Unit, step: Step, state: S) -> None:
        """End a verification, or settle an unknown outcome."""
        self.move(unit, step, state, _TOLD)
        self.carry(unit)

    def asked(self, unit: Unit) -> None:
        def expire() -> None:
            if unit.head is not None and (unit.head.expires_at or 0) <= self.now:
                self.answer(unit, S.EXPIRED, "nobody approved it in time")

        self.later(self.now + self.spec.safety.expires, expire)

    def prepare(self, unit: Unit, step: Step) -> Ending | None:
        proposal, seen = unit.proposal, unit.proposal.observation
        first, polled = step.terms.first and not proposal.by_model, proposal.source in self.spec.polled
        if first and polled and step.approved:
            rule, reading = self.spec.rules[step.rule], self.latest[proposal.source or ""]
            if gone := evidence.problem_has_gone(
                rule, proposal, reading, {**unit.sources, **self._sources()}
            ):
                return S.STALE, gone
        if (outcome := self.outcome_for(step)) in BEFORE_THE_WRITE:
            return outcome, _TOLD
        before, step.plan = step.plan, self.plan_for(step) or step.plan
        if step.approved and before and step.plan and before.hash(step.target) != step.plan.hash(step.target):
            return S.STALE, "the target has moved since this was proposed"
        if first and seen.alert and not polled and (latest := self._status(seen)) != seen.status:
            return S.STALE, "the alert has resolved" if latest == "resolved" else "the alert is firing again"
        return None

    def land(self, unit: Unit, step: Step) -> None:
        outcome, verify = self.outcome_for(step), self.spec.actions[step.action].block.verify
        proposal = unit.proposal
        if outcome in (S.FAILED, S.UNKNOWN) or (verify and outcome in OF_VERIFICATION):
            self.move(unit, step, outcome, _TOLD)
            return
        if verify is None:
            self.move(unit, step, S.APPLIED)
            return
        source = evidence.source_to_verify(self.spec, verify, proposal)
        if source is None and (proposal.by_model or not proposal.observation.alert):
            self.move(unit, step, S.UNVERIFIED, "applied, but `verify` needs a source and a condition here")
            return
        self.move(unit, step, S.VERIFYING)
        self._look_later(unit, step, verify, Progress(self.now + verify.within))

    def move(self, unit: Unit, step: Step, state: S, reason: str | None = None) -> None:
        if state is S.FAILED:  # so that the sender's next try is no duplicate
            self._marks.pop(signals.mark_of(self.spec.name, unit.proposal.observation), None)
        super().move(unit, step, state, reason)

    def _look_later(self, unit: Unit, step: Step, verify: Verify, progress: Progress) -> None:
        polled = evidence.source_to_verify(self.spec, verify, unit.proposal)
        at = self.now + (verify.every if polled else min(verify.every, 1))
        at = min(at, progress.deadline) if self.now < progress.deadline else at
        self.later(at, partial(self._look, unit, step, verify, progress))

    def _look(self, unit: Unit, step: Step, verify: Verify, progress: Progress) -> None:
        if step.state is not S.VERIFYING:
            return
        source = evidence.source_to_verify(self.spec, verify, unit.proposal)
        finding: Finding
        if source is None:
            finding = evidence.judge_alert(self._status(unit.proposal.observation) == "resolved")
        else:
            reading = self.latest.get(source) or Reading(source, self.now, error="the test gives no reading")
            finding = evidence.judge(self.spec, verify, unit.proposal, reading, self._sources())
        state, reason, progress = evidence.conclude(verify, progress, finding, self.now)
        if state is S.VERIFYING:
            self._look_later(unit, step, verify, progress)
            return
        if state is S.INEFFECTIVE and verify.rollback and not (step.changes and self.ledger.halt()):
            state = S.ROLLED_BACK
        self.move(unit, step, state, reason)
        self.carry(unit)

    def _sources(self) -> rules.Sources:
        return rules.sources_of(self.latest.values())

    def _status(self, alert: Observation) -> str:
        return self._alerts.get(alert.identity, alert).status
