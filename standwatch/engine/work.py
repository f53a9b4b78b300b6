"""A run, while this executor holds its lease."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from standwatch.engine.engine import Engine
from standwatch.model import Json, Proposal, Reading
from standwatch.policy import rules
from standwatch.policy.reading_index import ReadingIndex
from standwatch.spec.spec import Spec
from standwatch.store import inbox, readings, runs
from standwatch.store.commits import Commit
from standwatch.store.runs import Lease
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

T = TypeVar("T")


class RunReader:
    """What can be read of a run without its lease."""

    def __init__(self, engine: Engine, run: Run, spec: Spec) -> None:
        self.engine = engine
        self.run = run
        """As it was last read or written by this executor."""
        self.spec = spec
        """The version that the run began with."""
        self._sources: rules.Sources | None = None

    @property
    def is_whole_cycle(self) -> bool:
        """Neither a signal nor an incident started it."""
        return self.run.trigger not in ("signal", "incident")

    async def observed(self) -> list[tuple[str, Reading]]:
        """What the run saw before it decided, each reading with its purpose."""
        found = await self.engine.store.read(lambda tx: readings.of_run(tx, self.run.id))
        return [(purpose, reading) for purpose, reading in found if purpose in readings.OBSERVED]

    async def sources(self) -> rules.Sources:
        if self._sources is None:
            self._sources = rules.sources_of(reading for _, reading in await self.observed())
        return self._sources

    async def sources_for(self, proposal: Proposal) -> rules.Sources:
        """Nothing is read for a proposal whose expressions look at no source."""
        return await self.sources() if self.spec.sources_used(proposal.actions) else {}

    async def describe(self) -> dict[str, Json]:
        """`Context.this_run`."""
        seen = [
            {"source": r.source, **each.to_json()}
            for _, r in await self.observed()
            for each in r.observations
        ]
        told = {
            "run_id": self.run.id,
            "observations": seen,
            "memories": (self.run.report or {}).get("memories", []),
        }
        if self.spec.has_inbox:
            read = await self.engine.store.read(lambda tx: inbox.oldest(tx, self.spec.name, ["done"]))
            told["messages"] = [each.to_json() for each in read]
        return told


class Work(RunReader):
    """Not a dataclass, because Prefect would walk through all its fields each time that a task is given it."""

    def __init__(self, engine: Engine, run: Run, lease: Lease, spec: Spec) -> None:
        super().__init__(engine, run, spec)
        self.lease = lease
        self.rereads: dict[str, tuple[float, asyncio.Task[ReadingIndex]]] = {}

    @property
    def current_spec(self) -> Spec:
        return self.engine.agents.get(self.run.agent, self.spec)

    async def write(self, name: Commit, work: Callable[[Tx], T], about: Proposal | None = None) -> T:
        """Commit, unless the run was taken over: then raise LeaseLost."""

        def guarded(tx: Tx) -> T:
            runs.check(tx, self.lease)
            return work(tx)

        return await self.engine.store.write(name, guarded, self.run.agent, about.id if about else None)

    def watch(self, proposal: Proposal, job: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """If the process dies in this job, that is counted against the proposal's signal."""
        return self.engine.set_aside.watch(self.spec, proposal.observation, job)

    async def survived(self) -> None:
        if self.engine.set_aside.suspects:
            seen = [each for _, reading in await self.observed() for each in reading.observations]
            await self.engine.set_aside.clear(self.spec, seen)
