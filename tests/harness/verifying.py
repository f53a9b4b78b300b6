"""Leaves many actions verifying on one source. None has helped, and each looks again every 10 s."""

from standwatch.model import ActionState
from standwatch.store.tables import ACTIONS
from tests.harness.specs import agent, alert

VERIFY = {"within": "1h", "every": "10s"}
LIST = "/api/v2/alerts?silenced=true&inhibited=true"


async def on_their_own_source(rig, target, pods):
    target.readings["/cpu"] = [{"pod": pod, "cpu": 90} for pod in pods]
    await rig.serve(agent(target, polled=True, action={"verify": VERIFY}))
    await rig.run()


async def in_runs_of_their_own(rig, target, pods):
    """Alerts that came one by one. The source's series are found by their labels, since the rule has no key."""
    target.readings["/cpu"] = [{"pod": pod, "cpu": 90} for pod in pods]
    spec = agent(target, action={"verify": VERIFY | {"source": "cpu", "condition": "value < 80"}})
    del spec["decide"]["rules"][0]["key"]
    await rig.serve(spec | {"observe": agent(target, polled=True)["observe"]})
    for pod in pods:
        await rig.run(alert(pod))


async def on_alertmanagers_list(rig, target, pods):
    webhook = alert(*pods)
    target.readings["/api/v2/status"] = {"uptime": "2026-01-01T00:00:00Z"}
    target.readings[LIST] = [
        each | {"fingerprint": f"listed-{n}", "status": {"state": "active"}}
        for n, each in enumerate(webhook["alerts"])
    ]
    spec = agent(target, action={"verify": VERIFY})
    await rig.serve(spec | {"signals": {"alertmanager": {"url": target.url}}})
    await rig.run(webhook)


CASES = [on_their_own_source, in_runs_of_their_own, on_alertmanagers_list]


async def count_that_looked_just_now(rig):
    """Of the actions that are verifying, and that found their problem still there."""
    query = ACTIONS.select().where(ACTIONS.c.state == ActionState.VERIFYING)
    found = await rig.store.read(lambda tx: [row.verification for row in tx.execute(query)])
    return sum(
        each["looked"] == rig.now and each["last"].endswith(("still matches", "does not hold", "still fires"))
        for each in found
    )
