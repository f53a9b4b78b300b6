"""`plugin.State` in the store."""

import json
from collections.abc import Callable

from standwatch.model import Json
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.transaction import Tx


class StoredState:
    def __init__(self, store: Store, agent: str | None, then: Callable[[Tx], None] | None = None) -> None:
        """Without an agent, it is the state that all share. `then` runs in the commit of each update."""
        self._store, self._agent, self._then = store, agent, then
        self._scope = "shared-state" if agent is None else f"state:{agent}"

    async def get(self, key: str) -> Json:
        return await self._store.read(lambda tx: tx.get(self._scope, key))

    async def update(self, key: str, change: Callable[[Json], Json]) -> Json:
        def work(tx: Tx) -> Json:
            # Copies, so that neither this caller nor the next in the same commit can alter what is stored.
            new = change(json.loads(json.dumps(tx.get(self._scope, key))))
            tx.put(self._scope, key, json.loads(json.dumps(new, allow_nan=False)))
            if self._then:
                self._then(tx)
            return new

        return await self._store.write(Commit.STATE, work, self._agent)
