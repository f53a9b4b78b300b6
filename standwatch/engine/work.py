"""One executor's hold on one run."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from standwatch.engine.engine import Engine
from standwatch.model import Reading
from standwatch.policy import rules
from standwatch.spec.spec import Spec
from standwatch.store import readings, runs
from standwatch.store.commits import Commit
from standwatch.store.runs import Lease
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

T = TypeVar("T")


@dataclass
class Work:
    engine: Engine
    run: Run
    """As it was last read or written by this executor."""
    lease: Lease
    spec: Spec
    """The version that the run began with."""
    rereads: dict[str, tuple[float, "asyncio.Task[Reading]"]] = field(default_factory=dict)
    _sources: rules.Sources | None = None

    @property
    def current_spec(self) -> Spec:
        return self.engine.agents.get(self.run.agent, self.spec)

    async def write(self, name: Commit, work: Callable[[Tx], T]) -> T:
        """Commit, unless the run was taken over: then raise LeaseLost."""

        def guarded(tx: Tx) -> T:
            runs.check(tx, self.lease)
            return work(tx)

        return await self.engine.store.write(name, guarded)

    async def observed(self) -> list[tuple[str, Reading]]:
        """What the run saw before it decided, each reading with its purpose."""
        found = await self.engine.store.read(lambda tx: readings.of_run(tx, self.run.id))
        return [(purpose, reading) for purpose, reading in found if purpose in ("rules", "context")]

    async def sources(self) -> rules.Sources:
        if self._sources is None:
            self._sources = rules.sources_of(reading for _, reading in await self.observed())
        return self._sources
