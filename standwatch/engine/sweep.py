"""Does what becomes due with time: it expires approvals and starts verification checks.

Any number of processes may sweep. A check is claimed by moving its due time forward, so one that a crash
interrupts becomes due again.
"""

from standwatch.engine import verify
from standwatch.engine.engine import Engine
from standwatch.engine.loops import Sweep
from standwatch.engine.transitions import send
from standwatch.model import ActionState as S
from standwatch.model import RunStatus
from standwatch.policy.machine import events
from standwatch.store import actions, proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx


class Sweeper(Sweep):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine

    async def start_due(self) -> None:
        """Start what is due, without waiting for it: one slow source or service must not hold up the rest."""
        store, agents = self._engine.store, list(self._engine.agents)
        overdue, due = await store.read(
            lambda tx: (proposals.runs_overdue(tx, agents), actions.to_check(tx, agents))
        )
        if overdue:
            await store.write(Commit.EXPIRE, lambda tx: [expire(tx, run_id) for run_id in overdue])
        if due:
            for run_id, ids in (await store.write(Commit.UPKEEP, self._claim_checks)).items():
                self._start(run_id, verify.check(self._engine, run_id, ids))

    def _claim_checks(self, tx: Tx) -> dict[str, list[str]]:
        due = [
            each
            for each in actions.to_check(tx, list(self._engine.agents))
            if each.run_id not in self._under_way
        ]
        actions.postpone_checks(tx, [each.id for each in due], tx.now + self._engine.lease_seconds)
        claimed: dict[str, list[str]] = {}
        for action in due:
            claimed.setdefault(action.run_id, []).append(action.proposal_id)
        return claimed


def expire(tx: Tx, run_id: str) -> list[str]:
    """Gives the ids of the run's actions that have now expired."""
    waiting = proposals.waiting_in_run(tx, run_id)
    expired = [step.id for each in waiting for step in send(tx, each, events.Expired())[1].moved]
    if expired:
        tx.emit(waiting[0].agent, run_id, "approval", {"status": "expired", "actions": expired})
        resume(tx, run_id)
    return expired


def resume(tx: Tx, run_id: str) -> None:
    """Make the run ready for an executor, which also gives it its final status."""
    run = runs.need(tx, run_id)
    if run.status is RunStatus.AWAITING_APPROVAL and not actions.counts(tx, run_id)[S.AWAITING_APPROVAL]:
        runs.set_status(tx, run, RunStatus.RUNNING)
    runs.wake(tx, run_id)
