"""What a plug-in implements, the errors it raises, and the entry-point registry that finds it.

Built-in adapters use nothing that a third party's cannot. Approval, retries, time-outs, audit and
simulation belong to the engine, never to a plug-in.
"""

import difflib
import functools
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar, get_args

from pydantic import ValidationError

from standwatch.fields import Config
from standwatch.model import Json, Observation, Plan, Reading, Receipt

C = TypeVar("C", bound=Config)
T = TypeVar("T")


class PluginError(Exception):
    """Its message is shown to people as it is."""


class Transient(PluginError):
    """Certainly not applied, and worth another try."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Permanent(PluginError):
    """Certainly not applied, and another try would not help. The action is `failed`."""

    @classmethod
    def from_invalid(cls, error: ValidationError) -> "Permanent":
        found = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors()]
        return cls(f"bad arguments: {'; '.join(found)}".replace("Value error, ", ""))


class Refused(Permanent):
    """A limit that the spec sets forbids the change. The action is `blocked`."""


class Stale(PluginError):
    """Not applied, because the target has moved since the plan."""


class BadSignal(Exception):
    """A delivery that is refused. The message names the cause, and `status` is the HTTP status."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status

    def at(self, place: str) -> "BadSignal":
        return BadSignal(f"{place}: {self}", self.status)


class State(Protocol):
    """JSON values that outlive the process, shared by all of one agent's plug-ins and workers."""

    async def get(self, key: str) -> Json:
        """None if nothing is stored."""

    async def update(self, key: str, change: Callable[[Json], Json]) -> Json:
        """Store and return `change(old)`, atomically. It may be called twice; if it raises, nothing is stored."""


class MemoryState:
    """A `State` for scripts and tests."""

    def __init__(self) -> None:
        self._values: dict[str, Json] = {}

    async def get(self, key: str) -> Json:
        return self._values.get(key)

    async def update(self, key: str, change: Callable[[Json], Json]) -> Json:
        self._values[key] = change(self._values.get(key))
        return self._values[key]


class Clients:
    """Connections that plug-ins on one event loop share, since an action's object lives for one change."""

    def __init__(self) -> None:
        self._clients: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._clients:
            self._clients[key] = make()
        client: T = self._clients[key]
        return client

    def forget(self, key: Hashable) -> None:
        self._clients.pop(key, None)

    async def close(self) -> None:
        while self._clients:
            _, client = self._clients.popitem()
            close = getattr(client, "aclose", None) or getattr(client, "close", None)
            if close and isinstance(closing := close(), Awaitable):
                await closing


async def _no_plans() -> Sequence[Plan]:
    return ()


async def _send_at_once() -> Callable[[], None]:
    return lambda: None


async def _no_run() -> Mapping[str, Json]:
    return {"run_id": "", "observations": [], "memories": []}


async def _no_runs(limit: int, status: str | None) -> Sequence[Json]:
    return ()


async def _no_signals(since: float, limit: int) -> Sequence[Reading]:
    return ()


@dataclass(frozen=True)
class Context:
    """What the runtime lends a plug-in."""

    agent: str = "agent"
    name: str = ""
    """The source's or action's name in the spec."""
    folder: Path = Path()
    """The spec's folder."""
    timeout: float = 30.0
    """After this many seconds the engine gives up on a call."""
    params: Mapping[str, Json] = field(default_factory=dict)
    """In an action that a model proposed or a runbook does, its arguments."""
    state: State = field(default_factory=MemoryState)
    clients: Clients = field(default_factory=Clients)
    earlier_plans: Callable[[], Awaitable[Sequence[Plan]]] = _no_plans
    """In an action: plans of the same type, proposed before it, that still wait or are being applied."""
    past_runs: Callable[[int, str | None], Awaitable[Sequence[Json]]] = _no_runs
    """Given a limit and a status or None: the agent's runs, newest first, as the API shows them."""
    past_signals: Callable[[float, int], Awaitable[Sequence[Reading]]] = _no_signals
    """Given a time and a limit: the signals submitted since, less duplicates, newest first."""
    this_run: Callable[[], Awaitable[Mapping[str, Json]]] = _no_run
    """In an action: its run's `run_id`, `observations` and recalled `memories`."""
    sending: Callable[[], Awaitable[Callable[[], None]]] = _send_at_once
    """See `Action.announces_sending`."""
    runbook: str | None = None
    """In an action: the runbook that has it among its `steps`."""


class Plugin(Generic[C]):
    """Name the config model in the base, as in `Source[MyConfig]`. The constructor must do no I/O."""

    config_model: ClassVar[type[Config]] = Config

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in cls.__dict__.get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Config):
                    cls.config_model = argument

    @classmethod
    def check(cls, keys: Mapping[str, Json], folder: Path) -> None:
        """For `validate`: raises PluginError if it is certain to fail. It may read files, and calls no service.

        `keys` are as written, with no expression filled in. `folder` is the spec's.
        """

    def __init__(self, config: C, context: Context | None = None) -> None:
        self.config = config
        self.context = context or Context()


class Source(Plugin[C], ABC):
    """Something that is polled. Each read has a new object, on which `observe` may set these two."""

    warnings: Sequence[str] = ()
    """What the service said about an answer that is complete all the same. The run shows it."""
    restarted: float | None = None
    """For a source that `lists`: when the service last lost its list. For a while after, absence proves nothing."""

    @property
    def lists(self) -> bool:
        """True if it lists things (alerts, pods), so that one's absence means its problem has gone."""
        return False

    @abstractmethod
    async def observe(self) -> Sequence[Observation]:
        """Empty means no data. A failed read raises; `Permanent` is not retried."""

    def history(self, start: float, end: float, step: float) -> AsyncIterator[Reading]:
        """What `observe` would have seen at each step, oldest first, if the service remembers."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Entry:
    """One message of a stream: a signal's plain body, or why it cannot be read."""

    id: str
    body: Mapping[str, Json] | None = None
    error: str | None = None


class Stream(Plugin[C], ABC):
    """A source that pushes. An entry that is delivered again is recognised by its id."""

    @abstractmethod
    async def read(self) -> Sequence[Entry]:
        """The next entries. Waits a second or so for some, then returns none."""

    @abstractmethod
    async def acknowledge(self, entries: Sequence[Entry]) -> None:
        """Called once the entries are committed."""


@dataclass(frozen=True, slots=True)
class Notice:
    """A message that reports no problem, such as a test. It is logged and audited, and no rule sees it."""

    text: str
    needs_person: bool = False
    """It is also sent to `safety.notify`."""


class Format(Plugin[C], ABC):
    """Reads one sender's webhooks. One object serves all requests, on any thread: keep no state, and do no I/O."""

    @abstractmethod
    def matches(self, body: Mapping[str, Json]) -> bool:
        """Whether this JSON object is its sender's. It is asked about every object that the agent is sent."""

    @abstractmethod
    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        """Raises BadSignal for what it cannot use. An observation without `data` is given the body."""

    @property
    def signature_header(self) -> str | None:
        """If set, a request that holds one of its objects must have this header, and pass `is_signed`."""
        return None

    def is_signed(self, body: bytes, headers: Mapping[str, str]) -> bool:
        """Given the request's bytes, and its headers in lower case. True also stands in for a sender's token."""
        return False


class Action(Plugin[C], ABC):
    """One change. The engine makes a new object, from freshly evaluated arguments, at each step."""

    changes: ClassVar[bool] = True
    """False for a notification or a read: halt, freeze and budgets pass it."""
    params: ClassVar[Mapping[str, Json] | None] = None
    """JSON Schema of the arguments that a model fills in, where they are built in."""
    tool_name: ClassVar[str | None] = None
    """A further name under which a model is offered this action."""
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


Kind = Literal["source", "action", "tool", "agent", "format"]
_BASES: dict[Kind, tuple[type, ...]] = {
    "source": (Source, Stream),
    "action": (Action, Workflow),
    "tool": (Tools,),
    "agent": (Plugin,),
    "format": (Format,),
}


def missing_extra(extra: str) -> ImportError:
    """For a module to raise when its libraries are not installed."""
    return ImportError(
        f'it needs the extra "{extra}". In a clone of Standwatch, run: pip install ".[{extra}]"'
    )


@functools.cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"standwatch.{kind}s")}


def load(kind: Kind, name: str) -> type[Plugin[Any]]:
    """Import one plug-in, and no other."""
    points = installed(kind)
    if name not in points:
        close = difflib.get_close_matches(name.lower(), points, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Installed: {', '.join(sorted(points))}"
        raise PluginError(f'unknown {kind} type "{name}". {hint}')
    point = points[name]
    origin = f'{kind} type "{name}" (from the package {point.dist.name if point.dist else point.value})'
    try:
        plugin: type[Plugin[Any]] = point.load()
    except (Exception, SystemExit) as error:
        raise PluginError(f"{origin} cannot be loaded: {describe(error)}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, _BASES[kind])):
        raise PluginError(f"{origin} is not a subclass of standwatch.plugin.{_BASES[kind][0].__name__}")
    if lacking := getattr(plugin, "__abstractmethods__", None):
        raise PluginError(f"{origin} does not define {', '.join(sorted(lacking))}")
    return plugin


def describe(error: BaseException) -> str:
    """One line about an error, for a person."""
    text = " ".join(str(error).split())[:2000]
    if isinstance(error, PluginError | ImportError):
        return text
    if isinstance(error, TimeoutError) and not text:
        return "timed out"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
