"""Reads the evidence on whether a change worked. The sweep calls it, so a run that verifies holds no lease."""

import asyncio
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence

from standwatch.engine import recheck, returns, reverts
from standwatch.engine.engine import Engine
from standwatch.engine.looks import Look
from standwatch.engine.transitions import send
from standwatch.engine.work import RunReader, Work
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step
from standwatch.policy import evidence
from standwatch.policy.evidence import Finding
from standwatch.policy.machine import events, next_steps, takes_back
from standwatch.policy.reading_index import ReadingIndex
from standwatch.spec.expressions import compiled
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import problems, proposals, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx, chunks

Steps = Sequence[tuple[Proposal, Step]]
SWEEP_FIRST = 2.0
"""Seconds before an executor is woken for a rollback. The sweep makes it sooner, and without Prefect."""
_OUTAGE = 120  # seconds. A sender's retries bridge a shorter one


async def check(engine: Engine, run_id: str, due: Collection[StoredAction], look: Look) -> None:
    """Does what is due for these steps of one run."""
    ids, proposal_ids = {each.id for each in due}, {each.proposal_id for each in due}
    run, found = await engine.store.read(
        lambda tx: (runs.need(tx, run_id), proposals.among(tx, proposal_ids))
    )
    steps = [(each, step) for each in found for step in each.steps if step.id in ids]
    if waits := [each for each in steps if each[1].state is S.WAITING]:
        await engine.store.write(Commit.VERIFY, lambda tx: _end_waits(tx, waits), run.agent)
    if verifying := [each for each in steps if each[1].state is S.VERIFYING]:
        await _judge(engine, run, verifying, look)
    if ended := [each for each in steps if each[1].state in (S.VERIFIED, S.STALE)]:
        await returns.watch(engine, ended)


async def contradicted_by(work: Work, drafts: Sequence[Proposal]) -> dict[str, frozenset[str]]:
    """For each draft's id, `evidence.contradicted` of the last verified proposal for its problem.

    One that is verified after this read was verified after the drafts' readings, which then say nothing about it.
    """
    spec = work.current_spec
    polled = [each for each in drafts if each.source in work.spec.polled]
    if not polled or not any(each.block.verify for each in spec.actions.values()):
        return {}
    found = await work.engine.store.read(lambda tx: [proposals.last_verified(tx, each) for each in polled])
    return {
        later.id: evidence.contradicted(spec, earlier, later)
        for earlier, later in zip(found, polled, strict=True)
        if earlier
    }


async def _judge(engine: Engine, run: Run, steps: Steps, look: Look) -> None:
    """Expressions are evaluated before the write, which adds only what intake has stored about each problem."""
    store = engine.store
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
    read = await asyncio.gather(*(look.read(spec, name, run.id) for name in names))
    fresh = dict(zip(names, read, strict=True))
    findings = await _findings(engine, spec, steps, fresh, look)
    changes = {step.id: reverts.to_ask(spec, proposal, step) for proposal, step in steps}
    answers: dict[str, Finding | None] = {}

    def must_ask(step: Step, finding: Finding | None) -> bool:
        return bool(finding and finding.verdict == "good" and changes[step.id] and step.id not in answers)

    def report(part: Collection[str], step_ids: Collection[str], tx: Tx) -> Steps:
        left = []
        for proposal in proposals.among(tx, part):  # again, for their problems' present status
            for step in (each for each in proposal.steps if each.id in step_ids):
                outage = _outage(step, engine.started)
                finding = findings[step.id] or _judge_alert(
                    tx, spec, proposal, fresh, outage.get("deaf_until")
                )
                if must_ask(step, finding):
                    left.append((proposal, step))
                    continue
                finding = answers.get(step.id) or finding
                has_undo = step.plan is not None and step.plan.undo is not None
                _report(tx, proposal, events.Checked(step.id, spec, finding, has_undo, outage))
        return left

    async def write(some: Steps) -> Steps:
        """Leaves out, and returns, those whose alert has resolved but whose target has yet to be asked."""
        ids, left = {step.id for _, step in some}, list[tuple[Proposal, Step]]()
        for part in chunks(dict.fromkeys(proposal.id for proposal, _ in some)):
            left += await store.write(Commit.VERIFY, functools.partial(report, part, ids), run.agent)
        return left

    good = [(proposal, step) for proposal, step in steps if must_ask(step, findings[step.id])]
    good += await write(
        [(proposal, step) for proposal, step in steps if not must_ask(step, findings[step.id])]
    )
    to_ask = {step.id: (proposal, change) for proposal, step in good if (change := changes[step.id])}
    answers |= await reverts.ask(RunReader(engine, run, spec), to_ask, look)
    await write(good)


async def _findings(
    engine: Engine,
    spec: Spec,
    steps: Steps,
    fresh: Mapping[str, ReadingIndex],
    look: Look,
) -> dict[str, Finding | None]:
    """By each step's id. None where the readings alone do not tell."""
    sources = {name: seen for each in fresh.values() for name, seen in each.as_sources.items()}
    asked = [each for each, step in steps if not step.verification["source"] and recheck.to_ask(spec, each)]
    members: dict[str, dict[str, float]] = {}
    if asked:
        members = await engine.store.read(lambda tx: {each.id: problems.members(tx, each) for each in asked})
    verifier, found = look.verifier(spec), dict[str, Finding | None]()
    for proposal, step in steps:
        if source := step.verification["source"]:
            found[step.id] = verifier.judge(step, proposal, fresh[source], sources)
        elif alertmanager := recheck.to_ask(spec, proposal):
            rule = spec.rules.get(proposal.rule)
            found[step.id] = evidence.judge_listed(rule, proposal, fresh[alertmanager], members[proposal.id])
        else:
            found[step.id] = None
    return found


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
    tx: Tx, spec: Spec, proposal: Proposal, fresh: Mapping[str, ReadingIndex], deaf_until: float | None
) -> Finding:
    if alertmanager := recheck.to_ask(spec, proposal):
        return evidence.judge_unlisted(proposal, fresh[alertmanager].reading)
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
