"""Random agents and random histories, played through the live engine."""

import random

from standwatch.people import approvals, controls
from tests.harness.specs import agent, alert

TICK = 10  # seconds; every duration is a multiple, so the rig looks exactly when a real clock would
STATUS = {"applied": 200, "failed": 400, "unknown": 502}


def random_agent(dice: random.Random, target, *, crowded):
    """Unless `crowded`, one pod misbehaves: which of two actions at once gets a budget's last place is a race."""
    polled = dice.random() < 0.6
    rule = {"cooldown": dice.choice([0, 30, 90]), "action": dice.choice(["fix", "fix", ["fix", "tell"]])}
    action = {"retries": 0, "approval": dice.choice([None, "required", "none", "earned", "earned"])}
    if polled:
        rule["for"] = dice.choice([0, 0, 20])
        action["approval"] = dice.choice([action["approval"]] * 3 + [{"when": "value > 90"}])
    if action["approval"] == "earned" or dice.random() < 0.5:
        action["verify"] = {"within": 40, "every": TICK, "for": dice.choice([0, 10]) * polled}
    safety = {
        "mode": dice.choice(["auto", "auto", "manual"]),
        "expires": 50,
        "earn_after": dice.choice([1, 2]),
        "break_after": dice.choice([2, 3]),
        "budgets": [
            {"max": dice.choice([2, 4]), "per": 180, "scope": dice.choice(["target", "rule", "agent"])}
        ],
        "freeze": dice.choice([[], [{"from": "12:04", "to": "12:05"}]]),
    }
    spec = agent(target, polled=polled, rule=rule, action=action, **safety)
    spec["act"]["actions"]["tell"] = {
        "type": "http",
        "url": f"{target.url}/tell",
        "retries": 0,
        "approval": "none",
    }
    spec["agent"]["mode"] = dice.choice(["production"] * 7 + ["simulation"])
    if polled:
        spec["observe"]["sources"]["cpu"]["retries"] = 0
    return spec, ["a", "b", "c"] if crowded else ["a"]


async def live_step(dice: random.Random, rig, target, pods):
    """Let time pass and one thing happen. Gives the same as a step of a spec test, less its `at`."""
    actions = await rig.actions()
    waiting = [
        each
        for each in actions
        if each["state"] == "awaiting_approval" and each["expires_at"] > rig.now + TICK
    ]
    unknown = [each for each in actions if each["state"] == "unknown"]
    halted = await rig.store.read(lambda tx: tx.get("halt", "*"))
    outcome = dice.choice(["applied"] * 6 + ["failed", "unknown"])
    target.answer = lambda call: STATUS[outcome] if call.path == "/fix" else 200
    step = {"write": outcome}
    kinds = ["observe"] * 10 + ["wait", "reset", "revoke"] + ["halt"] * (6 if halted else 1)
    kind = dice.choice(
        kinds
        + ["approve"] * 14 * (bool(waiting) and not halted)
        + ["reject"] * 2 * bool(waiting)
        + ["settle"] * 8 * bool(unknown)
    )
    if kind == "observe" and rig.spec.polled:
        values = {pod: dice.choice([50, 85, 85, 95]) for pod in pods if dice.random() < 0.95}
        seen = [{"name": "cpu", "labels": {"pod": pod}, "value": value} for pod, value in values.items()]
        readable = dice.random() < 0.95
        target.readings["/cpu"] = [{"pod": p, "cpu": v} for p, v in values.items()] if readable else None
        step["sources"] = {"cpu": seen if readable else None}
    rig.now += TICK
    if kind == "observe" and not rig.spec.polled:
        episode = f"2026-12-25T11:{int(rig.now // 60) % 60:02}:00Z"
        step["webhook"] = alert(*pods, status=dice.choice(["firing", "firing", "resolved"]), starts=episode)
        await rig.submit(step["webhook"])
    await rig.settle()
    if kind == "wait" or "webhook" in step:
        return step
    if kind == "observe":
        await rig.start()
    elif kind in ("approve", "reject"):
        chosen = dice.choice(waiting)
        step[kind] = {"key": chosen["key"]}
        await approvals.decide(
            rig.engine, chosen["run_id"], approvals.Decision(kind == "approve", "ana", only=[chosen["id"]])
        )
    elif kind == "settle":
        step["outcome"] = {"key": unknown[0]["key"], "state": dice.choice(["applied", "failed"])}
        await controls.settle(
            rig.engine, unknown[0]["id"], landed=step["outcome"]["state"] == "applied", by="ana"
        )
    elif kind == "halt":
        step["halt"] = not halted
        await controls.set_halt(rig.engine, None, on=not halted, by="ana")
    else:
        step[kind] = "hot"
        await (controls.reset_breaker if kind == "reset" else controls.revoke_autonomy)(
            rig.engine, rig.spec, "hot", by="ana"
        )
    await rig.settle()
    return step
