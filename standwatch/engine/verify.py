"""Reads the evidence on whether a change worked. The sweep calls it, so a run that verifies holds no lease."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence

from standwatch.engine import observe, recheck, returns
from standwatch.engine.engine import Engine
from standwatch.engine.transitions import send
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Reading, Status, Step
from standwatch.policy import evidence, rules
from standwatch.policy.evidence import Finding
from standwatch.policy.machine import events, next_steps, takes_back
from standwatch.spec.expressions import compiled
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import problems, proposals, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx

SWEEP_FIRST = 2.0
"""Seconds before an executor is woken for a rollback. The sweep makes it sooner, and without Prefect."""
_OUTAGE = 120  # seconds. A sender's retries bridge a shorter one


async def check(engine: Engine, run_id: str, due: Collection[StoredAction]) -> None:
    """Does what is due for these steps of one run."""
    ids, proposal_ids = {each.id for each in due}, {each.proposal_id for each in due}
    run, found = await engine.store.read(
        lambda tx: (runs.need(tx, run_id), proposals.among(tx, proposal_ids))
    )
    steps = [(each, step) for each in found for step in each.steps if step.id in ids]
    if waits := [each for each in steps if each[1].state is S.WAITING]:
        await engine.store.write(Commit.VERIFY, lambda tx: _end_waits(tx, waits), run.agent)
    if verifying := [each for each in steps if each[1].state is S.VERIFYING]:
        await _look(engine, run, verifying)
    if ended := [each for each in steps if each[1].state in (S.VERIFIED, S.STALE)]:
        await returns.watch(engine, ended)


async def _look(engine: Engine, run: Run, steps: Sequence[tuple[Proposal, Step]]) -> None:
    """One look at the evidence."""
    store, proposal_ids = engine.store, {proposal.id for proposal, _ in steps}
    try:
        spec = await engine.spec_of(run.agent, run.version)
    except SpecError as error:
        reason = f"the spec that this run began with no longer loads: {error.faults[0].message}"

        def give_up(tx: Tx) -> None:
            for proposal, step in steps:
                _report(
                    tx, proposal, events.Concluded(step.id, Status(S.UNVERIFIED, Code.INTERNAL_ERROR, reason))
                )

        await store.write(Commit.VERIFY, give_up, run.agent)
        return
    names = dict.fromkeys(name for each in steps for name in _sources_to_read(spec, *each))
    fresh = {
        each.source: each for each in await asyncio.gather(*(observe.read(engine, spec, n) for n in names))
    }
    sources, verifying = rules.sources_of(fresh.values()), {step.id for _, step in steps}
    findings = {
        step.id: evidence.judge(spec, step, proposal, fresh[source], sources)
        for proposal, step in steps
        if (source := step.verification["source"])
    }
    to_keep = await observe.packed(engine, spec, fresh.values())

    def report(tx: Tx) -> None:
        observe.keep(tx, spec, run.id, "verify", to_keep)
        for proposal in proposals.among(tx, proposal_ids):  # again, for their problems' present status
            for step in (each for each in proposal.steps if each.id in verifying):
                outage = _outage(step, engine.started)
                finding = findings.get(step.id) or _judge_alert(
                    tx, spec, proposal, fresh, outage.get("deaf_until")
                )
                has_undo = step.plan is not None and step.plan.undo is not None
                _report(tx, proposal, events.Checked(step.id, spec, finding, has_undo, outage))

    await store.write(Commit.VERIFY, report, run.agent)


def _outage(step: Step, started: float) -> dict[str, float]:
    """What an outage of ours since the change means for a verdict that goes by pushed alerts.

    A sender's next try comes within about the time that it has been trying, so the verdict waits for that long.
    """
    known = {key: step.verification[key] for key in ("deaf_until", "not_before") if key in step.verification}
    down = started - step.verification.get("looked", started)
    if step.verification["source"] is not None or down <= 0:
        return known
    return known | ({"deaf_until": started} if down > _OUTAGE else {"not_before": started + down})


def _judge_alert(
    tx: Tx, spec: Spec, proposal: Proposal, fresh: Mapping[str, Reading], deaf_until: float | None
) -> Finding:
    if alertmanager := recheck.to_ask(spec, proposal):
        rule = spec.rules[proposal.rule]
        return evidence.judge_listed(rule, proposal, fresh[alertmanager], problems.members(tx, proposal))
    finding = evidence.judge_alert(signals.status_of(tx, proposal))
    if (
        deaf_until
        and finding.verdict == "bad"
        and max(problems.members(tx, proposal).values(), default=0) < deaf_until
    ):
        return Finding("no data", "Standwatch was down, and the alert may have resolved meanwhile")
    return finding


def _end_waits(tx: Tx, waits: Iterable[tuple[Proposal, Step]]) -> None:
    for proposal, step in waits:
        _report(tx, proposal, events.Waited(step.id))


def _report(tx: Tx, proposal: Proposal, event: events.Event) -> None:
    after, effects = send(tx, proposal.id, event)
    if effects.moved:
        runs.wake(tx, proposal.run_id, SWEEP_FIRST if any(map(takes_back, next_steps(after))) else 0)


def _sources_to_read(spec: Spec, proposal: Proposal, step: Step) -> list[str]:
    source, verify = step.verification["source"], spec.actions[step.action].block.verify
    if source is None or verify is None:
        return list(filter(None, [recheck.to_ask(spec, proposal)]))
    rule = spec.rules.get(proposal.rule)
    named = compiled(verify.condition or "true").sources | (
        spec.sources_read_by(rule) if rule else frozenset()
    )
    return [source, *(name for name in spec.polled if name in named or "*" in named)]
