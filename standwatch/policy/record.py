"""A rule's record of its proposals, and what follows from it: the breaker, confidence and earned autonomy."""

from dataclasses import dataclass, replace
from typing import Any

from standwatch.model import ActionState as S
from standwatch.policy import states

_COUNTED = {
    S.REJECTED,
    S.EXPIRED,
    S.FAILED,
    S.UNKNOWN,
    S.VERIFIED,
    S.INEFFECTIVE,
    S.ROLLED_BACK,
    S.UNVERIFIED,
}
_ENDS_STREAK = _COUNTED - {S.VERIFIED}


@dataclass(frozen=True, slots=True)
class Record:
    proposed: int = 0
    approved: int = 0
    rejected: int = 0
    expired: int = 0
    failed: int = 0
    unknown: int = 0
    verified: int = 0
    ineffective: int = 0
    rolled_back: int = 0
    unverified: int = 0
    recovery_seconds: float = 0
    """From proposal to verification, summed over the verified actions."""
    bad_in_a_row: int = 0
    good_in_a_row: int = 0
    """Approved and verified actions of this edition, and those that it then took alone."""
    edition: str = ""

    @property
    def confidence(self) -> float | None:
        """Laplace's rule of succession over what was verified and what was not wanted or did not work."""
        judged = self.verified + self.rejected + self.failed + self.ineffective + self.rolled_back
        return round((self.verified + 1) / (judged + 2), 3) if judged else None

    @property
    def time_to_recover(self) -> float | None:
        return self.recovery_seconds / self.verified if self.verified else None

    def has_earned(self, edition: str, earn_after: int) -> bool:
        return self.edition == edition and self.good_in_a_row >= earn_after

    def in_edition(self, edition: str) -> "Record":
        """An edit ends the streak."""
        return self if edition == self.edition else replace(self, edition=edition, good_in_a_row=0)

    def after(self, outcome: S, *, instead_of: S | None, trusted: bool, took: float) -> "Record":
        """Count a proposal's outcome, in place of any that it had before, as when a person settles it.

        `trusted`: a person approved it or the rule had earned it, in the record's edition.
        """
        changes = ((instead_of, -1), (outcome, 1))
        counts: dict[str, Any] = {
            str(state): max(getattr(self, state) + by, 0) for state, by in changes if state in _COUNTED
        }
        record = replace(self, **counts)
        if outcome in states.WENT_BADLY:
            record = replace(record, bad_in_a_row=record.bad_in_a_row + 1)
        elif outcome in (S.APPLIED, S.VERIFIED):
            record = replace(record, bad_in_a_row=0)
        if outcome is S.VERIFIED:
            streak = record.good_in_a_row + trusted
            return replace(record, good_in_a_row=streak, recovery_seconds=record.recovery_seconds + took)
        return replace(record, good_in_a_row=0) if outcome in _ENDS_STREAK else record

    def describe(self) -> str:
        if self.confidence is None:
            return "no verified outcome yet"
        counts = {
            "verified": self.verified,
            "rejected": self.rejected,
            "failed": self.failed,
            "ineffective": self.ineffective,
            "rolled back": self.rolled_back,
        }
        told = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        return f"{told}; confidence {self.confidence:.2f}"
