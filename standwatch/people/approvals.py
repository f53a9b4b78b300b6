"""A person's yes or no. The API, the CLI and Prefect's form all end here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from standwatch.engine import views
from standwatch.engine.engine import Engine
from standwatch.engine.sweep import expire, resume
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import label, move, note_approval
from standwatch.model import ActionState as S
from standwatch.spec import secrets
from standwatch.store import actions, runs
from standwatch.store.commits import Commit
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx

_TO_APPLY = 60.0  # an approval given at the last moment is still good for this many seconds


class NotFound(Exception):
    pass


class Conflict(Exception):
    """The request does not fit the state that things are in. The message says why."""


@dataclass(frozen=True)
class Decision:
    approve: bool
    by: str
    authenticated: bool = False
    reason: str | None = None
    only: Collection[str] | None = None
    """Action ids. Naming one step decides its whole list."""
    plan_hash: str | None = None
    shown: Mapping[str, str | None] | None = None
    """The plan hash of each action that a form showed. Others are left waiting."""


async def decide(engine: Engine, run_id: str, decision: Decision) -> None:
    """Raises NotFound or Conflict."""
    refusal = await engine.store.write(Commit.DECISION, lambda tx: record(tx, engine, run_id, decision))
    if refusal is not None:
        raise refusal


def record(tx: Tx, engine: Engine, run_id: str, decision: Decision) -> Exception | None:
    """A refusal is returned, not raised, since an expiry that it found must still be committed."""
    run = runs.get(tx, run_id)
    if run is None:
        return NotFound(f"there is no run {run_id}")
    expire(tx, run_id)
    waiting = actions.waiting(tx, run_id)
    chosen = _chosen(tx, run_id, waiting, decision)
    if isinstance(chosen, Exception):
        return chosen
    current = engine.agents.get(run.agent)
    needed = max(Terms.of(chosen[0]).approvers, current.safety.approvers if current else 1)
    if decision.approve and (refusal := _reason_to_refuse(tx, chosen, decision, needed)):
        tx.audit(decision.by, "approval_refused", agent=run.agent, run_id=run_id, reason=refusal)
        return Conflict(refusal)
    for action in chosen:
        if not decision.approve:
            move(tx, action, S.REJECTED, decision.reason or f"rejected by {decision.by}", actor=decision.by)
        elif decision.by not in _approvers(action):
            _approve(tx, action, decision, needed)
    verdict = "approved" if decision.approve else "rejected"
    told = {
        "status": verdict,
        "by": decision.by,
        "reason": decision.reason,
        "actions": [each.id for each in chosen],
    }
    tx.emit(run.agent, run_id, "approval", told)
    if len(actions.waiting(tx, run_id)) < len(waiting):
        resume(tx, run_id)
    return None


def _chosen(
    tx: Tx, run_id: str, waiting: list[StoredAction], decision: Decision
) -> list[StoredAction] | Exception:
    chosen = waiting
    if decision.shown is not None:
        chosen = [each for each in waiting if decision.shown.get(each.id, "") == each.plan_hash]
    if decision.only is not None:
        known = {each.id: each for each in actions.of_run(tx, run_id)}
        for wanted in decision.only:
            if wanted not in known:
                return NotFound(f"the run has no action {wanted}")
            if known[wanted].state is not S.AWAITING_APPROVAL:
                return Conflict(
                    f"the action {wanted} is not waiting for approval: it is {known[wanted].state}"
                )
        units = {known[wanted].unit for wanted in decision.only}
        chosen = [each for each in waiting if each.unit in units]
    if not chosen:
        found = sorted(actions.counts(tx, run_id))
        detail = f"its actions are {', '.join(found)}" if found else f"it is {runs.need(tx, run_id).status}"
        return Conflict(
            "no action was chosen" if waiting else f"the run is not waiting for approval: {detail}"
        )
    accepted = {views.plan_hash(chosen), views.plan_hash(waiting)}
    if len({each.unit for each in chosen}) == 1:
        accepted |= {each.plan_hash for each in chosen}
    if decision.plan_hash is not None and decision.plan_hash not in accepted:
        return Conflict("plan_hash does not match what now waits. Look at the run again")
    return chosen


def _reason_to_refuse(tx: Tx, chosen: Sequence[StoredAction], decision: Decision, needed: int) -> str | None:
    if any(each.changes for each in chosen) and (halt := StoredLedger(tx, chosen[0].agent).halt()):
        return f"halted by {halt.by}, so nothing can be approved. The action keeps waiting"
    if needed > 1 and not decision.authenticated:
        return (
            f"this needs {needed} different people, each known by a token (STANDWATCH_TOKENS). "
            "Approve in the console, or with `standwatch approve`"
        )
    if all(decision.by in _approvers(each) for each in chosen):
        return f"{decision.by} has already approved this. It needs {needed} different people"
    return None


def _approvers(action: StoredAction) -> list[str]:
    return [each["by"] for each in action.approvals]


def _approve(tx: Tx, action: StoredAction, decision: Decision, needed: int) -> None:
    given = {
        "by": decision.by,
        "at": tx.now,
        "reason": secrets.mask(decision.reason),
        "plan_hash": action.plan_hash,
    }
    approvals = [*action.approvals, given]
    where = {"agent": action.agent, "run_id": action.run_id, "action_id": action.id}
    tx.audit(decision.by, "approved", **where, subject=label(action), reason=decision.reason)
    if len(approvals) < needed:
        actions.swap(
            tx, action, {"approvals": approvals, "reason": f"{len(approvals)} of {needed} approvals"}
        )
        return
    until = max(action.expires_at or 0, tx.now + _TO_APPLY)
    move(tx, action, S.PENDING, approvals=approvals, approved=True, expires_at=until)
    if Terms.of(action).last:
        note_approval(tx, action)
