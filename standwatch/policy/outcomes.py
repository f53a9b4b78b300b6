"""An action's outcome: whether it changed anything, and whether that helped.

The API shows it and searches by it, and the console takes its words and colours from it.
"""

from enum import StrEnum, auto

from standwatch.model import ActionState as S
from standwatch.model import Code, Step
from standwatch.policy import states


class Outcome(StrEnum):
    HELPED = auto()
    NOT_HELPED = auto()
    UNCHECKED = auto()
    CHECKING = auto()
    UNKNOWN = auto()
    FAILED = auto()
    """Apart from `UNCHANGED`, since a command may do half its work before it fails."""
    UNCHANGED = auto()
    OPEN = auto()


_OF_A_CHANGE = {
    S.VERIFIED: Outcome.HELPED,
    **dict.fromkeys((S.INEFFECTIVE, S.ROLLED_BACK, *states.TAKING_BACK), Outcome.NOT_HELPED),
    **dict.fromkeys((S.APPLIED, S.UNVERIFIED), Outcome.UNCHECKED),
    S.VERIFYING: Outcome.CHECKING,
}


def of(step: Step) -> Outcome:
    return of_state(step.state, changes=step.changes, recurred=step.code is Code.RECURRED)


def of_state(state: S, *, changes: bool, recurred: bool) -> Outcome:
    """`changes` is false for a read, a notification and a wait."""
    if changes and state in _OF_A_CHANGE:
        return Outcome.NOT_HELPED if recurred else _OF_A_CHANGE[state]
    if state in states.UNSETTLED:
        return Outcome.UNKNOWN
    if state in states.IN_PROGRESS:
        return Outcome.OPEN
    return Outcome.FAILED if state is S.FAILED else Outcome.UNCHANGED
