"""Asks a step's plug-in what it would do."""

import asyncio
import contextlib
from typing import NamedTuple

from standwatch.engine import binding
from standwatch.engine.binding import Bound
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Plan, Proposal, Status, Step
from standwatch.plugin import Permanent, Refused, Stale, Transient, describe
from standwatch.policy.machine import asking
from standwatch.spec import jsonvalues, secrets
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import note_health


class Prepared(NamedTuple):
    shown: Plan | Status
    """The plan with any secret masked, or why there is none."""
    bound: Bound | None = None
    change: Json = None
    """As the plug-in gave it."""


async def plan(work: Work, proposal: Proposal, step: Step) -> Prepared:
    try:
        bound = await binding.bind(work, proposal, step)
        made = await _with_retries(bound)
        shown = secrets.mask(jsonvalues.clean({name: getattr(made, name) for name in Plan.__slots__}))
    except StoreUnavailable:
        raise
    except Stale as error:
        return Prepared(Status(S.STALE, Code.TARGET_MOVED, describe(error)))
    except Refused as error:
        return Prepared(Status(S.BLOCKED, Code.LIMIT, describe(error)))
    except (Exception, SystemExit) as error:
        reason = describe(error)
        if not isinstance(error, Permanent):
            await work.write(
                Commit.UPKEEP, lambda tx: note_health(tx, proposal.agent, f"target:{step.action}", reason)
            )
        return Prepared(Status(S.FAILED, Code.PLAN_FAILED, f"could not plan: {reason}"))
    return Prepared(Plan(**shown), bound, made.change)


async def plan_later_steps(work: Work, proposal: Proposal, step: Step) -> dict[str, Plan | Status]:
    return {each.id: (await plan(work, proposal, each)).shown for each in asking.to_plan(proposal, step)}


async def _with_retries(bound: Bound) -> Plan:
    async def once() -> Plan:
        async with asyncio.timeout(bound.timeout):
            return await bound.plugin.plan()

    for attempt in range(bound.retries):
        with contextlib.suppress(Transient, TimeoutError):
            return await once()
        await asyncio.sleep(bound.delay(attempt))
    return await once()
