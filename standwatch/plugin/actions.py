"""The kinds of plug-in that a rule or a model can call."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from standwatch.model import Json, Plan, Receipt
from standwatch.plugin.context import C, Plugin


class Action(Plugin[C], ABC):
    """One change. The engine makes a new object, from freshly evaluated arguments, at each step."""

    changes: ClassVar[bool] = True
    """False for a notification or a read: halt, freeze and budgets pass it."""
    params: ClassVar[Mapping[str, Json] | None] = None
    """JSON Schema of the arguments that a model fills in, where they are built in."""
    tool_name: ClassVar[str | None] = None
    """The name under which a model is offered this action, unless it is offered another of this type."""
    takes_turns: ClassVar[bool] = False
    """True if a run's proposals of such actions depend on each other. They go one at a time, by `turn`."""
    counts_with: ClassVar[Sequence[str]] = ()
    """Other types whose plans `context.earlier_plans` gives too."""
    announces_sending: ClassVar[bool] = False
    """True if `apply` awaits `context.sending()` just before the change leaves, as after connecting, and calls
    its result once the change has left. The intent is stored then, so an earlier crash leaves no doubt."""

    @classmethod
    def changes_with(cls, keys: Mapping[str, Json]) -> bool:
        """`changes`, for a type whose keys decide it. They are as written, with no expression filled in."""
        return cls.changes

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        """False if no plan with these keys has an `undo`. For `validate` and spec tests, which make no plan."""
        return True

    @classmethod
    def meaning(cls, config: C) -> Json:
        """Equal for two configs that make the same change, such as for two pods of one workload."""
        return config

    @classmethod
    def reason_for(cls, params: Mapping[str, Json], report: str) -> str:
        """What stands beside a model's proposal, given its arguments and the model's whole report."""
        return report

    @classmethod
    def caveat(cls, params: Mapping[str, Json], earlier: Sequence[Mapping[str, Json]]) -> str | None:
        """What a model is told when it proposes this after the `earlier` ones, in one run. It does no I/O."""
        return None

    @property
    def turn(self) -> int:
        """With `takes_turns`: lower goes first."""
        return 0

    @property
    def idempotent(self) -> bool:
        """True if applying again with the same key does no harm."""
        return False

    @property
    def lands_within(self) -> float:
        """The seconds after its start for which a call may still land. `lookup`'s False counts only after them."""
        return 0

    def target(self) -> str | None:
        """The outside object, without asking anyone. None makes it the rule's key."""
        return None

    @abstractmethod
    async def plan(self) -> Plan:
        """Only reads. While the target has not moved, it gives the same before, after and change."""

    @abstractmethod
    async def apply(self, change: Json, key: str) -> Receipt:
        """The only write, of a plan's `change` or `undo`. `key` is the same on every try.

        Any error but Transient, Permanent and Stale means that the outcome is unknown.
        """

    async def lookup(self, change: Json, key: str) -> Receipt | bool | None:
        """Whether the change landed (a receipt means that it did); None if the target cannot tell.

        False leads to another `apply`. Return it only if the target would refuse the second of the
        two (by a precondition or by the key), or set `lands_within`, since the first may still be on its way.
        """
        return None

    async def reverted(self, change: Json) -> str | None:
        """Only reads. None while an applied change still stands; otherwise what the target has now, for a person.

        Verification asks before a good verdict. If this raises, the action is not `verified` either.
        """
        return None


@dataclass(frozen=True, slots=True)
class Step:
    """One action of a workflow. `config` is taken literally."""

    name: str
    type: str
    config: Mapping[str, Json]
    timeout: float = 30.0
    retries: int = 2
    backoff: float = 0.5
    on_failure: bool = False
    """It runs only after an earlier step failed or did not help, to take the work back."""


@dataclass(frozen=True, slots=True)
class Steps:
    steps: Sequence[Step]
    approval_required: bool = False
    undo: bool = False
    """After a failure, take back the applied steps, newest first, before the `on_failure` steps run."""


class Workflow(Plugin[C], ABC):
    """An action type that stands for several actions, which become the steps of one proposal."""

    def target(self) -> str | None:
        return None

    @abstractmethod
    async def steps(self) -> Steps:
        """Only reads, and gives the same steps every time."""


@dataclass(frozen=True)
class Tool:
    """One function offered to a model. Unless it is `read_only`, a call becomes a proposal."""

    name: str
    description: str
    parameters: Mapping[str, Json]
    """The JSON Schema of the arguments, an object."""
    call: Callable[[Mapping[str, Json]], Awaitable[Json]]
    read_only: bool = True


class Tools(Plugin[C], ABC):
    """An entry of `decide.llm.tools`."""

    @abstractmethod
    async def tools(self) -> Sequence[Tool]: ...

    async def close(self) -> None:
        """Called, in the task that called `tools`, when the model has finished."""
