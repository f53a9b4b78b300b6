"""A store with weeks of history, in the middle of a bad night.

The history is one real shift of the engine, copied with new ids, times and targets. What waits is all real.
"""

import asyncio
import time
import uuid
from collections import defaultdict

import structlog

from standwatch.store.commits import Commit
from standwatch.store.incident_tables import INCIDENT_ALERTS, INCIDENTS
from standwatch.store.tables import ACTIONS, AUDIT, PROPOSALS, READINGS, RUNS
from tests.harness.rig import Rig
from tests.harness.specs import undoable
from tests.incidents import night

DAYS, TARGETS = 25, 2000
_COPIED = (RUNS, READINGS, PROPOSALS, ACTIONS, AUDIT, INCIDENTS, INCIDENT_ALERTS)
_IDS = {"id", "run_id", "decided_in", "proposal_id", "action_id", "incident", "alert", "cause"}
_TIMES = {"at", "created", "finished", "updated", "cooled_at", "spent_at", "opened", "closed", "heard"}
_NAMED = {"target", "key", "subject", "words", "searched"}


def spec(target):
    made = night.cluster(
        target, incidents={"wait": "1s"}, mode="manual", notify=[], break_after=1000, expires="12h"
    )
    made["act"]["actions"]["restart"] |= undoable(target)
    return made


async def _shift(rig, target):
    """Fifty problems: most are fixed, and the others rejected, left unverified or repeated within their cooldown."""
    await rig.serve(spec(target))
    for number in range(50):
        await rig.run()  # an idle cycle
        await night.send(rig, alert := night.pod(f"service{number}x", on=f"host{number}"))
        await rig.wait(2)
        [action] = await night.waiting(rig)
        await rig.decide({"id": action["run_id"]}, number % 10 != 0, by=("ana", "bo", "cy")[number % 3])
        await rig.wait(90 if number % 10 == 1 else 5)
        if number % 5 == 0:
            await rig.run(night.webhook(alert))
        await night.send(rig, alert, status="resolved")
        await rig.wait(15)
    await rig.wait(3600)


def _copy(rows, number, seconds):
    ids = defaultdict(lambda: str(uuid.uuid4()))

    def changed(name, value):
        if value is None:
            return None
        if name in _IDS:
            return ids[value]
        if name in _NAMED:
            return value.replace("service", f"db-{number % (TARGETS // 50)}-")
        return value + seconds if name in _TIMES else value

    return {
        table: [{name: changed(name, value) for name, value in row.items() if name != "seq"} for row in found]
        for table, found in rows.items()
    }


async def _bad_night(rig, waiting):
    """Dead nodes with their symptoms, and many lone alerts."""
    nodes = [f"node-{n}" for n in range(waiting // 100)]
    alerts = [night.node(each) for each in nodes]
    alerts += [night.pod(f"{each}-app{n}", on=each) for each in nodes for n in range(30)]
    alerts += [night.pod(f"lone-{n}", on=f"host-{n}") for n in range(waiting - len(nodes))]
    for first in range(0, len(alerts), 50):
        await night.send(rig, *alerts[first : first + 50])
    await rig.wait(2)


async def _fill(url, folder, target, actions, waiting):
    sample = Rig(f"sqlite:///{folder / 'shift.db'}", folder)
    sample.now = time.time() - DAYS * 86400
    await _shift(sample, target)
    rows = await sample.store.read(lambda tx: {t: tx.execute(t.select()).mappings().all() for t in _COPIED})
    await sample.close()

    rig = Rig(url, folder)
    rig.now = time.time()
    await rig.serve(spec(target))
    copies = -(-actions // len(rows[ACTIONS]))
    step = (rig.now - sample.now) / copies
    for number in range(copies):
        copy = _copy(rows, number, number * step)
        await rig.store.write(
            Commit.UPKEEP, lambda tx, copy=copy: [tx.execute(t.insert(), r) for t, r in copy.items()]
        )
    rig.now = time.time()
    await _bad_night(rig, waiting)
    await rig.close()


def fill(url, folder, target, actions=100_000, waiting=1000):
    """For the agent that `spec(target)` gives."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    asyncio.run(_fill(url, folder, target, actions, waiting))
