"""Calls a target, and tells what came of it. A write is repeated only where that is known to be safe."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import structlog

from standwatch.engine import recheck
from standwatch.engine.binding import Bound, SendingHook
from standwatch.engine.transitions import send
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Proposal, Receipt, Status, Step
from standwatch.plugin import Permanent, Refused, Stale, Transient, describe
from standwatch.policy import guards
from standwatch.policy.guards import Candidate
from standwatch.policy.machine import events, takes_back
from standwatch.spec import jsonvalues, limits, secrets
from standwatch.store import proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger
from standwatch.store.runs import LeaseLost
from standwatch.store.transaction import Tx

_SLOW_SEND = 0.05  # seconds after which a call that is still being written lets the next one go
log = structlog.get_logger()


class Call(NamedTuple):
    work: Work
    proposal: Proposal
    step: Step
    """As it was before the call: pending for a first try."""
    bound: Bound
    change: Json
    key: str


class Outcome(NamedTuple):
    result: Status
    receipt: Json = None
    target_down: bool = False


class _Try:
    """One try of a call. If the plug-in announces its sending, this stores the intent at that moment."""

    def __init__(self, call: Call, *, has_intent: bool) -> None:
        self._call, self._holds_slot, self._needs_intent = call, False, not has_intent
        self.left = not call.bound.plugin.announces_sending
        self.began = time.monotonic()

    async def run(self) -> Receipt:
        call, hook = self._call, self._call.bound.plugin.context.sending
        if isinstance(hook, SendingHook):
            hook.before = self._before_sending
        try:
            async with asyncio.timeout(call.bound.timeout):
                return await call.bound.plugin.apply(call.change, call.key)
        except (StoreUnavailable, LeaseLost, Permanent, Stale, Transient):
            raise
        except Exception as error:
            raise error if self.left else Transient(describe(error)) from None
        finally:
            self._free_slot()

    async def take_back_intent(self) -> None:
        """After a try that certainly had no effect, so that a crash before the next leaves no doubt."""
        if self._needs_intent and self.left:
            await self._store(sent=False)

    async def _before_sending(self) -> Callable[[], None]:
        """Only a few calls at once are between their intent and the wire, so a kill finds only those there."""
        if self._needs_intent:
            await self._call.work.engine.send_slots.acquire()
            self._holds_slot = True
            if (await self._store(sent=True)).state is not S.APPLYING:
                raise Refused("it was stopped before it was sent")
            asyncio.get_running_loop().call_later(_SLOW_SEND, self._free_slot)
        self.left = True
        return self._free_slot

    async def _store(self, *, sent: bool) -> Step:
        work, proposal, step_id = self._call.work, self._call.proposal, self._call.step.id
        event = events.Sending(step_id, work.current_spec, sent)
        name = Commit.INTENT if sent else Commit.UPKEEP
        return await work.write(name, lambda tx: send(tx, proposal.id, event)[0].step(step_id), proposal)

    def _free_slot(self) -> None:
        if self._holds_slot:
            self._holds_slot = False
            self._call.work.engine.send_slots.release()


async def write(call: Call, *, unsure: bool = False) -> Outcome:
    """`unsure`: an earlier try may have landed."""
    bound = call.bound
    at_once = call.step.state is not S.PENDING or not bound.plugin.announces_sending
    for attempt in range(bound.retries + 1):
        asked, one = None, _Try(call, has_intent=at_once or unsure)
        try:
            return Outcome(Status(S.APPLIED), _stored(call, await one.run()))
        except (StoreUnavailable, LeaseLost):
            raise
        except Transient as error:
            reason, asked = describe(error), error.retry_after
            await one.take_back_intent()
        except (Permanent, Stale) as error:
            landed = await _look_up(call) if unsure else False
            if landed is not False:
                return _confirmed(call, landed) if landed else _unknown(call, describe(error))
            return Outcome(_refusal(error))
        except (Exception, SystemExit) as error:
            reason, unsure = describe(error), True
            if landed := await _look_up(call, time.monotonic() - one.began):
                return _confirmed(call, landed)
            if landed is None and not bound.plugin.idempotent:
                break
            if (
                landed is False and bound.plugin.lands_within
            ):  # it has been waited out, so it cannot land any more
                reason, unsure = f"{reason}, and the lookup did not find it", False
                await one.take_back_intent()
        if attempt < bound.retries:
            await asyncio.sleep(bound.delay(attempt, asked))
            if stop := await _reason_to_stop(call) or (not unsure and await _reason_not_to_begin(call)):
                return _unknown(call, f"{reason}; then {stop.reason}") if unsure else Outcome(stop)
    return (
        _unknown(call, reason) if unsure else Outcome(Status(S.FAILED, Code.TARGET_ERROR, reason), None, True)
    )


async def after_crash(call: Call) -> Outcome | None:
    """What became of a write whose receipt was never stored. None if the target says that it did not land."""
    landed = await _look_up(call, call.work.engine.store.clock() - call.step.updated)
    if landed is not None:
        return _confirmed(call, landed) if landed else None
    if call.bound.plugin.idempotent and not await _reason_to_stop(call):
        return await write(call, unsure=True)
    reason = "the process stopped while it made this change, and the target cannot tell if it landed"
    return _unknown(call, reason, Code.INTERRUPTED)


async def store_outcome(work: Work, proposal: Proposal, name: Commit, record: Callable[[Tx], object]) -> None:
    """Outlast a short outage of the database: a receipt that is lost makes the outcome unknown."""
    deadline = time.monotonic() + 120
    while True:
        try:
            await work.write(name, record, proposal)
            return
        except StoreUnavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.5)


async def _look_up(call: Call, age: float = math.inf) -> Receipt | bool | None:
    """`age`: the seconds since the call began. While it may still land, a no is not believed."""
    landed, wait = await _ask_target(call), call.bound.plugin.lands_within - max(age, 0)
    if landed is False and wait > 0:
        await asyncio.sleep(wait)
        return await _ask_target(call)
    return landed


async def _ask_target(call: Call) -> Receipt | bool | None:
    for attempt in range(call.bound.retries + 1):
        try:
            async with asyncio.timeout(call.bound.timeout):
                return await call.bound.plugin.lookup(call.change, call.key)
        except Exception as error:
            cause = secrets.mask(describe(error))
            log.warning("a lookup failed", agent=call.proposal.agent, action_id=call.step.id, error=cause)
            if not isinstance(error, Transient | TimeoutError):
                break
        await asyncio.sleep(call.bound.delay(attempt))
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


async def _reason_not_to_begin(call: Call) -> Status | None:
    """Nothing has landed, so the next try is a new change: it needs its problem still, and no freeze."""
    work, step = call.work, call.step
    if not step.changes or takes_back(step):
        return None
    gone = await recheck.ask_outside(work, call.proposal, step, again=True)
    sources = await work.sources_for(call.proposal)

    def read(tx: Tx) -> Status | None:
        latest, ledger = (
            proposals.get(tx, call.proposal.id) or call.proposal,
            StoredLedger(tx, work.run.agent),
        )
        frozen = guards.GUARDS[Code.FREEZE](Candidate.of(latest, step), work.current_spec, ledger, tx.now)
        return (
            recheck.ask_store(tx, work, latest, step, sources)
            or gone
            or (Status(S.BLOCKED, Code.FREEZE, frozen) if frozen else None)
        )

    return await work.engine.store.read(read)


def _refusal(error: Permanent | Stale) -> Status:
    if isinstance(error, Stale):
        return Status(S.STALE, Code.TARGET_MOVED, describe(error))
    if isinstance(error, Refused):
        return Status(S.BLOCKED, Code.LIMIT, describe(error))
    return Status(S.FAILED, Code.TARGET_ERROR, describe(error))


def _confirmed(call: Call, landed: Receipt | bool) -> Outcome:
    receipt = landed if isinstance(landed, Receipt) else Receipt("the target confirms it")
    reason = "no answer was stored, so the target was asked: it landed"
    return Outcome(Status(S.APPLIED, Code.LOOKED_UP, reason), _stored(call, receipt))


def _unknown(call: Call, reason: str, code: Code = Code.NO_ANSWER) -> Outcome:
    """A notification or a read that may not have gone through leaves nothing to settle."""
    return Outcome(
        Status(S.UNKNOWN if call.step.changes else S.FAILED, code, reason), None, code is Code.NO_ANSWER
    )


def _stored(call: Call, receipt: object) -> Json:
    if not isinstance(receipt, Receipt):  # a third party's `apply` may return nothing
        return None
    stored = secrets.mask(jsonvalues.clean({"summary": receipt.summary, "detail": receipt.detail}))
    if call.step.place is None:
        return stored
    output = stored["detail"] if receipt.output is None else secrets.mask(jsonvalues.clean(receipt.output))
    if len(text := jsonvalues.as_text(output)) > limits.OUTPUT_BYTES:
        return stored | {"output": f"…{text[-limits.OUTPUT_BYTES :]}", "cut": True}
    return stored | {"output": output, "cut": receipt.cut}
