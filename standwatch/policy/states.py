"""What each action state means for the guards, for a list of steps and for the run."""

from collections.abc import Collection

from standwatch.model import ActionState as S
from standwatch.model import RunStatus

NOT_STARTED = frozenset({S.PENDING, S.AWAITING_APPROVAL})
OPEN = NOT_STARTED | {S.APPLYING, S.VERIFYING, S.UNKNOWN}
LANDED = frozenset({S.APPLIED, S.VERIFIED, S.INEFFECTIVE, S.ROLLED_BACK, S.UNVERIFIED, S.SIMULATED})
STARTS_COOLDOWN = LANDED | {S.REJECTED, S.EXPIRED}
SPENDS_BUDGET = LANDED | {S.APPLYING, S.VERIFYING, S.UNKNOWN}
LETS_NEXT_STEP_START = frozenset({S.APPLIED, S.VERIFIED, S.SIMULATED})
WENT_BADLY = frozenset({S.FAILED, S.INEFFECTIVE, S.ROLLED_BACK})
FAILS_RUN = WENT_BADLY | {S.UNKNOWN}
FINISHED_RUN = frozenset({RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED})


def run_status(states: Collection[S], *, cancelled: bool, stage_failed: bool) -> RunStatus:
    """The status of a run that has decided, from the states of its actions."""
    if S.AWAITING_APPROVAL in states:
        return RunStatus.AWAITING_APPROVAL
    if not {S.PENDING, S.APPLYING, S.VERIFYING}.isdisjoint(states):
        return RunStatus.RUNNING
    if cancelled:
        return RunStatus.CANCELLED
    if stage_failed or not FAILS_RUN.isdisjoint(states):
        return RunStatus.FAILED
    return RunStatus.COMPLETED
