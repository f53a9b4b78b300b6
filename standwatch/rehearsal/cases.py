"""Gathers what there is to explain: a stored run, signals that started none, or a sample. It only reads."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from standwatch.engine.transitions import candidate
from standwatch.intake.intake import masked
from standwatch.model import ActionState as S
from standwatch.model import Observation, Proposal, Reading
from standwatch.policy import guards, rules
from standwatch.policy.guards import Ledger
from standwatch.rehearsal import units
from standwatch.rehearsal.explanation import ActionVerdict, Case, GuardVerdict
from standwatch.rehearsal.ledger import MemoryLedger
from standwatch.spec.spec import Spec
from standwatch.store import actions, history, readings, signals
from standwatch.store.hindsight import LedgerThen
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import Run, StoredAction, StoredReading
from standwatch.store.transaction import Tx


def of_run(tx: Tx, spec: Spec, run: Run) -> Case:
    """`spec` is the version that the run began with."""
    stored, real = readings.of_run(tx, run.id), actions.of_run(tx, run.id)
    evaluated = [reading for purpose, reading in stored if purpose == "rules"]
    context = [reading for purpose, reading in stored if purpose == "context"]
    lists: dict[tuple[str, str], dict[str, list[StoredAction]]] = {}
    for action in real:
        lists.setdefault((action.rule, action.key), {}).setdefault(action.unit, []).append(action)

    def actions_for(proposal: Proposal) -> list[ActionVerdict]:
        left = lists.get((proposal.rule, proposal.key))
        return [_real_verdict(tx, spec, each) for each in left.pop(next(iter(left)))] if left else []

    notes = [
        f"The model proposed {each.name} on {each.target}, which is {each.state.replace('_', ' ')}"
        + (f": {each.reason}." if each.reason else ".")
        for each in real
        if each.proposal["source"] is None
    ]
    notes += [f"{name}: {stage['reason']}." for name, stage in run.stages.items() if stage.get("reason")]
    if run.cancelled_by:
        notes.append(f"The run was cancelled by {run.cancelled_by}.")
    elif "decide" not in run.stages:
        notes.append(f"The run has not decided: it is {run.status}.")
    at = run.stages.get("decide", {}).get("at", run.created)
    holds = holds_before(tx, spec, run.id, evaluated, real)
    return Case(spec, at, evaluated, actions_for, context, holds, run_id=run.id, notes=notes)


def without_run(spec: Spec, stored: StoredReading) -> Case:
    reading = readings.to_reading(stored)
    duplicates = set(map(id, reading.observations)) if stored.purpose == "duplicate" else set()
    notes = ["It started no run. It is explained by the spec as it is now."]
    return Case(spec, reading.at, [reading], lambda proposal: [], duplicates=duplicates, notes=notes)


def of_sample(
    spec: Spec, source: str, observations: Sequence[Observation], now: float, tx: Tx | None
) -> Case:
    """What would happen now. Without a store, nothing has happened before."""
    polled = source in spec.polled
    seen = tuple(
        masked(rules.identified(source, replace(o, identity="")) if polled else o) for o in observations
    )
    needed = [name for name in rules.sources_needed(spec, [source]) if name != source]
    ledger: Ledger = MemoryLedger(spec) if tx is None else StoredLedger(tx, spec.name, spec.simulated)
    context: list[Reading] = []
    holds: rules.Holds = {}
    marks: set[str] = set()
    duplicates = set()
    notes = ["This is a sample: nothing was stored, and no target was asked for a plan."]
    if tx is not None:
        latest = (readings.recent(tx, spec.name, name, 0, now, 1) for name in needed)
        context, holds = [each for found in latest for each in found], tx.get("holds", spec.name) or {}
        marks = signals.marked(tx, [signals.mark_of(spec.name, each) for each in seen])
    if needed:
        told = "were not read" if tx is None else "give their latest stored reading"
        notes.append(f"Other sources that the rules look at ({', '.join(needed)}) {told}.")
    for each in seen if source not in spec.sources and spec.document.signals.dedup_window else ():
        if (mark := signals.mark_of(spec.name, each)) in marks:
            duplicates.add(id(each))
        marks.add(mark)
    reading = Reading(source, now, seen)
    actions_for = functools.partial(_foresee, spec, ledger, now, rules.sources_of([reading, *context]), set())
    return Case(spec, now, [reading], actions_for, context, holds, duplicates, notes=notes)


def holds_before(
    tx: Tx, spec: Spec, run_id: str, evaluated: Sequence[Reading], real: Sequence[StoredAction]
) -> rules.Holds:
    """The `for` timers that the run met, found by running the rules over the readings before it."""
    holds: rules.Holds = {}
    for reading in evaluated:
        timed = [rule for rule in spec.rules_by_source.get(reading.source, ()) if rule.hold]
        if not timed:
            continue
        start = reading.at - max(rule.hold for rule in timed)
        first = history.last_reading(tx.connection, spec.name, reading.source, start)
        span = (start if first is None else first.at, reading.at)
        for row in history.readings_between(tx.connection, spec.name, reading.source, *span):
            if row.run_id == run_id:
                break
            earlier = history.reading_of(row)
            looks = any(spec.sources_read_by(rule) for rule in timed)
            beside = [r for p, r in readings.of_run(tx, row.run_id) if p == "rules"] if looks else []
            rules.evaluate(spec, [earlier], rules.sources_of(beside), holds)
        for rule in timed:  # what was proposed had held, even if those readings have been deleted since
            for action in (each for each in real if each.rule == rule.name):
                holds.setdefault(rule.name, {})[action.key] = reading.at - rule.hold - 1
    return holds


def _real_verdict(tx: Tx, spec: Spec, action: StoredAction) -> ActionVerdict:
    """The engine stops at the first guard that says no. The later ones are asked in hindsight."""
    stopper = units.guard_of(action.reason) if action.state is S.BLOCKED else None
    found = []
    if stopper is not None or action.state is not S.SKIPPED:
        later = list(guards.GUARDS)[list(guards.GUARDS).index(stopper) + 1 :] if stopper else []
        then = LedgerThen(tx, spec, action.updated)
        for name, guard in guards.GUARDS.items():
            reason = guard(candidate(action), spec, then, then.at) if name in later else None
            reason = action.reason if name == stopper else reason
            found.append(GuardVerdict(name, reason is None, reason))
    return ActionVerdict(action.id, action.name, action.target, action.state, action.reason, found)


def _foresee(
    spec: Spec,
    ledger: Ledger,
    now: float,
    sources: rules.Sources,
    begun: set[tuple[str, str]],
    proposal: Proposal,
) -> list[ActionVerdict]:
    unit, problem = units.draft(spec, proposal, sources), (proposal.rule, proposal.key)
    wait, found, stopped = units.reason_to_wait(spec, unit, ledger.record(proposal.rule)), [], None
    for step in unit.steps:
        verdicts = dict(guards.verdicts(step.candidate, spec, ledger, now))
        if problem in begun:
            verdicts["open action"] = (
                "an action for this problem is already open: this sample proposes it too"
            )
        state: S = S.SIMULATED if step.simulated else S.AWAITING_APPROVAL if wait else S.PENDING
        reason = wait or (None if step.simulated else "it would go ahead without approval")
        if stopped:
            state, reason = S.SKIPPED, stopped
        elif blocked := next(filter(None, verdicts.values()), None):
            state, reason = S.BLOCKED, blocked
        elif step.state is S.FAILED:
            state, reason = S.FAILED, step.reason
        if state in (S.BLOCKED, S.FAILED):
            stopped = f"{step.action} is {state}"
        told = [GuardVerdict(name, why is None, why) for name, why in verdicts.items()]
        found.append(ActionVerdict(None, step.action, step.target, state, reason, told))
    if found[0].state not in (S.BLOCKED, S.FAILED):
        begun.add(problem)
    return found
