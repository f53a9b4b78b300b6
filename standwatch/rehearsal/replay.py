"""Runs past readings through a spec, beside the audit trail of what was really done.

A proposal that was also made in reality follows its real twin: it is approved, fails or is verified when that
was. The guards are still asked, by the new spec, at each point where the engine asked them. Where the answer
differs the twin is let go, and the action goes on like an added one.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

from standwatch.engine.terms import Terms
from standwatch.model import ActionState as S
from standwatch.model import Plan, Proposal, Reading
from standwatch.policy import rules, states
from standwatch.policy.guards import Halt
from standwatch.rehearsal import comparison, units
from standwatch.rehearsal.report import Report
from standwatch.rehearsal.simulation import Simulation
from standwatch.rehearsal.units import Step, Unit
from standwatch.spec.spec import Spec
from standwatch.store.history import Cycle, Row

_STATES = {state.value: state for state in S}
_GATES = (S.AWAITING_APPROVAL, S.APPLYING, S.SIMULATED)
_WAKES = {S.UNKNOWN: "outcome unknown", S.ROLLED_BACK: "rolled back"}


@dataclass(slots=True)
class _Run:
    cycle: Cycle
    proposals: Sequence[Proposal]
    sources: rules.Sources
    told: set[str] = field(default_factory=set)
    """Like messages about one run go out as one."""


class Replay(Simulation):
    def __init__(self, spec: Spec, report: Report, audit: Iterator[Row] | None = None) -> None:
        super().__init__(spec, 0)
        self.report = report
        self._audit = audit or iter(())
        self._next = next(self._audit, None)
        self._latest: dict[str, Reading] = {}
        self._needs = {
            rule.source: rules.sources_needed(spec, [rule.source])
            for rule in spec.rules.values()
            if spec.sources_read_by(rule)
        }
        self._undecided: dict[str, _Run] = {}
        self._replayed: str | None = None
        self._live: dict[Unit, tuple[_Run, list[Row]]] = {}
        self._twins: dict[str, tuple[Unit | None, Step]] = {}
        """By the real action's id. One that is not replayed, but that the guards count, has no unit."""

    def take(self, cycle: Cycle, evaluated: Sequence[Reading], context: Sequence[Reading] = ()) -> None:
        """A cycle from before the report's start only moves the `for` timers on."""
        self._catch_up(cycle.observed)
        sources = self._sources(evaluated, context)
        evaluation = rules.evaluate(self.spec, evaluated, sources, self.holds)
        if cycle.observed < self.report.start:
            return
        for reading in evaluated:
            self.report.observations += len(reading.observations)
            self.report.failed_reads += reading.error is not None
        for rule, error in evaluation.errors.items():
            self.report.note(f"The rule {rule} could not always be evaluated: {error}")
        run = _Run(cycle, evaluation.proposals, sources)
        if cycle.run_id and cycle.actions:  # its place in the audit trail is exact, where times can tie
            self._undecided[cycle.run_id] = run
        elif run.proposals:
            self.later(cycle.decided, partial(self._decide, run))

    def finish(self) -> None:
        self._catch_up(math.inf)
        for run in list(self._undecided.values()):  # the audit trail no longer has it
            self.now = run.cycle.decided
            self._decide(run)
        for unit in list(self._live):
            self._count(unit)

    def asked(self, unit: Unit) -> None:
        self._wake(unit, "approval")
        self.answer(unit, S.PENDING)

    def land(self, unit: Unit, step: Step) -> None:
        self.move(unit, step, S.APPLIED)
        self._tell(unit, step)

    def _sources(self, evaluated: Sequence[Reading], context: Sequence[Reading]) -> rules.Sources:
        """A source that the new spec looks at, and the run did not read, gives its latest reading."""
        seen = [*evaluated, *context]
        self._latest |= {each.source: each for each in seen if each.source in self.spec.polled}
        if not any(each.source in self._needs for each in evaluated):
            return {}
        lacking = {name for each in evaluated for name in self._needs.get(each.source, ())}
        lacking -= {each.source for each in seen}
        return rules.sources_of([*seen, *(self._latest[name] for name in lacking if name in self._latest)])

    def _catch_up(self, until: float) -> None:
        while (entry := self._next) is not None and entry.at < until:
            self.pass_time(entry.at, inclusive=False)
            self._hear(entry)
            self._next = next(self._audit, None)
        self.pass_time(until, inclusive=False)

    def _hear(self, entry: Row) -> None:
        event = entry.event
        if event in _STATES:
            if twin := self._twins.get(entry.action_id):
                self._follow(entry, *twin)
        elif event == "proposed":
            if entry.run_id in self._undecided:
                self._replayed = entry.run_id
                self._decide(self._undecided[entry.run_id])
            if entry.rule is not None and (entry.run_id != self._replayed or comparison.by_model(entry)):
                self._adopt(entry)
        elif event == "halted":
            self.ledger.halts[entry.agent] = Halt(entry.actor, entry.at, entry.reason)
        elif event == "halt_lifted":
            self.ledger.halts = {k: v for k, v in self.ledger.halts.items() if entry.agent not in (None, k)}
        elif event == "breaker_reset":
            self.amend_record(entry.subject, bad_in_a_row=0)
        elif event == "autonomy_lost" and (entry.reason or "").startswith("revoked"):
            self.amend_record(entry.subject, good_in_a_row=0)
        elif entry.at < self.report.start:  # the actions that led to these may have been deleted since
            safety = self.spec.safety
            if event == "breaker_opened":
                self.amend_record(entry.subject, bad_in_a_row=safety.break_after)
            elif event in ("autonomy_earned", "autonomy_lost"):
                streak = safety.earn_after * (event == "autonomy_earned")
                self.amend_record(
                    entry.subject, good_in_a_row=streak, edition=self.spec.edition(entry.subject)
                )

    def _adopt(self, row: Row) -> None:
        terms = _terms(row.terms)
        step = Step(row.rule, row.key, row.action, row.target, row.changes, row.unit, terms, row.simulated)
        step.created = self.now
        self._twins[row.action_id] = None, step
        self.ledger.note(step, self.now)

    def _decide(self, run: _Run) -> None:
        self._undecided.pop(run.cycle.run_id or "", None)
        real, free = comparison.real_units(run.cycle), []
        for proposal in run.proposals:
            unit = units.draft(self.spec, proposal, run.sources)
            rows = twins.pop(0) if (twins := real.get((proposal.rule, proposal.key))) else []
            follows = self._pair(unit, rows)
            self._live[unit] = run, rows
            self.admit(unit)
            if follows and unit.head is not None:
                self._twins |= {row.id: (unit, step) for row, step in zip(rows, unit.steps, strict=True)}
            else:
                free.append(unit)
        self.carry(*free)
        for unit in free:
            self._count(unit)
        for rows in (rows for left in real.values() for rows in left):
            comparison.count_removed(self.report, self.spec, run.cycle, rows)

    def _pair(self, unit: Unit, rows: Sequence[Row]) -> bool:
        """Give the unit its twin's steps and plans. False if they are not the same list of actions."""
        drafts = {step.action: step for step in unit.steps}
        if not rows or rows[0].simulated != self.spec.simulated:
            return False
        if list(drafts) != list(dict.fromkeys(row.action for row in rows)):
            return False
        if any(step.state is S.FAILED for step in unit.steps) and len(rows) != len(unit.steps):
            return False
        unit.steps = []
        for row in rows:
            draft, place = drafts[row.action], _terms(row.terms)
            target = draft.target if place.workflow_step is None else row.target
            terms = units.terms_of(self.spec, row.rule, row.action, place)
            step = Step(row.rule, row.key, row.action, target, row.changes, row.unit, terms, row.simulated)
            step.state, step.reason, step.plan = draft.state, draft.reason, row.plan and Plan(**row.plan)
            unit.steps.append(step)
        return True

    def _follow(self, entry: Row, unit: Unit | None, step: Step) -> None:
        state = _STATES[entry.event]
        if unit is None:
            self.set_state(step, state, entry.reason)
            if state not in states.OPEN and not (state is S.APPLIED and step.terms.undo_on_failure):
                del self._twins[entry.action_id]
            return
        gate = (state in _GATES and step is unit.head) or (
            state is S.BLOCKED and units.guard_of(entry.reason)
        )
        if gate and step.state is S.PENDING and self._parts(unit, step, state):
            self.carry(unit)
            self._count(unit)
            return
        if step.state not in (state, S.BLOCKED, S.SKIPPED, S.FAILED):
            stopped = self._is_stopped(step.rule)
            self.set_state(step, state, entry.reason)
            self._tell(unit, step)
            if self._is_stopped(step.rule) and not stopped:
                self._wake(unit, "rule stopped")
        may_be_taken_back = step.terms.undo_on_failure and any(
            s.state in states.WENT_BADLY for s in unit.steps
        )
        if not any(each.state in states.OPEN for each in unit.steps):
            if may_be_taken_back:  # that begins in the same commit
                self.later(self.now, lambda: None if unit.head else self._count(unit))
            else:
                self._count(unit)

    def _parts(self, unit: Unit, step: Step, real: S) -> bool:
        """Whether the new spec parts from the twin at this gate, or ends the list here as that did."""
        if real is S.BLOCKED or self.blocked(step):
            return True
        if step.approved or step.simulated or self._live[unit][0].cycle.version == self.spec.version:
            return False
        if self.reason_to_wait(unit) is None:
            return real is S.AWAITING_APPROVAL
        if real is not S.AWAITING_APPROVAL:  # asked, approved at once, and then it goes as it went
            self._wake(unit, "approval")
            for each in unit.steps:
                each.approved = True
        return False

    def _is_stopped(self, rule: str) -> bool:
        return self.ledger.record(rule).bad_in_a_row >= self.spec.safety.break_after

    def _tell(self, unit: Unit, step: Step) -> None:
        if step.state is S.AWAITING_APPROVAL:
            self._wake(unit, "approval")
        elif step.state in _WAKES:
            self._wake(unit, _WAKES[step.state])
        elif step.state is S.APPLIED and self.spec.actions[step.action].block.type == "notify":
            self.report.woken["notification"] += 1

    def _wake(self, unit: Unit, cause: str) -> None:
        told = self._live[unit][0].told
        self.report.woken[cause] += cause not in told
        told.add(cause)

    def _count(self, unit: Unit) -> None:
        if unit in self._live:
            run, rows = self._live.pop(unit)
            for row in rows:
                self._twins.pop(row.id, None)
            comparison.count(self.report, run.cycle, unit, rows)


@lru_cache(maxsize=1024)
def _terms(stored: str) -> Terms:
    return Terms(**json.loads(stored))
