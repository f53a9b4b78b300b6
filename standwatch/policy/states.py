"""What each action state means for the guards, for the other steps of its proposal and for the run."""

from collections.abc import Collection

from standwatch.model import ActionState as S
from standwatch.model import RunStatus, Step

NOT_STARTED = frozenset({S.PENDING, S.AWAITING_APPROVAL})
CALLING = frozenset({S.APPLYING, S.ROLLING_BACK})
TAKING_BACK = frozenset({S.ROLLBACK_PENDING, S.ROLLING_BACK})
IN_PROGRESS = NOT_STARTED | CALLING | TAKING_BACK | {S.VERIFYING, S.WAITING}
UNSETTLED = frozenset({S.UNKNOWN, S.ROLLBACK_UNKNOWN})
OPEN = IN_PROGRESS | UNSETTLED
LANDED = frozenset({S.APPLIED, S.VERIFIED, S.INEFFECTIVE, S.ROLLED_BACK, S.UNVERIFIED, S.SIMULATED})
STARTS_COOLDOWN = LANDED | {S.REJECTED, S.EXPIRED}
SPENDS_BUDGET = LANDED | (OPEN - NOT_STARTED)
SUCCEEDED = frozenset({S.APPLIED, S.VERIFIED, S.SIMULATED})
WENT_BADLY = frozenset({S.FAILED, S.INEFFECTIVE, S.ROLLED_BACK})
FAILS_RUN = WENT_BADLY | UNSETTLED
FINISHED_RUN = frozenset({RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED})


def needs_a_look(step: Step) -> bool:
    """It has left something for a person to settle, or to keep or take back."""
    return step.state in UNSETTLED or (step.left_in_place and step.kept_by is None)


def fails_its_run(step: Step) -> bool:
    return (step.state in FAILS_RUN or step.left_in_place) and not step.excused


def run_status(states: Collection[S], *, cancelled: bool, failed: bool) -> RunStatus:
    """The status of a run that has decided, from the states of its actions.

    `failed`: a stage failed, or one of its steps `fails_its_run`.
    """
    if S.AWAITING_APPROVAL in states:
        return RunStatus.AWAITING_APPROVAL
    if not IN_PROGRESS.isdisjoint(states):
        return RunStatus.RUNNING
    if cancelled:
        return RunStatus.CANCELLED
    return RunStatus.FAILED if failed else RunStatus.COMPLETED
