"""What a model is asked, and that no rule waits for it."""

import asyncio
import importlib
import threading

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from standwatch.people import approvals
from standwatch.runtime.wiring import advisor_for
from standwatch.store.commits import Commit
from tests.harness.rig import Rig
from tests.incidents.night import cluster, listed, node, pod, send, waiting, webhook
from tests.providers.script import Reply, call
from tests.slack.shared import until


@pytest.fixture
async def advised(tmp_path, model_server, target):
    rig = Rig(f"sqlite:///{tmp_path}/standwatch.db", tmp_path, make_advisor=advisor_for)

    async def serve(**options):
        spec = cluster(target, **options)
        spec["act"]["actions"]["note"] = {
            "type": "http",
            "url": f"{target.url}/note",
            "json": "${{ labels }}",
        }
        spec["decide"]["llm"] = model_server.llm(may_propose=["note"], memory={"enabled": False})
        return await rig.serve(spec)

    yield serve
    await rig.close()


async def test_the_model_gets_each_incident_once_and_its_proposal_joins_it(advised, model_server, target):
    model_server.script(call("note"), "The node is down.")
    rig = await advised(mode="auto")
    for each in (pod("web"), pod("db"), node(), pod("api")):
        await send(rig, each)
    assert (model_server.requests, len(target.to("/drain"))) == ([], 1)
    await rig.wait(30)
    await send(rig, pod("late"))
    await rig.wait(600)
    task = model_server.requests[0].said[0][1]
    assert len(model_server.requests) == 2
    assert all(
        word in task for word in ("NodeDown (node=node-3)", "web-1", "db-1", "api-1", "held_as_symptoms")
    )
    assert [each.body["alertname"] for each in target.to("/note")] == ["NodeDown"]
    (incident,) = await listed(rig)
    assert [each["name"] for each in incident["actions"] if each["state"] == "applied"] == ["drain", "note"]
    assert (await rig.view(incident["model_run_id"]))["report"]["text"] == "The node is down."


async def test_an_upgrade_finds_the_run_in_which_the_model_was_asked(advised, model_server):
    model_server.script("The node is down.")
    rig = await advised(mode="auto")
    await send(rig, pod("web"), node())
    await rig.wait(30)
    (before,) = await listed(rig)

    def from_0014(tx):
        tx.execute(sa.text("ALTER TABLE standwatch_incidents DROP COLUMN model_run"))
        tx.execute(sa.text("DROP INDEX standwatch_audit_by_seq"))
        with Operations.context(MigrationContext.configure(tx.connection)):
            importlib.import_module("standwatch.store.migrations.versions.0015_reports_and_indexes").upgrade()

    await rig.store.write(Commit.UPKEEP, from_0014)
    assert await listed(rig) == [before] and before["model_run_id"]


async def test_a_rules_action_is_approved_and_applied_while_the_model_still_thinks(
    advised, model_server, target
):
    thinking = threading.Event()
    model_server.script(Reply(calls=call("note").calls, hold=thinking), "Noted.")
    rig = await advised(incidents=False)
    run_id = await rig.start(webhook(node()))
    running = asyncio.create_task(rig.settle())
    try:
        async with asyncio.timeout(60):
            while (await rig.view(run_id))["status"] != "awaiting_approval":
                await asyncio.sleep(0.02)
        await approvals.decide(rig.engine, run_id, approvals.Decision(True, "ana", True))
        await until(lambda: target.to("/drain"))
    finally:
        thinking.set()
        await running
    run = await rig.view(run_id)
    assert (run["stages"]["decide"]["decision"], run["report"]["text"]) == ("drain, note", "Noted.")
    # Whoever saw the run wait has not seen this one, so it must not be approved by that run's id.
    assert [(each["name"], each["run_id"]) for each in await waiting(rig)] == [("note", run["continued_in"])]


async def test_the_model_hears_of_a_plain_signal_that_a_rule_answered_at_once(advised, model_server):
    model_server.script("Seen.")
    rig = await advised(mode="auto")
    await rig.submit({"name": "PodDown", "labels": {"service": "web"}})
    for seconds in (0, 30, 5):
        await rig.wait(seconds)
    assert (len(model_server.requests), [each["status"] for each in await listed(rig)]) == (1, ["closed"])
