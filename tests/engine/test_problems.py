"""A problem is one rule and one key. It is open while any of its alerts or series is."""

import sqlalchemy as sa

from standwatch.store import retention
from standwatch.store.tables import MEMBERS, PROBLEMS, PROPOSALS
from tests.harness.rig import states
from tests.harness.specs import agent, alert

ONE_KEY = {"key": '"web"'}


async def problems(rig):
    return await rig.store.read(
        lambda tx: dict(tx.execute(sa.select(PROBLEMS.c.key, PROBLEMS.c.status)).all())
    )


async def test_a_problem_opens_with_its_first_alert_and_closes_with_its_last(rig, target):
    await rig.serve(agent(target, rule=ONE_KEY))
    await rig.submit(alert("web-a", "web-b"))
    assert await problems(rig) == {"web": "open"}
    await rig.submit(alert("web-a", status="resolved"))
    assert await problems(rig) == {"web": "open"}
    await rig.submit(alert("web-b", status="resolved"))
    await rig.settle()
    assert (await problems(rig), target.calls) == ({"web": "closed"}, [])


async def test_a_rule_that_looks_at_other_sources_gets_its_problem_when_the_run_decides(rig, target):
    spec = agent(target, polled=True, mode="manual")
    spec["decide"]["rules"][0] |= {"source": "signal", "condition": "size(sources.cpu) > 0"}
    target.readings["/cpu"] = [{"pod": "a", "cpu": 1}]
    await rig.serve(spec)
    await rig.submit(alert("a", "b"))
    await rig.submit(alert("b", status="resolved"))
    await rig.settle()
    assert await problems(rig) == {"a": "open", "b": "closed"}
    assert [each["state"] for each in await rig.actions()] == ["awaiting_approval", "stale"]


async def test_a_polled_problem_follows_its_series_but_not_a_failed_read(rig, target):
    await rig.serve(agent(target, polled=True))
    for reading, expected in (
        ([{"pod": "a", "cpu": 90}, {"pod": "b", "cpu": 90}], {"a": "open", "b": "open"}),
        (None, {"a": "open", "b": "open"}),
        ([{"pod": "a", "cpu": 90}, {"pod": "b", "cpu": 10}], {"a": "open", "b": "closed"}),
        ([{"pod": "b", "cpu": 90}], {"a": "closed", "b": "open"}),
    ):
        target.readings["/cpu"] = reading
        await rig.run()
        assert await problems(rig) == expected


async def test_an_alert_whose_resolution_was_lost_days_ago_does_not_fail_a_later_fix(rig, target):
    await rig.serve(agent(target, rule=ONE_KEY | {"cooldown": 0}, action={"verify": {"within": "1m"}}))
    await rig.run(alert("web-a"))
    await rig.wait(3 * 86400)
    run = await rig.run(alert("web-b"))
    await rig.submit(alert("web-b", status="resolved"))
    assert states(await rig.wait(2, run)) == ["verified"]


async def test_retention_deletes_problems_and_proposals_with_their_runs(rig, target):
    await rig.serve(agent(target))
    await rig.run(alert("old"))
    await rig.wait(10 * 86400)
    await rig.run(alert("new"))
    await retention.prune(rig.store, 86400)
    counts = [sa.select(sa.func.count()).select_from(table) for table in (PROPOSALS, MEMBERS)]
    assert await problems(rig) == {"new": "open"}
    assert await rig.store.read(lambda tx: [tx.execute(each).scalar() for each in counts]) == [1, 1]
