"""Calls a target, and tells what came of it. A write is repeated only where that is known to be safe."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from standwatch.engine.binding import Bound
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Receipt, Status, Step
from standwatch.plugin import Permanent, Refused, Stale, Transient, describe
from standwatch.spec import jsonvalues, secrets
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx


class Call(NamedTuple):
    work: Work
    step: Step
    bound: Bound
    change: Json
    key: str


class Outcome(NamedTuple):
    result: Status
    receipt: Json = None
    target_down: bool = False


async def write(call: Call, *, unsure: bool = False) -> Outcome:
    """`unsure`: an earlier try may have landed."""
    bound = call.bound
    for attempt in range(bound.retries + 1):
        asked = None
        try:
            async with asyncio.timeout(bound.timeout):
                return Outcome(Status(S.APPLIED), _stored(await bound.plugin.apply(call.change, call.key)))
        except Transient as error:
            reason, asked = describe(error), error.retry_after
        except (Permanent, Stale) as error:
            landed = await _look_up(call) if unsure else False
            if landed is not False:
                return _confirmed(landed) if landed else _unknown(call, describe(error))
            return Outcome(_refusal(error))
        except (Exception, SystemExit) as error:
            reason, unsure = describe(error), True
            if landed := await _look_up(call):
                return _confirmed(landed)
            if landed is None and not bound.plugin.idempotent:
                break
        if attempt < bound.retries:
            await asyncio.sleep(bound.delay(attempt, asked))
            if stop := await _reason_to_stop(call):
                return _unknown(call, f"{reason}; then {stop.reason}") if unsure else Outcome(stop)
    return (
        _unknown(call, reason) if unsure else Outcome(Status(S.FAILED, Code.TARGET_ERROR, reason), None, True)
    )


async def after_crash(call: Call) -> Outcome | None:
    """What became of a write whose receipt was never stored. None if the target says that it did not land."""
    landed = await _look_up(call)
    if landed is not None:
        return _confirmed(landed) if landed else None
    if call.bound.plugin.idempotent and not await _reason_to_stop(call):
        return await write(call, unsure=True)
    reason = "the process stopped while it made this change, and the target cannot tell if it landed"
    return _unknown(call, reason, Code.INTERRUPTED)


async def store_outcome(work: Work, name: Commit, record: Callable[[Tx], object]) -> None:
    """Outlast a short outage of the database: a receipt that is lost makes the outcome unknown."""
    deadline = time.monotonic() + 120
    while True:
        try:
            await work.write(name, record)
            return
        except StoreUnavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.5)


async def _look_up(call: Call) -> Receipt | bool | None:
    for attempt in range(call.bound.retries + 1):
        try:
            async with asyncio.timeout(call.bound.timeout):
                return await call.bound.plugin.lookup(call.change, call.key)
        except (Transient, TimeoutError):
            await asyncio.sleep(call.bound.delay(attempt))
        except Exception:
            break
    return None


async def _reason_to_stop(call: Call) -> Status | None:
    """A halt or a cancel since the last try. A cancel does not stop a rollback."""
    work, step = call.work, call.step

    def read(tx: Tx) -> Status | None:
        runs.check(tx, work.lease)
        if step.changes and (halt := StoredLedger(tx, work.run.agent).halt()):
            return Status(S.BLOCKED, Code.HALT, f"halted by {halt.by}")
        if step.state in (S.PENDING, S.APPLYING) and (by := runs.need(tx, work.run.id).cancelled_by):
            return Status(S.CANCELLED, Code.BY_PERSON, f"cancelled by {by}")
        return None

    return await work.engine.store.read(read)


def _refusal(error: Permanent | Stale) -> Status:
    if isinstance(error, Stale):
        return Status(S.STALE, Code.TARGET_MOVED, describe(error))
    if isinstance(error, Refused):
        return Status(S.BLOCKED, Code.LIMIT, describe(error))
    return Status(S.FAILED, Code.TARGET_ERROR, describe(error))


def _confirmed(landed: Receipt | bool) -> Outcome:
    receipt = landed if isinstance(landed, Receipt) else Receipt("the target confirms it")
    reason = "no answer was stored, so the target was asked: it landed"
    return Outcome(Status(S.APPLIED, Code.LOOKED_UP, reason), _stored(receipt))


def _unknown(call: Call, reason: str, code: Code = Code.NO_ANSWER) -> Outcome:
    """A notification or a read that may not have gone through leaves nothing to settle."""
    return Outcome(Status(S.UNKNOWN if call.step.changes else S.FAILED, code, reason), target_down=True)


def _stored(receipt: object) -> Json:
    if not isinstance(receipt, Receipt):  # a third party's `apply` may return nothing
        return None
    return secrets.mask(jsonvalues.clean({"summary": receipt.summary, "detail": receipt.detail}))
