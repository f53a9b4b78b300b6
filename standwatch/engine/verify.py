"""Checks that a change worked. A sweep does the looking, so a run that verifies holds no executor slot."""

import asyncio
from collections.abc import Sequence

from standwatch.engine import binding, observe
from standwatch.engine.engine import Engine
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import move
from standwatch.model import ActionState as S
from standwatch.model import Json, Proposal, Reading
from standwatch.policy import evidence, rules
from standwatch.policy.evidence import Finding, Progress
from standwatch.spec import secrets
from standwatch.spec.document import Verify
from standwatch.spec.expressions import compiled
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import actions, readings, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx

_ALERT_EVERY = 1.0  # looking at an alert costs no outside call


def begin(
    tx: Tx, spec: Spec, step: StoredAction, reason: str | None, receipt: dict[str, Json] | None
) -> None:
    """Record that the change landed, and start its verification if it has one."""
    verify, terms, proposal = (
        binding.block_of(spec, step.action).verify,
        Terms.of(step),
        Proposal.from_json(step.proposal),
    )
    if verify is None or (terms.workflow_step is not None and not _ends_workflow(tx, step)):
        move(tx, step, S.APPLIED, reason, receipt=receipt)
        return
    source = evidence.source_to_verify(spec, verify, proposal)
    if source is None and (proposal.by_model or not proposal.observation.alert):
        move(
            tx,
            step,
            S.UNVERIFIED,
            "applied, but `verify` needs a source and a condition here",
            receipt=receipt,
        )
        return
    progress = {"source": source, "deadline": tx.now + verify.within, "good_since": None, "last": None}
    check_at = _next_look(verify, source, tx.now + verify.within, tx.now)
    move(tx, step, S.VERIFYING, reason, receipt=receipt, verification=progress, check_at=check_at)


async def check(engine: Engine, steps: Sequence[StoredAction]) -> None:
    """Look once at the evidence for these actions, which belong to one run."""
    run = await engine.store.read(lambda tx: runs.need(tx, steps[0].run_id))
    try:
        spec = await engine.spec_of(run.agent, run.version)
    except SpecError as error:
        reason = f"the spec that this run began with no longer loads: {error.faults[0].message}"

        def give_up(tx: Tx) -> None:
            for step in steps:
                _conclude(tx, step, S.UNVERIFIED, reason)

        await engine.store.write(Commit.VERIFY, give_up)
        return
    names = list(dict.fromkeys(name for step in steps for name in _sources_to_read(spec, step)))
    fresh = dict(
        zip(names, await asyncio.gather(*(observe.read(engine, spec, name) for name in names)), strict=True)
    )

    def judge(tx: Tx) -> None:
        readings.add(tx, [readings.row(run.agent, run.id, "verify", each) for each in fresh.values()])
        for stale in steps:
            step = actions.get(tx, stale.id)
            if step is not None and step.state is S.VERIFYING and step.undo is None:
                _judge(tx, spec, step, fresh)

    await engine.store.write(Commit.VERIFY, judge)


def _judge(tx: Tx, spec: Spec, step: StoredAction, fresh: dict[str, Reading]) -> None:
    verify, proposal = (
        binding.block_of(spec, step.action).verify or Verify(),
        Proposal.from_json(step.proposal),
    )
    stored = step.verification or {}
    finding: Finding
    if stored["source"] is None:
        finding = evidence.judge_alert(
            signals.alert_status(tx, step.agent, proposal.observation) == "resolved"
        )
    else:
        finding = evidence.judge(
            spec, verify, proposal, fresh[stored["source"]], rules.sources_of(fresh.values())
        )
    state, reason, progress = evidence.conclude(
        verify, Progress(stored["deadline"], stored["good_since"]), finding, tx.now
    )
    stored = stored | {"good_since": progress.good_since, "last": secrets.mask(finding.detail)}
    rolls_back = state is S.INEFFECTIVE and (verify.rollback or Terms.of(step).undo_on_failure)
    if state is S.VERIFYING:
        check_at = _next_look(verify, stored["source"], progress.deadline, tx.now)
        actions.swap(tx, step, {"verification": stored, "check_at": check_at})
    elif rolls_back and (step.plan or {}).get("undo") is not None:
        _conclude(tx, step, S.VERIFYING, reason, verification=stored, undo="due")
    else:
        note = ". It has no undo" if rolls_back and Terms.of(step).workflow_step is None else ""
        _conclude(tx, step, state, reason + note, verification=stored)


def _conclude(tx: Tx, step: StoredAction, state: S, reason: str, **values: Json) -> None:
    move(tx, step, state, reason, **values)
    runs.wake(tx, step.run_id)


def _sources_to_read(spec: Spec, step: StoredAction) -> list[str]:
    source, verify = (step.verification or {})["source"], binding.block_of(spec, step.action).verify
    if source is None or verify is None:
        return []
    rule = spec.rules.get(step.rule)
    named = compiled(verify.condition or "true").sources | (
        spec.sources_read_by(rule) if rule else frozenset()
    )
    return [source, *(name for name in spec.polled if name in named or "*" in named)]


def _next_look(verify: Verify, source: str | None, deadline: float, now: float) -> float:
    later = now + (verify.every if source else min(verify.every, _ALERT_EVERY))
    return min(later, deadline) if now < deadline else later


def _ends_workflow(tx: Tx, step: StoredAction) -> bool:
    ordinary = [each for each in actions.of_unit(tx, step.unit) if not Terms.of(each).on_failure]
    return not Terms.of(step).on_failure and all(
        e.seq <= step.seq for e in ordinary if e.action == step.action
    )
