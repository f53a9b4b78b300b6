"""An agent's figures, against counts that can be made from each test's own steps."""

from tests.console.api import serve_api
from tests.console.history import live_through, named, resolve, shop
from tests.console.test_changes import on_sqlite
from tests.console.test_routes import read
from tests.harness.rig import START
from tests.harness.specs import agent, alert, with_steps
from tests.incidents.night import cluster, node, pod, send

ENDS = ("tried", "fixed", "not_helped", "failed", "unchecked", "other")


async def worth(rig, **params):
    async with serve_api(rig) as api:
        return await read(api, "/agent/worth", **params)


async def test_each_proposal_that_tried_a_change_is_counted_by_its_end(rig, target):
    await live_through(rig, target)
    found = await worth(rig)
    # Fixed: db-7. Not helped: rolled-back, came-back. Failed: refused. Unchecked: plain. Other: no-answer, watched.
    assert [found[name] for name in ENDS] == [7, 1, 2, 1, 1, 2]
    assert {rule["name"]: rule["tried"] for rule in found["rules"]} == {"hot": 6, "plain": 1}
    assert (found["time_to_recover"], found["questions_saved"], found["never_help"]) == (20, 0, [])
    later = await worth(rig, since=START + 1)  # without db-7, hot has three bad ends and no good one
    assert (later["fixed"], later["time_to_recover"], later["never_help"]) == (0, None, ["hot"])
    assert (await worth(rig, since=START + 21))["never_help"] == []  # and without rolled-back, only two


async def test_the_time_is_a_median_with_the_wait_and_autonomy_saves_questions(rig, target):
    earned = {"approval": "earned"}
    spec = agent(target, mode="manual", action=earned | {"verify": {"within": "1h"}}, earn_after=3)
    await rig.serve(with_steps(spec, target, second=earned))  # two changes, which count as one proposal
    seen = []
    for name, wait, check in (("a", 100, 10), ("b", 0, 20), ("c", 0, 900), ("d", None, 30), ("e", None, 40)):
        run = await rig.run(alert(name))
        if wait is not None:
            rig.now += wait
            await rig.decide(run)
        await resolve(rig, alert(name), check)
        found = await worth(rig)
        close = [(each["streak"], each["needed"]) for each in found["close_to_autonomy"]]
        seen.append(
            (found["fixed"], found["time_to_recover"], found["questions_saved"], found["earned"], close)
        )
    assert seen == [
        (1, 110, 0, 0, []),
        (2, 65, 0, 0, [(2, 3)]),
        (3, 110, 0, 0, []),
        (4, 70, 1, 1, []),
        (5, 40, 2, 2, []),
    ]


async def test_a_held_symptom_saves_a_question_only_if_it_would_have_asked_and_never_does(rig, target):
    await rig.serve(cluster(target, mode="manual"))
    await send(rig, node(), pod("web"), pod("web", 2), pod("pay"), pod("cron"))
    await rig.wait(30)
    found = await worth(rig)
    assert (found["questions_saved"], found["symptoms_held"], found["tried"]) == (3, 3, 0)

    await send(rig, node(), pod("web"), pod("web", 2), pod("pay"), status="resolved")
    for _ in range(3):
        await rig.wait(120)
    assert [each["target"] for each in await rig.actions() if each["state"] == "awaiting_approval"][
        -1
    ] == "cron"
    assert (await worth(rig))["questions_saved"] == 2
    await rig.serve(cluster(target, mode="auto"))
    assert (await worth(rig))["questions_saved"] == 0


@on_sqlite
async def test_a_simulation_is_worth_nothing_and_a_failure_saves_no_question(rig, target):
    spec = shop(target) | {"safety": {"mode": "auto"}}
    await rig.serve(spec | {"agent": {"name": "shop", "mode": "simulation"}})
    await rig.run(named("Plain", "a"))
    assert (await worth(rig))["tried"] == 0
    await rig.serve(spec)
    await rig.run(named("Plain", "b"))
    target.answer = lambda call: 400
    await rig.run(named("Plain", "c"))
    found = await worth(rig)
    assert (found["tried"], found["questions_saved"], found["earned"]) == (2, 1, 0)
