"""What each action state means for the guards, for the other steps of its proposal and for the run."""

from collections.abc import Collection

from standwatch.model import ActionState as S
from standwatch.model import RunStatus

NOT_STARTED = frozenset({S.PENDING, S.AWAITING_APPROVAL})
CALLING = frozenset({S.APPLYING, S.ROLLING_BACK})
IN_PROGRESS = NOT_STARTED | CALLING | {S.VERIFYING, S.ROLLBACK_PENDING}
UNSETTLED = frozenset({S.UNKNOWN, S.ROLLBACK_UNKNOWN})
OPEN = IN_PROGRESS | UNSETTLED
LANDED = frozenset({S.APPLIED, S.VERIFIED, S.INEFFECTIVE, S.ROLLED_BACK, S.UNVERIFIED, S.SIMULATED})
STARTS_COOLDOWN = LANDED | {S.REJECTED, S.EXPIRED}
SPENDS_BUDGET = LANDED | (OPEN - NOT_STARTED)
SUCCEEDED = frozenset({S.APPLIED, S.VERIFIED, S.SIMULATED})
WENT_BADLY = frozenset({S.FAILED, S.INEFFECTIVE, S.ROLLED_BACK})
FAILS_RUN = WENT_BADLY | UNSETTLED
FINISHED_RUN = frozenset({RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED})


def run_status(states: Collection[S], *, cancelled: bool, failed: bool) -> RunStatus:
    """The status of a run that has decided, from the states of its actions.

    `failed`: a stage failed, or a change was left in place.
    """
    if S.AWAITING_APPROVAL in states:
        return RunStatus.AWAITING_APPROVAL
    if not IN_PROGRESS.isdisjoint(states):
        return RunStatus.RUNNING
    if cancelled:
        return RunStatus.CANCELLED
    if failed or not FAILS_RUN.isdisjoint(states):
        return RunStatus.FAILED
    return RunStatus.COMPLETED
