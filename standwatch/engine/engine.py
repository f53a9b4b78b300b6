"""What the engine's parts share: the store, the agents being served, and what plug-ins are lent."""

import asyncio
import functools
import json
import os
import socket
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from standwatch.engine import telling, views
from standwatch.engine.advice import Advisor
from standwatch.engine.slots import Slots, TargetLock
from standwatch.engine.transitions import note_editions
from standwatch.intake.intake import Intake
from standwatch.intake.markers import Markers
from standwatch.model import SIGNAL, Json, Reading
from standwatch.plugin import Clients, Context
from standwatch.spec import differences, limits, loader
from standwatch.spec.spec import Spec
from standwatch.store import incidents, readings, runs, specs
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.state import StoredState
from standwatch.store.transaction import Tx


class Engine:
    def __init__(
        self,
        store: Store,
        *,
        public_url: str = "",
        prefect_ui_url: str = "",
        runs_dir: Path | None = None,
        lease_seconds: float = 20,
        markers: Markers | None = None,
        make_advisor: "Callable[[Engine], Advisor] | None" = None,
    ) -> None:
        self.store = store
        self.started = store.clock()
        self.public_url = public_url
        self.prefect_ui_url = prefect_ui_url
        self.runs_dir = runs_dir
        self.lease_seconds = lease_seconds
        self.holder = f"{_process_table()}:{os.getpid()}:{uuid.uuid4().hex[:8]}"
        self.agents: dict[str, Spec] = {}
        """The current spec of each agent that this process serves."""
        self.intake = Intake(store, markers)
        self.set_aside = self.intake.set_aside
        self.draining = False
        """Once set, no further change starts in this process."""
        self.target_locks: weakref.WeakValueDictionary[str, TargetLock] = weakref.WeakValueDictionary()
        self.served: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """By agent and rule: when this process last started a run for it."""
        self.call_slots: defaultdict[tuple[str, str], Slots] = defaultdict(
            lambda: Slots(limits.CALLS_AT_ONCE, limits.SPARE_CALLS)
        )
        """By agent and action, so that one slow target holds up no other."""
        self.send_slots = asyncio.Semaphore(limits.SENDING_AT_ONCE)
        self._make_advisor = make_advisor
        self._versions: dict[str, Spec] = {}
        self._clients: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Clients] = (
            weakref.WeakKeyDictionary()
        )

    @functools.cached_property
    def advisor(self) -> Advisor:
        """Made on first use, so that an agent without a model loads no model library."""
        if self._make_advisor is None:
            raise RuntimeError("this engine was made without a way to ask a model")
        return self._make_advisor(self)

    @property
    def clients(self) -> Clients:
        """The running event loop's."""
        return self._clients.setdefault(asyncio.get_running_loop(), Clients())

    async def serve(self, spec: Spec, *, by: str = "standwatch") -> None:
        """Make this the agent's current spec. Runs that have begun keep theirs."""

        def latest(tx: Tx) -> tuple[Json, Path] | None:
            version = specs.latest_version(tx, spec.name)
            return specs.get(tx, version) if version and version != spec.version else None

        diff = reason = None
        if before := await self.store.read(latest):
            diff = await asyncio.to_thread(
                differences.between, before[0], json.loads(json.dumps(spec.stored))
            )
            reason = None if diff else "its text is the same, but a variable or its folder has changed"

        if hidden := differences.in_secrets(self.agents.get(spec.name), spec):
            reason = f"these secrets have changed: {', '.join(hidden)}"

        def save(tx: Tx) -> None:
            if hidden or specs.latest_version(tx, spec.name) != spec.version:
                tx.audit(
                    by, "spec_loaded", agent=spec.name, subject=spec.version, reason=reason, diff=diff or None
                )
                incidents.revisit_all(tx, spec.name)
            specs.save(tx, spec)
            note_editions(tx, spec)
            telling.note_wishes(tx, spec)

        await self.store.write(Commit.SPEC, save, spec.name)
        self.use(spec)

    def use(self, spec: Spec) -> None:
        self._versions[spec.version] = spec
        self.agents = {**self.agents, spec.name: spec}

    async def spec_of(self, agent: str, version: str) -> Spec:
        """The version that a run began with. Raises SpecError if it can no longer be loaded."""
        if version not in self._versions:
            found = await self.store.read(lambda tx: specs.get(tx, version))
            if found is None:
                return self.agents[agent]
            self._versions[version] = loader.restore(*found, self.agents.get(agent))
        return self._versions[version]

    def context(self, spec: Spec, name: str, **more: Any) -> Context:
        async def past_runs(limit: int, status: str | None) -> Sequence[Json]:
            def read(tx: Tx) -> list[Json]:
                found = runs.page(tx, agent=spec.name, status=status, before=None, limit=limit)
                return views.run_views(tx, found, self.prefect_ui_url)

            return await self.store.read(read)

        async def past_signals(since: float, limit: int) -> Sequence[Reading]:
            found = await self.store.read(
                lambda tx: readings.recent(tx, spec.name, SIGNAL, since, tx.now, limit)
            )
            return found[::-1]

        more |= {"past_runs": past_runs, "past_signals": past_signals, "clients": self.clients}
        more["shared_state"] = StoredState(self.store, None)
        more["actions"] = lambda: [(each.block.type, each.block.keys) for each in spec.actions.values()]
        return Context(spec.name, name, spec.folder, state=StoredState(self.store, spec.name), **more)

    async def view(self, run_id: str) -> dict[str, Json] | None:
        """A run as the API shows it."""

        def read(tx: Tx) -> dict[str, Json] | None:
            run = runs.get(tx, run_id)
            return None if run is None else views.run_view(tx, run, self.prefect_ui_url)

        return await self.store.read(read)

    def emit(self, agent: str, run_id: str | None, type: str, data: Mapping[str, Json]) -> None:
        """Add to the live stream, without waiting for the commit."""
        self.store.submit(Commit.UPKEEP, lambda tx: tx.emit(agent, run_id, type, data), agent)

    def link(self, run_id: str | None) -> str:
        """The run's page in the console."""
        return f"{self.public_url}/console/" + (f"runs/{run_id}" if run_id else "")


def _process_table() -> str:
    """Where a process id means this process: containers can share a host name, and each have a process 1."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"
