"""Reads the evidence on whether a change worked. The sweep calls it, so a run that verifies holds no lease."""

import asyncio
from collections.abc import Collection

from standwatch.engine import observe
from standwatch.engine.engine import Engine
from standwatch.engine.transitions import send
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step
from standwatch.policy import evidence, rules
from standwatch.policy.machine import events
from standwatch.spec.expressions import compiled
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import proposals, readings, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx


async def check(engine: Engine, run_id: str, proposal_ids: Collection[str]) -> None:
    """Look once at the evidence for these proposals of one run."""
    store = engine.store
    run, found = await store.read(lambda tx: (runs.need(tx, run_id), proposals.among(tx, proposal_ids)))
    steps = [(each, step) for each in found for step in each.steps if step.state is S.VERIFYING]
    try:
        spec = await engine.spec_of(run.agent, run.version)
    except SpecError as error:
        reason = f"the spec that this run began with no longer loads: {error.faults[0].message}"

        def give_up(tx: Tx) -> None:
            for proposal, step in steps:
                _report(
                    tx, proposal, events.Concluded(step.id, Status(S.UNVERIFIED, Code.INTERNAL_ERROR, reason))
                )

        await store.write(Commit.VERIFY, give_up)
        return
    names = dict.fromkeys(name for each in steps for name in _sources_to_read(spec, *each))
    fresh = {
        each.source: each for each in await asyncio.gather(*(observe.read(engine, spec, n) for n in names))
    }
    sources = rules.sources_of(fresh.values())
    findings = {
        step.id: evidence.judge(spec, step, proposal, fresh[source], sources)
        for proposal, step in steps
        if (source := step.verification["source"])
    }

    def report(tx: Tx) -> None:
        readings.add(tx, [readings.row(run.agent, run.id, "verify", each) for each in fresh.values()])
        for proposal, step in steps:
            finding = findings.get(step.id) or evidence.judge_alert(signals.is_firing(tx, proposal))
            has_undo = step.plan is not None and step.plan.undo is not None
            _report(tx, proposal, events.Checked(step.id, spec, finding, has_undo))

    await store.write(Commit.VERIFY, report)


def _report(tx: Tx, proposal: Proposal, event: events.Event) -> None:
    _, effects = send(tx, proposal.id, event)
    if effects.moved:
        runs.wake(tx, proposal.run_id)


def _sources_to_read(spec: Spec, proposal: Proposal, step: Step) -> list[str]:
    source, verify = step.verification["source"], spec.actions[step.action].block.verify
    if source is None or verify is None:
        return []
    rule = spec.rules.get(proposal.rule)
    named = compiled(verify.condition or "true").sources | (
        spec.sources_read_by(rule) if rule else frozenset()
    )
    return [source, *(name for name in spec.polled if name in named or "*" in named)]
