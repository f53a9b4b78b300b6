import asyncio
import threading
from datetime import UTC, datetime

import pytest

from standwatch.llm.budget import Budget, BudgetExhausted
from standwatch.plugin import MemoryState
from standwatch.spec.llm import LlmBudget
from tests.providers.script import Call, Reply, call
from tests.providers.server import PROVIDERS


@pytest.fixture(autouse=True)
def look(write_tool):
    write_tool("look", "def run(context): return {'seen': 1}")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_model_that_never_stops_gets_exactly_its_calls(investigation, model_server, provider):
    model_server.script(lambda asked: call("look"))
    outcome = await investigation(provider, budget={"max_api_calls": 3})
    assert [asked.may_call for asked in model_server.requests] == [True, True, False]
    assert (outcome.budget.exhausted, outcome.error) == ("max_api_calls", None)
    assert outcome.text.startswith("Stopped: the budget (max_api_calls) is used up.\nCompleted: look (ok)")


async def test_the_last_call_asks_for_the_report(investigation, model_server):
    model_server.script(lambda asked: call("look") if asked.may_call else "I looked twice.")
    outcome = await investigation(budget={"max_api_calls": 3})
    assert (outcome.text, outcome.budget.exhausted, len(outcome.calls)) == (
        "I looked twice.",
        "max_api_calls",
        2,
    )


async def test_a_single_call_may_still_use_a_tool(investigation, model_server):
    model_server.script(lambda asked: call("look") if asked.may_call else "No tools.")
    assert len((await investigation(budget={"max_api_calls": 1})).calls) == 1


async def test_a_tool_loop_stays_within_its_tokens(investigation, model_server):
    model_server.script(
        lambda asked: Reply(calls=[Call("look", {})], usage=(500 + 30 * len(asked.results), 20))
    )
    outcome = await investigation(budget={"max_api_calls": 50, "max_tokens": 3000})
    assert outcome.budget.exhausted == "max_tokens"
    assert 2000 < outcome.budget.tokens <= 3000
    assert all(asked.body["max_tokens"] < 3000 for asked in model_server.requests)


async def test_a_server_that_reports_no_usage_is_not_free(investigation, model_server):
    model_server.script(lambda asked: Reply(calls=[Call("look", {})], usage=None))
    outcome = await investigation(budget={"max_api_calls": 50, "max_tokens": 2000})
    assert outcome.budget.exhausted == "max_tokens"


async def test_runs_at_once_share_the_day(investigation, model_server):
    outcomes = await asyncio.gather(*(investigation(budget={"max_api_calls_per_day": 3}) for _ in range(5)))
    assert len(model_server.requests) == 3
    assert [outcome.budget.exhausted for outcome in outcomes].count("max_api_calls_per_day") == 2


async def test_the_days_tokens_are_reserved_settled_and_renewed_at_local_midnight():
    limits, state = LlmBudget(max_tokens_per_day=2000, timezone="Asia/Tokyo"), MemoryState()

    def budget_at(hour):
        return Budget(limits, state, datetime(2026, 3, 1, hour, tzinfo=UTC).timestamp)

    first = budget_at(13)
    grant = await first.grant(500, 4096)
    assert grant.max_output == 1500
    with pytest.raises(BudgetExhausted, match="max_tokens_per_day"):
        await budget_at(14).grant(500, 4096)
    await first.settle(grant, 500, 100)
    assert await first.today() == {"day": "2026-03-01", "api_calls": 1, "tokens": 600}
    assert await budget_at(15).today() == {"day": "2026-03-02", "api_calls": 0, "tokens": 0}


async def test_an_investigation_ends_at_its_time_out(investigation, model_server):
    model_server.script(Reply("late", hold=threading.Event()))
    assert (await investigation(timeout="300ms")).error == "the model did not finish in 0.3s"
