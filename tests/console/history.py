"""An agent whose actions end in every way, each on a pod that is named for its end."""

from tests.harness.specs import agent, alert, undoable

OUTCOMES = {
    "db-7": "helped",
    "rolled-back": "not_helped",
    "came-back": "not_helped",
    "plain": "unchecked",
    "refused": "failed",
    "no-answer": "unknown",
    "rejected": "unchanged",
    "watched": "checking",
    "waiting": "open",
}


def shop(target, **safety):
    """`hot` is verified within a minute or rolled back. `plain` has no verification."""
    spec = agent(target, mode="manual", action=undoable(target), break_after=99, **safety)
    spec["decide"]["rules"].append(
        {"name": "plain", "condition": 'name == "Plain"', "key": "labels.pod", "action": "poke"}
    )
    spec["act"]["actions"]["poke"] = {"type": "http", "url": f"{target.url}/poke"}
    return spec


def named(name, pod, **more):
    body = alert(pod, **more)
    body["alerts"][0]["labels"]["alertname"] = name
    return body


async def resolve(rig, body, after):
    """The alert ends, and the verification sees that, so many seconds from now."""
    rig.now += after
    await rig.submit(body | {"alerts": [each | {"status": "resolved"} for each in body["alerts"]]})
    await rig.settle()


async def live_through(rig, target, **safety):
    """Gives each pod's run. `came-back` also gets a second action, which its cooldown blocks."""
    await rig.serve(shop(target, **safety))
    answers = {"refused": 400, "no-answer": 504}
    target.answer = lambda call: answers.get((call.body or {}).get("pod"), 200)
    runs = {}
    for pod in OUTCOMES:
        runs[pod] = await rig.run(named("Plain" if pod == "plain" else "HighCPU", pod))
        if pod != "waiting":
            await rig.decide(runs[pod], approve=pod != "rejected", by="night" if pod == "db-7" else "day")
        if pod in ("db-7", "came-back"):
            await resolve(rig, alert(pod), 20)
        if pod == "came-back":
            await rig.run(alert(pod, starts="2026-12-25T12:01:30Z"))
        if pod == "rolled-back":
            await rig.wait(61)
    return runs
