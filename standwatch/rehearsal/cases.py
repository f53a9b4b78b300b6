"""Gathers what there is to explain: a stored run, signals that started none, or a sample. It only reads."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from standwatch.engine import incident_views
from standwatch.fields import format_duration
from standwatch.incidents import sightings
from standwatch.incidents.grouping import Grouping
from standwatch.incidents.records import Register
from standwatch.intake.intake import masked
from standwatch.model import ActionState as S
from standwatch.model import Code, Observation, Proposal, Reading, Status, Step
from standwatch.policy import approval, guards, machine, naming, rules
from standwatch.policy.guards import Candidate, Ledger
from standwatch.policy.machine import events
from standwatch.policy.machine.transition import words
from standwatch.policy.runbook import display
from standwatch.policy.triage import triage
from standwatch.rehearsal import world
from standwatch.rehearsal.explanation import ActionVerdict, Case, GuardVerdict
from standwatch.rehearsal.ledger import MemoryLedger
from standwatch.rehearsal.rereading import formats_to_turn_on
from standwatch.spec.spec import Spec
from standwatch.store import history, marks, proposals, readings, signals
from standwatch.store.baselines import Unpacker
from standwatch.store.hindsight import LedgerThen
from standwatch.store.ledger import StoredLedger
from standwatch.store.register import StoredRegister
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx


def of_run(tx: Tx, spec: Spec, run: Run) -> Case:
    """`spec` is the version that the run began with."""
    stored, real = readings.of_run(tx, run.id), proposals.decided_in(tx, run.id)
    evaluated = [reading for purpose, reading in stored if purpose in readings.EVALUATED]
    context = [reading for purpose, reading in stored if purpose == "context"]
    by_problem: dict[tuple[str, str], list[Proposal]] = {}
    for each in real:
        by_problem.setdefault((each.rule, each.key), []).append(each)

    def actions_for(proposal: Proposal) -> list[ActionVerdict]:
        made = left.pop(0) if (left := by_problem.get((proposal.rule, proposal.key))) else proposal
        if not made.steps and spec.document.incidents and "decide" in run.stages:
            return [_waiting(spec, proposal)]
        return [_real_verdict(tx, spec, made, step) for step in made.steps]

    notes = [
        f"The model proposed {step.name} on {step.target}, which is {words(step.state)}"
        + (f": {step.reason}." if step.reason else ".")
        for each in real
        for step in (each.steps if each.by_model else ())
    ]
    notes += [f"{name}: {stage['reason']}." for name, stage in run.stages.items() if stage.get("reason")]
    notes += formats_to_turn_on(spec, evaluated)
    notes += _in_incidents(tx, real) if spec.document.incidents else []
    if any(purpose == "held" for purpose, _ in stored):
        notes.append(
            "These alerts came earlier, and the rules see them again because their hold has ended or changed."
        )
    if run.cancelled_by:
        notes.append(f"The run was cancelled by {run.cancelled_by}.")
    elif "decide" not in run.stages:
        notes.append(f"The run has not decided: it is {run.status}.")
    at = run.stages.get("decide", {}).get("at", run.created)
    holds = holds_before(tx, spec, run.id, evaluated, real)
    return Case(spec, at, evaluated, actions_for, context, holds, run_id=run.id, notes=notes)


def without_run(spec: Spec, purpose: str, reading: Reading) -> Case:
    duplicates = set(map(id, reading.observations)) if purpose == "duplicate" else set()
    notes = [
        "It started no run. It is explained by the spec as it is now.",
        *formats_to_turn_on(spec, [reading]),
    ]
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
    known: set[str] = set()
    duplicates = set()
    notes = ["This is a sample: nothing was stored, and no target was asked for a plan."]
    if tx is not None:
        latest = (readings.recent(tx, spec.name, name, 0, now, 1) for name in needed)
        context, holds = [each for found in latest for each in found], tx.get("holds", spec.name) or {}
        marks_of = {
            signals.mark_of(spec.name, each): signals.current_mark(
                tx,
                spec.name,
                each,
                acted_on=triage(spec, source, each, now).may_be_acted_on and not spec.simulated,
            )
            for each in seen
        }
        known = {own for own, stored in marks_of.items() if marks.marked(tx, [stored])}
    if needed:
        told = "were not read" if tx is None else "give their latest stored reading"
        notes.append(f"Other sources that the rules look at ({', '.join(needed)}) {told}.")
    for each in seen if source not in spec.sources and spec.document.signals.dedup_window else ():
        if (mark := signals.mark_of(spec.name, each)) in known:
            duplicates.add(id(each))
        known.add(mark)
    reading = Reading(source, now, seen)
    sources = rules.sources_of([reading, *context])
    grouped = _group_sample(spec, reading, sources, tx)
    if spec.enrichers_of(source):
        notes.append("No enricher was asked, so give the sample the labels that one would add.")
    actions_for = functools.partial(_foresee, spec, ledger, now, sources, set(), grouped)
    return Case(spec, now, [reading], actions_for, context, holds, duplicates, notes=notes)


def _group_sample(
    spec: Spec, reading: Reading, sources: rules.Sources, tx: Tx | None
) -> dict[str, str | None]:
    """For each held alert's member, the reason, or None while it waits for a cause. Nothing is written."""
    if spec.document.incidents is None:
        return {}
    seen = sightings.of_run(spec, [reading], rules.evaluate(spec, [reading], sources, {}).proposals)
    register = Register()
    if tx is not None:
        (register := StoredRegister(tx, spec.name)).expect(each.alert for each in seen)
    grouping = Grouping(spec.document.incidents, register, reading.at)
    grouping.admit(seen)
    alerts = filter(None, (register.current(each.alert.key) for each in seen))
    return {
        a.member: None if a.hold == "waiting" else grouping.cause_of(a) for a in alerts if a.hold and a.firing
    }


def _waiting(spec: Spec, wish: Proposal) -> ActionVerdict:
    wait = format_duration(spec.document.incidents.wait if spec.document.incidents else 0)
    reason = f"it may be a symptom, so it is proposed after {wait}, unless a cause has arrived by then"
    return ActionVerdict(None, ", ".join(wish.actions), wish.key, naming.problem(wish), S.PENDING, reason, [])


def _in_incidents(tx: Tx, real: Sequence[Proposal]) -> list[str]:
    names = list(dict.fromkeys(each.incident for each in real if each.incident))[:5]
    return [f"It is in the incident {each[:8]}: {incident_views.summary(tx, each).title}." for each in names]


def holds_before(
    tx: Tx, spec: Spec, run_id: str, evaluated: Sequence[Reading], real: Sequence[Proposal]
) -> rules.Holds:
    """The `for` timers that the run met, found by running the rules over the readings before it."""
    holds: rules.Holds = {}
    unpacker = Unpacker(tx.connection)
    for reading in evaluated:
        timed = spec.rule_index(reading.source).timed
        if not timed:
            continue
        start = reading.at - max(rule.hold for rule in timed)
        first = history.last_reading(tx.connection, spec.name, reading.source, start)
        span = (start if first is None else first.at, reading.at)
        for row in history.readings_between(tx.connection, spec.name, reading.source, *span):
            if row.run_id == run_id:
                break
            earlier = history.reading_of(row, unpacker)
            looks = any(spec.sources_read_by(rule) for rule in timed)
            beside = [r for p, r in readings.of_run(tx, row.run_id) if p == "rules"] if looks else []
            rules.evaluate(spec, [earlier], rules.sources_of(beside), holds)
        for rule in timed:  # what was proposed had held, even if those readings have been deleted since
            for proposal in (each for each in real if each.rule == rule.name):
                holds.setdefault(rule.name, {})[proposal.key] = reading.at - rule.hold - 1
    return holds


def _real_verdict(tx: Tx, spec: Spec, proposal: Proposal, step: Step) -> ActionVerdict:
    """The engine stops at the first guard that blocks. The later ones are asked now, as of that moment."""
    then, past_it = LedgerThen(tx, spec, step.updated), step.code is Code.SYMPTOM
    found = [_guard_verdict(Code.SYMPTOM, step.reason)] * past_it
    for code, guard in guards.GUARDS.items() if step.state is not S.SKIPPED else ():
        reason = guard(Candidate.of(proposal, step), spec, then, then.at) if past_it else None
        if code is step.code:
            reason, past_it = step.reason, True
        found.append(_guard_verdict(code, reason))
    return ActionVerdict(
        step.id,
        _numbered(step),
        step.target,
        naming.target(proposal, step),
        step.state.public,
        step.reason,
        found,
    )


def _foresee(
    spec: Spec,
    ledger: Ledger,
    now: float,
    sources: rules.Sources,
    begun: set[tuple[str, str]],
    grouped: Mapping[str, str | None],
    wish: Proposal,
) -> list[ActionVerdict]:
    """`begun` holds the problems for which this sample has already proposed something."""
    if (held := grouped.get(sightings.member_of(spec, wish.source or "", wish.observation), "")) is None:
        return [_waiting(spec, wish)]
    proposal, problem = world.draft(spec, wish, sources, now), (wish.rule, wish.key)
    first, twice = proposal.steps[0].id, problem in begun
    repeat = Status(
        S.BLOCKED, Code.OPEN_ACTION, "an action for this problem is already open: this sample proposes it too"
    )
    event = events.Concluded(first, repeat) if twice and not held else events.Proposed(spec, held or None)
    proposal, unasked = machine.advance(proposal, event, ledger, now)[0], set()
    # As far as the first step that a person would be asked about, or that changes something.
    while due := machine.next_steps(proposal)[:1]:
        step, known = due[0], world.resolve(spec, proposal, sources, blind=True)
        if known != proposal:
            proposal, _ = machine.advance(proposal, events.Resolved(proposal, known), ledger, now)
            continue
        planned = events.Planned(step.id, spec, spec, {each.id: None for each in proposal.steps}, sources)
        proposal, _ = machine.advance(proposal, planned, ledger, now)
        if not approval.is_exempt(spec, step):
            break
        unasked.add(step.id)
        proposal, _ = machine.advance(proposal, events.Concluded(step.id, Status(S.APPLIED)), ledger, now)
    if proposal.steps[0].state not in (S.BLOCKED, S.FAILED):
        begun.add(problem)
    found = []
    for step in proposal.steps:
        reasons = {
            code: guard(Candidate.of(proposal, step), spec, ledger, now)
            for code, guard in guards.GUARDS.items()
        }
        reasons |= {Code.OPEN_ACTION: repeat.reason} if twice else {}
        state, reason = step.state, step.reason
        if state is S.SIMULATED and not spec.simulated:  # it needs an output
            state = S.PENDING
        elif state in (S.PENDING, S.APPLYING) or step.id in unasked:
            goes = "without approval" if step.id in unasked or not proposal.waiting else "at its turn"
            state, reason = (
                (S.SIMULATED, None) if spec.simulated else (S.PENDING, f"it would go ahead {goes}")
            )
        told = [_guard_verdict(*each) for each in [(Code.SYMPTOM, held)] * bool(held) + list(reasons.items())]
        found.append(
            ActionVerdict(
                None, _numbered(step), step.target, naming.target(proposal, step), state, reason, told
            )
        )
    return found


def _numbered(step: Step) -> str:
    return f"{display.number(step)}{step.name}" + "".join(f" ({each})" for each in display.role(step))


def _guard_verdict(code: Code, reason: str | None) -> GuardVerdict:
    return GuardVerdict(guards.name_of(code) or "", reason is None, reason)
