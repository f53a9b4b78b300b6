"""Plans a step, and puts its list before a person where one is needed."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Sequence

from standwatch.engine import binding, recheck
from standwatch.engine.binding import Bound
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import label, move
from standwatch.engine.work import Work
from standwatch.fields import format_duration
from standwatch.model import ActionState as S
from standwatch.model import Json, Plan, Proposal
from standwatch.plugin import Permanent, Refused, Stale, Transient, describe
from standwatch.policy import approval, rules
from standwatch.policy.record import Record
from standwatch.spec import jsonvalues, secrets
from standwatch.store import actions
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import note_health
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx


@dataclasses.dataclass(frozen=True)
class Planned:
    bound: Bound
    plan: Plan
    """As the plug-in gave it."""
    stored: dict[str, Json]
    """The columns that show it, with any secret masked."""


async def plan(work: Work, step: StoredAction) -> Planned | None:
    """None if it cannot be planned; the step has then ended, with the reason."""
    try:
        bound, made = await _plan_with_retries(work, step)
        shown = secrets.mask(jsonvalues.clean({name: getattr(made, name) for name in Plan.__slots__}))
    except StoreUnavailable:
        raise
    except (Exception, SystemExit) as error:
        await work.write(Commit.PLAN, lambda tx, error=error: _end(tx, step, error))  # type: ignore[misc]
        return None
    return Planned(bound, made, {"plan": shown, "plan_hash": Plan(**shown).hash(step.target)})


async def ask_if_needed(
    work: Work, unit: Sequence[StoredAction], first: StoredAction, planned: Planned
) -> bool:
    """True if what is left of the list now waits for approval.

    It has one approval if any step needs it, even a step that can no longer run.
    """
    later = [step for step in unit if step.seq > first.seq and not Terms.of(step).on_failure]
    record = Record()
    if any(Terms.of(step).earn_after for step in (first, *later)):
        record = await work.engine.store.read(lambda tx: StoredLedger(tx, first.agent).record(first.rule))
    reason = _reason_to_wait(work, first, planned, record)
    if reason is None and not any(_reason_to_wait(work, step, None, record) for step in later):
        return False
    plans, ended = {first.id: planned}, False
    for step in later:
        own = None if ended or step.state is not S.PENDING else await plan(work, step)
        ended = own is None
        if own is not None:
            plans[step.id] = own
        reason = reason or _reason_to_wait(work, step, own, record)
    if reason is None:
        return False
    await work.write(Commit.PLAN, lambda tx: _ask(tx, work, first, plans, reason))
    return True


def _ask(tx: Tx, work: Work, first: StoredAction, plans: dict[str, Planned], reason: str) -> None:
    if stop := recheck.in_store(tx, work, first):  # do not wake a person for what could not be applied
        move(tx, first, *stop, **plans[first.id].stored)
        return
    expires = tx.now + work.spec.safety.expires
    waiting = []
    for step in actions.of_unit(tx, first.unit):
        if step.state is S.PENDING:
            shown = plans[step.id].stored if step.id in plans else {}
            moved = move(tx, step, S.AWAITING_APPROVAL, reason, expires_at=expires, check_at=expires, **shown)
            waiting += [moved] if moved else []
    if not waiting:
        return
    record = StoredLedger(tx, first.agent).record(first.rule)
    lines = [
        *map(label, waiting),
        f"Why: {first.proposal['why']}",
        f"Record of {first.rule}: {record.describe()}",
        f"Expires in {format_duration(work.spec.safety.expires)}.",
    ]
    tx.tell(first.agent, first.run_id, f"{first.agent}: approval needed", "\n".join(lines))
    tx.emit(
        first.agent,
        first.run_id,
        "approval",
        {"status": "requested", "actions": [each.id for each in waiting]},
    )


def _reason_to_wait(work: Work, step: StoredAction, planned: Planned | None, record: Record) -> str | None:
    terms, proposal = Terms.of(step), Proposal.from_json(step.proposal)
    if step.changes and (restored := work.run.stages.get("restored")):  # see `engine.restoring`
        return str(restored["reason"])
    if terms.must_wait:
        return "the workflow package asks for approval"
    return approval.reason_to_wait(
        binding.block_of(work.spec, step.action),
        work.spec.safety,
        proposal,
        record=record,
        edition=terms.edition,
        plan=planned.plan if planned else None,
        target=step.target,
        scope=planned.bound.scope if planned else rules.scope(proposal.observation, None, proposal.params),
    )


async def _plan_with_retries(work: Work, step: StoredAction) -> tuple[Bound, Plan]:
    bound = await binding.bind(work, step)

    async def once() -> tuple[Bound, Plan]:
        async with asyncio.timeout(bound.timeout):
            return bound, await bound.plugin.plan()

    for attempt in range(bound.retries):
        with contextlib.suppress(Transient, TimeoutError):
            return await once()
        await asyncio.sleep(bound.delay(attempt))
    return await once()


def _end(tx: Tx, step: StoredAction, error: BaseException) -> None:
    reason = describe(error)
    if isinstance(error, Stale) or (isinstance(error, Refused) and step.approved):
        move(tx, step, S.STALE, reason)
    elif isinstance(error, Refused):
        move(tx, step, S.BLOCKED, reason)
    else:
        move(tx, step, S.FAILED, f"could not plan: {reason}")
        if not isinstance(error, Permanent):
            note_health(tx, step.agent, f"target:{step.action}", reason)
