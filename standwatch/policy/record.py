"""A rule's record of its proposals, and what follows from it: the breaker, confidence and earned autonomy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from standwatch.model import ActionState as S
from standwatch.policy import states

UNPLANNED = "unplanned"
"""The outcome of a proposal that failed before anything was tried."""
_GOOD = (S.VERIFIED, S.APPLIED)
_BAD = (S.REJECTED, S.FAILED, S.INEFFECTIVE, S.ROLLED_BACK)
_UNCLEAR = (S.UNVERIFIED, S.UNKNOWN, S.EXPIRED)
OUTCOMES = (*_GOOD, *_BAD, *_UNCLEAR, S.STALE, S.BLOCKED, S.CANCELLED, UNPLANNED)


@dataclass(frozen=True, slots=True)
class Record:
    proposed: int = 0
    """Each proposal that got past the guards. Once it has ended, it is in exactly one of the `OUTCOMES`."""
    approved: int = 0
    verified: int = 0
    applied: int = 0
    rejected: int = 0
    failed: int = 0
    ineffective: int = 0
    rolled_back: int = 0
    unverified: int = 0
    unknown: int = 0
    expired: int = 0
    stale: int = 0
    blocked: int = 0
    cancelled: int = 0
    unplanned: int = 0
    recovery_seconds: float = 0
    """From proposal to verification, summed over the verified proposals."""
    bad_in_a_row: int = 0
    good_in_a_row: int = 0
    """Approved and verified proposals of this edition, and those that it then carried out alone."""
    edition: str = ""
    fallbacks: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each action or runbook in a `try`: how often it was `tried`, and how often it `helped`."""

    @property
    def confidence(self) -> float | None:
        """Laplace's rule of succession over what worked, and what was not wanted or did not work."""
        good, bad = self._sum(_GOOD), self._sum(_BAD)
        return round((good + 1) / (good + bad + 2), 3) if self.verified or bad else None

    @property
    def other(self) -> int:
        """Proposals that are under way, or whose outcome an earlier version did not keep."""
        return max(self.proposed - self._sum(OUTCOMES), 0)

    @property
    def time_to_recover(self) -> float | None:
        return self.recovery_seconds / self.verified if self.verified else None

    def has_earned(self, edition: str, earn_after: int) -> bool:
        return self.edition == edition and self.good_in_a_row >= earn_after

    def in_edition(self, edition: str) -> "Record":
        """An edit ends the streak."""
        return self if edition == self.edition else replace(self, edition=edition, good_in_a_row=0)

    def after(self, outcome: str, *, instead_of: str | None, trusted: bool, took: float) -> "Record":
        """Count a proposal's outcome, in place of any that it had before, as when a person settles it.

        `trusted`: a person approved it or the rule had earned it, in the record's edition.
        """
        changes = [(str(name), by) for name, by in ((instead_of, -1), (outcome, 1)) if name in OUTCOMES]
        values: dict[str, Any] = {name: max(getattr(self, name) + by, 0) for name, by in changes}
        values["recovery_seconds"] = self.recovery_seconds + took * dict(changes).get(S.VERIFIED, 0)
        if outcome in _GOOD:
            values["bad_in_a_row"] = 0
        elif outcome in states.WENT_BADLY and instead_of not in states.WENT_BADLY:
            values["bad_in_a_row"] = self.bad_in_a_row + 1
        if outcome == S.VERIFIED:
            values["good_in_a_row"] = self.good_in_a_row + trusted
        elif outcome in (*_BAD, *_UNCLEAR):
            values["good_in_a_row"] = 0
        return replace(self, **values)

    def with_fallbacks(self, tried: Iterable[tuple[str, bool]], by: int = 1) -> "Record":
        """Count each fallback's name, and whether it helped. With `by=-1`, take that back."""
        counts = dict(self.fallbacks)
        for name, helped in tried:
            before = counts.get(name, {"tried": 0, "helped": 0})
            counts[name] = {"tried": before["tried"] + by, "helped": before["helped"] + by * helped}
        return replace(self, fallbacks=counts)

    def describe(self) -> str:
        if self.confidence is None:
            return "no verified outcome yet"
        told = ", ".join(
            f"{n} {name.replace('_', ' ')}" for name in (*_GOOD, *_BAD) if (n := getattr(self, name))
        )
        helped = ", ".join(
            f"{name} helped {n['helped']} of {n['tried']}" for name, n in self.fallbacks.items()
        )
        return "; ".join(filter(None, (told, f"confidence {self.confidence:.2f}", helped)))

    def _sum(self, names: tuple[str, ...]) -> int:
        return sum(getattr(self, name) for name in names)
