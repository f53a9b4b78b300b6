"""Calls a target, and tells what came of it. A write is repeated only where that is known to be safe."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from standwatch.engine.binding import Bound
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Json, Receipt
from standwatch.plugin import Permanent, Refused, Stale, Transient, describe
from standwatch.spec import jsonvalues, secrets
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx


@dataclass(frozen=True)
class Outcome:
    state: S
    reason: str | None = None
    receipt: Receipt | None = None
    target_down: bool = False

    @property
    def stored_receipt(self) -> dict[str, Json] | None:
        if not isinstance(self.receipt, Receipt):
            return None
        stored: dict[str, Json] = jsonvalues.clean(
            {"summary": self.receipt.summary, "detail": self.receipt.detail}
        )
        return secrets.mask(stored)


async def write(
    work: Work, step: StoredAction, bound: Bound, change: Json, key: str, *, unsure: bool = False
) -> Outcome:
    """`unsure`: an earlier try may have landed."""
    for attempt in range(bound.retries + 1):
        asked = None
        try:
            async with asyncio.timeout(bound.timeout):
                return Outcome(S.APPLIED, receipt=await bound.plugin.apply(change, key))
        except Transient as error:
            reason, asked = describe(error), error.retry_after
        except (Permanent, Stale) as error:
            landed = await look_up(bound, change, key) if unsure else False
            if landed is not False:
                return confirmed(landed) if landed else _unknown(step, describe(error))
            state = (
                S.STALE if isinstance(error, Stale) else S.BLOCKED if isinstance(error, Refused) else S.FAILED
            )
            return Outcome(state, describe(error))
        except (Exception, SystemExit) as error:
            reason, unsure = describe(error), True
            if landed := await look_up(bound, change, key):
                return confirmed(landed)
            if landed is None and not bound.plugin.idempotent:
                break
        if attempt < bound.retries:
            await asyncio.sleep(bound.delay(attempt, asked))
            if stop := await work.engine.store.read(lambda tx: reason_to_stop(tx, work, step)):
                return _unknown(step, f"{reason}; then {stop[1]}") if unsure else Outcome(*stop)
    return _unknown(step, reason) if unsure else Outcome(S.FAILED, reason, target_down=True)


async def after_crash(work: Work, step: StoredAction, bound: Bound, change: Json, key: str) -> Outcome | None:
    """What became of a write whose receipt was never stored. None if the target says that it did not land."""
    landed = await look_up(bound, change, key)
    if landed is not None:
        return confirmed(landed) if landed else None
    if bound.plugin.idempotent and not await work.engine.store.read(
        lambda tx: reason_to_stop(tx, work, step)
    ):
        return await write(work, step, bound, change, key, unsure=True)
    return _unknown(
        step, "the process stopped while it made this change, and the target cannot tell if it landed"
    )


async def look_up(bound: Bound, change: Json, key: str) -> Receipt | bool | None:
    for attempt in range(bound.retries + 1):
        try:
            async with asyncio.timeout(bound.timeout):
                return await bound.plugin.lookup(change, key)
        except (Transient, TimeoutError):
            await asyncio.sleep(bound.delay(attempt))
        except Exception:
            break
    return None


def confirmed(landed: Receipt | bool) -> Outcome:
    receipt = landed if isinstance(landed, Receipt) else Receipt("the target confirms it")
    return Outcome(S.APPLIED, "no answer was stored, so the target was asked: it landed", receipt)


def reason_to_stop(tx: Tx, work: Work, step: StoredAction) -> tuple[S, str] | None:
    runs.check(tx, work.lease)
    if step.changes and (halt := StoredLedger(tx, step.agent).halt()):
        return S.BLOCKED, f"halted by {halt.by}"
    if step.undo is None and (by := runs.need(tx, step.run_id).cancelled_by):
        return S.CANCELLED, f"cancelled by {by}"
    return None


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


def _unknown(step: StoredAction, reason: str) -> Outcome:
    """A notification or a read that may not have gone through leaves nothing to settle."""
    return Outcome(S.UNKNOWN if step.changes else S.FAILED, reason, target_down=True)
