"""The last look at a problem before a change. `progress.looks_at_problem` says which steps take it."""

import asyncio
import time

from standwatch.engine import observe
from standwatch.engine.work import Work
from standwatch.intake.formats.delivery import is_from_alertmanager
from standwatch.model import Proposal, Status, Step
from standwatch.policy import evidence, rules
from standwatch.policy.reading_index import ReadingIndex
from standwatch.policy.runbook import progress
from standwatch.spec.spec import Spec
from standwatch.store import problems, proposals, signals
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

_FRESH = 5.0  # seconds for which a reading needs no second look, unless a person or a change came since


async def ask_outside(work: Work, proposal: Proposal, step: Step, *, again: bool = False) -> Status | None:
    """Read a polled source again, or ask Alertmanager. Gives a status if the problem is no longer there."""
    source, spec = proposal.source or "", work.spec
    if proposal.simulated or not progress.looks_at_problem(proposal, step):
        return None
    if alertmanager := to_ask(spec, proposal):
        index = await _reread(work, alertmanager)
        members = await work.engine.store.read(lambda tx: problems.members(tx, proposal))
        listed = evidence.judge_listed(spec.rules.get(proposal.rule), proposal, index, members)
        return evidence.alert_has_gone(proposal, listed or evidence.judge_unlisted(proposal, index.reading))
    if source not in spec.polled:
        return None
    waited = (
        again or step.approved or any(each.changes and progress.had_its_turn(each) for each in proposal.steps)
    )
    if not waited and work.engine.store.clock() - work.run.stages["observe"]["at"] < _FRESH:
        return None
    names = dict.fromkeys([source, *rules.sources_needed(spec, [source])])
    fresh = await asyncio.gather(*(_reread(work, name) for name in names))
    sources = {name: seen for name, seen in (await work.sources()).items() if name not in names}
    for each in fresh:
        sources |= each.as_sources
    return evidence.series_has_gone(spec.rules[proposal.rule], proposal, fresh[0], sources)


def ask_store(tx: Tx, work: Work, proposal: Proposal, step: Step, sources: rules.Sources) -> Status | None:
    """By the signals that have been pushed to us. `proposal` must have been read in this transaction."""
    if not (evidence.goes_by_signals(work.spec, proposal) and progress.looks_at_problem(proposal, step)):
        return None
    if gone := evidence.alert_has_gone(proposal, evidence.judge_alert(signals.status_of(tx, proposal))):
        return gone
    if not step.approved or not proposal.observation.alert or proposal.problem_status != "open":
        return None
    if proposal.observation.identity in (members := problems.members(tx, proposal)):
        return None
    others = [each for each in proposals.observed_since(tx, proposal) if each.identity in members]
    return evidence.plan_was_for_another(work.spec, proposal, step, others, sources)


def to_ask(spec: Spec, proposal: Proposal) -> str | None:
    """The source's name for `signals.alertmanager`, if that knows this proposal's alert."""
    seen = proposal.observation
    knows = (
        evidence.goes_by_signals(spec, proposal) and seen.status == "firing" and is_from_alertmanager(seen)
    )
    return spec.alertmanager.name if spec.alertmanager and knows else None


async def _reread(work: Work, source: str) -> ReadingIndex:
    """Actions that ask at the same moment share one read."""

    async def read() -> ReadingIndex:
        reading = await observe.read(work.engine, work.spec, source)
        to_keep = await observe.packed(work.engine, work.spec, [reading])
        await work.write(
            Commit.RECHECK, lambda tx: observe.keep(tx, work.spec, work.run.id, "recheck", to_keep)
        )
        return ReadingIndex(reading)

    began, _ = work.rereads.get(source, (None, None))
    if began is None or time.monotonic() - began > 0.25:
        work.rereads[source] = time.monotonic(), asyncio.create_task(read())
    return await asyncio.shield(work.rereads[source][1])
