"""The last look before a change: is it still allowed, and is the problem still there?"""

import asyncio
import time

from standwatch.engine import observe
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import candidate
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Proposal, Reading
from standwatch.policy import evidence, guards, rules
from standwatch.store import readings, signals
from standwatch.store.commits import Commit
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx

_FRESH = 5.0  # seconds for which a reading needs no second look, unless a person was waited for


async def polled_problem_has_gone(work: Work, step: StoredAction) -> str | None:
    """Only a list's first step asks: the later ones follow a step that may well have solved the problem."""
    source = step.proposal["source"]
    if not Terms.of(step).first or source not in work.spec.polled or step.simulated:
        return None
    if not step.approved and work.engine.store.clock() - work.run.stages["observe"]["at"] < _FRESH:
        return None
    rule = work.spec.rules[step.rule]
    names = dict.fromkeys([source, *rules.sources_needed(work.spec, [source])])
    fresh = await asyncio.gather(*(_reread(work, name, step) for name in names))
    sources = {name: seen for name, seen in (await work.sources()).items() if name not in names}
    sources |= rules.sources_of(fresh)
    return evidence.problem_has_gone(rule, Proposal.from_json(step.proposal), fresh[0], sources)


def in_store(tx: Tx, work: Work, step: StoredAction) -> tuple[S, str] | None:
    """What the store alone can say against the step, by the guards of the current spec."""
    spec, proposal = work.current_spec, Proposal.from_json(step.proposal)
    if spec.simulated and not step.simulated:
        return S.BLOCKED, "the agent is now in simulation mode"
    if Terms.of(step).first:
        if step.approved and step.expires_at is not None and tx.now > step.expires_at:
            return S.EXPIRED, "the approval expired before the change could be made"
        seen = proposal.observation
        pushed = seen.alert and not proposal.by_model and proposal.source not in work.spec.polled
        if pushed and (latest := signals.alert_status(tx, step.agent, seen)) != seen.status:
            return S.STALE, "the alert has resolved" if latest == "resolved" else "the alert is firing again"
    reason = guards.check(candidate(step), spec, StoredLedger(tx, step.agent, step.simulated), tx.now)
    return None if reason is None else (S.BLOCKED, reason)


async def _reread(work: Work, source: str, step: StoredAction) -> Reading:
    """Actions that ask at the same moment share one read."""

    async def read() -> Reading:
        reading = await observe.read(work.engine, work.spec, source)
        row = readings.row(step.agent, step.run_id, "recheck", reading)
        await work.write(Commit.RECHECK, lambda tx: readings.add(tx, [row]))
        return reading

    began, _ = work.rereads.get(source, (None, None))
    if began is None or time.monotonic() - began > 0.25:
        work.rereads[source] = time.monotonic(), asyncio.create_task(read())
    return await asyncio.shield(work.rereads[source][1])
