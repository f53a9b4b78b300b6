"""Deletes the flow runs of scheduled cycles that did nothing, long before the embedded server's retention would.

They are nearly all of its database. Our own record of such a cycle stays.
"""

import asyncio
import functools

from prefect.client.orchestration import PrefectClient, get_client

from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.transaction import Tx

KEPT, EVERY = 3600, 60  # seconds
_AT_ONCE = 50  # the most that Prefect deletes in one call
_LOOKED_AT = ("retention", "idle cycles")


async def forget_when_due(store: Store) -> None:
    await asyncio.sleep(EVERY)
    async with get_client() as client:
        await forget(store, client, store.clock() - KEPT)


async def forget(store: Store, client: PrefectClient, before: float) -> None:
    def next_page(tx: Tx) -> tuple[dict[str, str], int | None]:
        return runs.idle_cycles(tx, tx.get(*_LOOKED_AT) or 0, before, _AT_ONCE)

    while (page := await store.read(next_page))[1] is not None:
        flow_runs, last = page
        if flow_runs:
            chosen = {"flow_runs": {"id": {"any_": list(flow_runs.values())}}}
            await client.request("POST", "/flow_runs/bulk_delete", json=chosen)  # type: ignore[arg-type]

        await store.write(Commit.UPKEEP, functools.partial(_note, list(flow_runs), last))


def _note(run_ids: list[str], last: int | None, tx: Tx) -> None:
    runs.forget_flow_runs(tx, run_ids)
    tx.put(*_LOOKED_AT, last)
