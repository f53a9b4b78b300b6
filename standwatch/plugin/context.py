"""What the runtime lends a plug-in, and the class that every plug-in extends."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar, get_args

from standwatch.fields import Config
from standwatch.model import Json, Plan, Reading

C = TypeVar("C", bound=Config)
T = TypeVar("T")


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
    """In an action: plans of the same type, proposed before it, that still wait or are being applied.

    Another agent's is among them only if its `change` has `shared: true`."""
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
    last_plan: Plan | None = None
    """In an action: its own plan as it was last shown, for one that keeps figures which a drift would change."""
    shared_state: State = field(default_factory=MemoryState)
    """Like `state`, but one for all the agents in the database."""
    actions: Callable[[], Sequence[tuple[str, Mapping[str, Json]]]] = tuple
    """The type and the keys of each of the spec's actions, with no expression filled in."""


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
