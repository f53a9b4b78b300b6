"""What the spec asked of an action when it was proposed. Stored with it, so that a transition needs no spec."""

from dataclasses import dataclass

from standwatch.model import Json
from standwatch.store.tables import StoredAction


@dataclass(frozen=True, slots=True)
class Terms:
    edition: str = ""
    first: bool = True
    last: bool = True
    """Its place among the ordinary steps of its list."""
    workflow_step: int | None = None
    on_failure: bool = False
    undo_on_failure: bool = False
    must_wait: bool = False
    """Its workflow asks for approval."""
    approvers: int = 1
    break_after: int = 3
    earn_after: int | None = None
    """Set where the action has `approval: earned`."""

    @classmethod
    def of(cls, action: StoredAction) -> "Terms":
        return cls(**action.terms)

    def to_json(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in self.__slots__}
