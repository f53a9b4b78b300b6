"""The engine's path from a proposal to its outcome, in memory. Every verdict comes from `policy`.

What the engine would learn from outside (a plan, a person's answer, an outcome) comes from a subclass: a
spec test's script, or a backtest's history. A property test holds this to the live engine.
"""

import heapq
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Json
from standwatch.policy import guards, rules, states
from standwatch.rehearsal import units
from standwatch.rehearsal.ledger import MemoryLedger
from standwatch.rehearsal.units import Step, Unit
from standwatch.spec.spec import Spec

Ending = tuple[S, str]


class Simulation(ABC):
    def __init__(self, spec: Spec, now: float) -> None:
        self.spec, self.now = spec, now
        self.ledger = MemoryLedger(spec)
        self.holds: rules.Holds = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @abstractmethod
    def asked(self, unit: Unit) -> None:
        """The unit has begun to wait for approval."""

    @abstractmethod
    def land(self, unit: Unit, step: Step) -> None:
        """Move a step on from `applying`."""

    def prepare(self, unit: Unit, step: Step) -> Ending | None:
        """The re-check and the plan: how the step ends, if it goes no further."""
        return None

    def later(self, at: float, job: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (at, next(self._order), job))

    def pass_time(self, until: float, *, inclusive: bool = True) -> None:
        while self._timers and (self._timers[0][0] < until or (inclusive and self._timers[0][0] == until)):
            at, _, job = heapq.heappop(self._timers)
            self.now = max(self.now, at)
            job()
        self.now = max(self.now, until)

    def admit(self, unit: Unit) -> None:
        """Hold a new list against the guards. The first step that is blocked or has failed ends it there."""
        stopped_by = None
        for step in unit.steps:
            state, reason = step.state, step.reason
            if stopped_by is not None:
                state, reason = S.SKIPPED, f"{stopped_by.action} is {stopped_by.state}"
            elif not step.terms.on_failure and (blocked := self.blocked(step)):
                state, reason = blocked
            if state in (S.BLOCKED, S.FAILED):
                stopped_by = step
            step.created = self.now
            self.set_state(step, state, reason)

    def carry(self, *lists: Unit) -> None:
        """Take lists as far as they go without a person or the passing of time. They take turns, step by step."""
        while ready := [(unit, step) for unit in lists if (step := unit.head) and step.state is S.PENDING]:
            for unit, step in ready:
                self._start(unit, step)
            for unit, step in ready:  # the engine has these writes under way at once
                if step.state is S.APPLYING:
                    self.land(unit, step)

    def answer(self, unit: Unit, state: S, reason: str | None = None) -> None:
        """Decide all that waits in a list. `pending` approves it."""
        for step in unit.steps:
            if step.state is S.AWAITING_APPROVAL:
                self.set_state(step, state, reason)

    def blocked(self, step: Step) -> Ending | None:
        reason = guards.check(step.candidate, self.spec, self.ledger, self.now)
        return None if reason is None else (S.BLOCKED, reason)

    def reason_to_wait(self, unit: Unit) -> str | None:
        return units.reason_to_wait(self.spec, unit, self.ledger.record(unit.proposal.rule))

    def move(self, unit: Unit, step: Step, state: S, reason: str | None = None) -> None:
        """Change a step's state, and skip the later steps that can then no longer run."""
        self.set_state(step, state, reason)
        if state is S.UNKNOWN or state not in states.OPEN | states.LETS_NEXT_STEP_START:
            for later in unit.steps:
                if later.state in states.NOT_STARTED:
                    self.set_state(later, S.SKIPPED, f"{step.action} is {state.replace('_', ' ')}")

    def set_state(self, step: Step, state: S, reason: str | None = None) -> None:
        spends = step.changes and state in states.SPENDS_BUDGET and not step.terms.on_failure
        step.approved |= step.state is S.AWAITING_APPROVAL and state is S.PENDING
        step.taken_back |= step.state is S.APPLIED and state is S.VERIFYING
        step.state, step.reason, step.updated = state, reason, self.now
        step.cooled_at = self.now if state in states.STARTS_COOLDOWN else None
        step.spent_at = (step.spent_at or self.now) if spends else None
        self.ledger.note(step, self.now)
        self._update_record(step)

    def amend_record(self, rule: str, **values: Json) -> None:
        self.ledger.records[rule] = replace(self.ledger.record(rule), **values)

    def _start(self, unit: Unit, step: Step) -> None:
        if step.terms.on_failure:
            self.set_state(step, S.SKIPPED, "nothing needs taking back")
        elif ending := self.prepare(unit, step) or self.blocked(step):
            self.move(unit, step, *ending)
        elif not step.approved and (reason := self.reason_to_wait(unit)):
            for each in unit.steps:
                if each.state is S.PENDING:
                    each.expires_at = self.now + self.spec.safety.expires
                    self.set_state(each, S.AWAITING_APPROVAL, reason)
            self.asked(unit)
        elif step.simulated:
            self.move(unit, step, S.SIMULATED)
        else:
            self.move(unit, step, S.APPLYING)

    def _update_record(self, step: Step) -> None:
        terms, state = step.terms, step.state
        if step.simulated or terms.on_failure or step.taken_back or state is S.BLOCKED:
            return
        if state in (S.REJECTED, S.EXPIRED) and not terms.last:  # one list is one outcome
            return
        before = self.ledger.record(step.rule).in_edition(terms.edition)
        alone = terms.earn_after is not None and before.has_earned(terms.edition, terms.earn_after)
        self.ledger.records[step.rule] = before.after(
            state, last_step=terms.last, trusted=step.approved or alone, took=self.now - step.created
        )
