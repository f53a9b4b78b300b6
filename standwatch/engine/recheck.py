"""The last look at a problem before a change. Only a proposal's first step takes it, since the later ones follow
a step that may well have solved the problem."""

import asyncio
import time

from standwatch.engine import observe
from standwatch.engine.work import Work
from standwatch.model import Proposal, Reading, Status, Step
from standwatch.policy import evidence, rules
from standwatch.store import readings, signals
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

_FRESH = 5.0  # seconds for which a reading needs no second look, unless a person was waited for


async def polled_problem_has_gone(work: Work, proposal: Proposal, step: Step) -> Status | None:
    source = proposal.source or ""
    if step is not proposal.steps[0] or source not in work.spec.polled or proposal.simulated:
        return None
    if not step.approved and work.engine.store.clock() - work.run.stages["observe"]["at"] < _FRESH:
        return None
    names = dict.fromkeys([source, *rules.sources_needed(work.spec, [source])])
    fresh = await asyncio.gather(*(_reread(work, name) for name in names))
    sources = {name: seen for name, seen in (await work.sources()).items() if name not in names}
    sources |= rules.sources_of(fresh)
    return evidence.series_has_gone(work.spec.rules[proposal.rule], proposal, fresh[0], sources)


def alert_has_gone(tx: Tx, work: Work, proposal: Proposal, step: Step) -> Status | None:
    if step is not proposal.steps[0] or not evidence.goes_by_alerts(work.spec, proposal):
        return None
    return evidence.alert_has_gone(proposal, signals.is_firing(tx, proposal))


async def _reread(work: Work, source: str) -> Reading:
    """Actions that ask at the same moment share one read."""

    async def read() -> Reading:
        reading = await observe.read(work.engine, work.spec, source)
        row = readings.row(work.run.agent, work.run.id, "recheck", reading)
        await work.write(Commit.RECHECK, lambda tx: readings.add(tx, [row]))
        return reading

    began, _ = work.rereads.get(source, (None, None))
    if began is None or time.monotonic() - began > 0.25:
        work.rereads[source] = time.monotonic(), asyncio.create_task(read())
    return await asyncio.shield(work.rereads[source][1])
