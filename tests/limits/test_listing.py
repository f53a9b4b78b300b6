"""What a page of runs costs."""

import sqlalchemy as sa

from tests.console.api import serve_api
from tests.harness.specs import agent, alert


async def test_a_page_of_runs_takes_the_same_queries_however_long_and_can_end_at_a_number_of_actions(
    rig, target
):
    await rig.serve(agent(target, mode="manual"))
    made = [await rig.run(alert(*(f"{run}-{n}" for n in range(3)))) for run in range(5)][::-1]
    statements = []
    async with serve_api(rig) as api:

        async def page(**params):
            statements.clear()
            return (await api.http.get("/agent/logs", params=params)).json()

        @sa.event.listens_for(rig.store.database, "before_cursor_execute")
        def note(connection, cursor, statement, *_):
            statements.extend([statement] * ("standwatch_actions" in statement))

        assert (await page(), len(statements)) == ({"runs": made, "next": None}, 1)
        first = await page(max_actions=4)
        assert first["runs"] == made[:2]
        assert (await page(max_actions=1, cursor=first["next"]))["runs"] == made[2:3]
        assert await page(max_actions=9, cursor=first["next"]) == {"runs": made[2:], "next": None}


async def test_approvals_can_be_listed_for_one_agent(rig, target):
    for name in ("one", "two"):
        await rig.serve(agent(target, mode="manual") | {"agent": {"name": name}})
        await rig.run(alert("a"))
    async with serve_api(rig) as api:
        found = [
            await api.http.get("/agent/approvals", params={"agent": name}) for name in ("", "two", "none")
        ]
    assert [[each["agent"] for each in reply.json()["waiting"]] for reply in found[:2]] == [
        ["one", "two"],
        ["two"],
    ]
    assert found[2].status_code == 404
