import pytest

from standwatch.people import controls
from standwatch.store.ledger import StoredLedger
from tests.harness.rig import states
from tests.harness.specs import agent


def earning(target, **rule):
    action = {"approval": "earned", "verify": {"within": "30s"}, "retries": 0}
    notify = [target.url.replace("http", "json") + "/told"]
    return agent(
        target,
        polled=True,
        rule={"cooldown": "0s", **rule},
        action=action,
        mode="manual",
        earn_after=2,
        notify=notify,
    )


async def incident(rig, target, *, helps=True):
    """Gives whether a person was asked, and how the action ended."""
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    run = await rig.run()
    if asked := run["status"] == "awaiting_approval":
        await rig.decide(run)
    target.readings["/cpu"] = None if helps is None else [{"pod": "web", "cpu": 20 if helps else 95}]
    return asked, *states(await rig.wait(30, run))


async def earned(rig, target):
    await rig.serve(earning(target))
    assert [await incident(rig, target) for _ in range(2)] == [(True, "verified")] * 2


async def changes_of_autonomy(rig, target):
    audited = [(each.event, each.actor) for each in await rig.audit() if each.event.startswith("autonomy")]
    told = [call.body["message"] for call in target.to("/told") if "a rule" in call.body["title"]]
    assert len(told) == len(audited)
    return audited, told


async def test_a_rule_earns_autonomy_acts_alone_misses_once_and_must_ask_again(rig, target):
    await earned(rig, target)
    await rig.restart()
    assert await incident(rig, target) == (False, "verified")
    assert await incident(rig, target, helps=False) == (False, "ineffective")
    assert await incident(rig, target) == (True, "verified")
    assert len(target.to("/fix")) == 5

    audited, told = await changes_of_autonomy(rig, target)
    assert [event for event, _ in audited] == ["autonomy_earned", "autonomy_lost"]
    assert "now acts alone" in told[0] and "ended as ineffective" in told[1]
    assert (
        "Record of hot: 3 verified, 1 ineffective; confidence 0.67" in target.to("/told")[-1].body["message"]
    )
    record = await rig.store.read(lambda tx: StoredLedger(tx, "shop").record("hot"))
    assert (record.proposed, record.approved, record.verified, record.ineffective) == (5, 3, 4, 1)
    assert (record.time_to_recover, record.confidence) == (30, round(5 / 7, 3))


@pytest.mark.parametrize(
    ("status", "helps", "state"), [(400, True, "failed"), (502, True, "unknown"), (200, None, "unverified")]
)
async def test_a_bad_or_unknown_outcome_ends_autonomy(sqlite_rig, target, status, helps, state):
    await earned(sqlite_rig, target)
    target.answer = lambda call: status if call.path == "/fix" else 200
    assert await incident(sqlite_rig, target, helps=helps) == (False, state)
    target.readings["/cpu"] = [{"pod": "api", "cpu": 95}]
    assert states(await sqlite_rig.run()) == ["awaiting_approval"]


async def test_a_rejection_starts_the_count_again(sqlite_rig, target):
    rig = await sqlite_rig.serve(earning(target))
    await incident(rig, target)
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    await rig.decide(await rig.run(), approve=False)
    assert [(await incident(rig, target))[0] for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("edit", ["rule", "action", "revoke"])
async def test_an_edit_or_a_person_ends_autonomy(sqlite_rig, target, edit):
    rig, document = sqlite_rig, earning(target)
    await earned(rig, target)
    document["agent"]["description"] = "an edit elsewhere keeps it"
    await rig.serve(document)
    assert await incident(rig, target) == (False, "verified")
    if edit == "revoke":
        await controls.revoke_autonomy(rig.engine, rig.spec, "hot", by="ana")
    else:
        document["act"]["actions"]["fix"]["method"] = "PUT"
        await rig.serve(document if edit == "action" else earning(target, condition="value > 81"))
        await rig.serve(earning(target))  # taking the edit back does not bring it back
    assert await incident(rig, target) == (True, "verified")
    audited, _ = await changes_of_autonomy(rig, target)
    assert audited[1:] == [("autonomy_lost", "ana" if edit == "revoke" else "standwatch")]
