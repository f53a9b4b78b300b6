"""What time alone brings about: expiry and verification.

Any number of processes may sweep. Each item is claimed by moving its due time, so one that is dropped
by a crash comes round again.
"""

from standwatch.engine import verify
from standwatch.engine.engine import Engine
from standwatch.engine.loops import Sweep
from standwatch.engine.transitions import move
from standwatch.model import ActionState as S
from standwatch.model import RunStatus
from standwatch.store import actions, runs
from standwatch.store.commits import Commit
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx


class Sweeper(Sweep):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine

    async def start_due(self) -> None:
        """Start what is due, without waiting for it: one slow source or service must not hold up the rest."""
        store, agents = self._engine.store, list(self._engine.agents)
        due = await store.read(lambda tx: actions.to_check(tx, agents))
        if any(action.state is S.AWAITING_APPROVAL for action in due):
            await store.write(Commit.EXPIRE, self._expire)
        if any(action.state is S.VERIFYING for action in due):
            for run_id, steps in (await store.write(Commit.UPKEEP, self._claim_checks)).items():
                self._start(run_id, verify.check(self._engine, steps))

    def _expire(self, tx: Tx) -> None:
        due = actions.to_check(tx, list(self._engine.agents))
        for run_id in {action.run_id for action in due if action.state is S.AWAITING_APPROVAL}:
            expire(tx, run_id)

    def _claim_checks(self, tx: Tx) -> dict[str, list[StoredAction]]:
        claimed: dict[str, list[StoredAction]] = {}
        for action in actions.to_check(tx, list(self._engine.agents)):
            if action.state is S.VERIFYING and action.run_id not in self._under_way:
                actions.swap(tx, action, {"check_at": tx.now + self._engine.lease_seconds})
                claimed.setdefault(action.run_id, []).append(action)
        return claimed


def expire(tx: Tx, run_id: str) -> None:
    overdue = [each for each in actions.waiting(tx, run_id) if (each.expires_at or 0) <= tx.now]
    for action in overdue:
        move(tx, action, S.EXPIRED, "nobody approved it in time")
    if overdue:
        tx.emit(
            overdue[0].agent,
            run_id,
            "approval",
            {"status": "expired", "actions": [each.id for each in overdue]},
        )
        resume(tx, run_id)


def resume(tx: Tx, run_id: str) -> None:
    """Hand the run back to an executor, which also gives it its final status."""
    run = runs.need(tx, run_id)
    if run.status is RunStatus.AWAITING_APPROVAL and not actions.waiting(tx, run_id):
        runs.set_status(tx, run, RunStatus.RUNNING)
    runs.wake(tx, run_id)
