"""Several orders in one run, and several agents on one account, with the real engine and a scripted model."""

import time

import pytest

from standwatch.runtime.wiring import advisor_for
from tests.harness.rig import Rig, states
from tests.markets.shared import portfolio
from tests.providers.script import Reply, call


@pytest.fixture
async def rig(tmp_path):
    made = Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path, make_advisor=advisor_for)
    made.now = time.time()
    yield made
    await made.close()


@pytest.fixture
def trade(rig, paper, model_server):
    """Has the model make these calls at once. An account starts with 100 A and no cash."""
    account = {"prices": str(paper["prices"]), "cash": 10_000}
    actions = {
        "order": {"type": "broker.order", **account, "max_position_pct": 100},
        "cancel": {"type": "broker.cancel", **account},
    }
    llm = model_server.llm("anthropic", may_propose=list(actions), cooldown="0s", memory={"enabled": False})

    async def run(*calls, mode="auto", report="Done."):
        spec = {"agent": {"name": "trader"}, "decide": {"llm": llm}, "act": {"actions": actions}}
        await rig.serve(spec | {"safety": {"mode": mode}})
        model_server.script(Reply(calls=[each for reply in calls for each in reply.calls]), report)
        found = await rig.run({"signal": "bell"})
        if mode == "manual":
            assert set(states(found)) == {"awaiting_approval"}
            found = await rig.decide(found)
        return found, await portfolio(rig.engine.context(rig.spec, ""), account)

    return run


def order(side, qty, symbol, **more):
    return call("place_order", symbol=symbol, side=side, qty=qty, **more)


def stop(qty, symbol, price):
    return order("sell", qty, symbol, order_type="stop", stop_price=price, time_in_force="gtc")


@pytest.mark.parametrize("mode", ["auto", "manual"])
async def test_cancellations_go_first_then_sales_then_purchases_then_their_stops(trade, mode):
    await trade(order("buy", 100, "A", stop_loss=80))
    backwards = (
        stop(50, "B", 90),
        order("buy", 50, "B"),
        order("sell", 60, "A"),
        call("cancel_order", symbol="A"),
    )
    run, books = await trade(*backwards, mode=mode)
    assert [(each["name"], each["target"], each["state"]) for each in run["actions"]] == [
        ("cancel", "A", "applied"),
        ("order", "A", "applied"),
        ("order", "B", "applied"),
        ("order", "B stop", "applied"),
    ]
    assert (books["cash"], books["held"]) == (1000, {"A": "40", "B": "50"})


async def test_a_model_is_offered_each_action_once_and_hears_why_an_order_will_not_go(trade, model_server):
    limit = order("buy", 5, "A", order_type="limit", limit_price=90)
    run, _ = await trade(limit, stop(5, "A", 80), order("buy", 1, "A"))
    assert sorted(tool["name"] for tool in model_server.requests[0].body["tools"]) == [
        "cancel_order",
        "place_order",
    ]
    _, its_stop, second = (each["result"] for each in run["report"]["tool_calls"])
    assert "its own stop_loss" in its_stop and "This will be blocked" in second
    assert states(run) == ["applied", "blocked", "blocked"]


async def test_each_order_has_its_own_reason(trade):
    orders = order("buy", 1, "B", reason="It is cheap."), order("buy", 1, "C"), order("buy", 1, "D")
    run, _ = await trade(*orders, report="B and CD rose. C fell, so I buy it.\nThat is all.")
    assert [each["why"] for each in run["actions"]] == [
        "It is cheap.",
        "C fell, so I buy it.",
        "the model gave no reason for this one. See the run's report",
    ]


def agent(name, paper, mode="auto", **account):
    account = {"prices": str(paper["prices"]), "cash": 10_000, "account": "family", **account}
    terms = {"symbol": "${{ labels.symbol }}", "side": "${{ name }}", "qty": "${{ value }}"}
    return {
        "agent": {"name": name},
        "observe": {"sources": {"portfolio": {"type": "portfolio", **account}}},
        "decide": {"rules": [{"name": "asked", "condition": "true", "cooldown": "0s", "action": "order"}]},
        "act": {"actions": {"order": {"type": "broker.order", **account, **terms, "max_trades_per_day": 3}}},
        "safety": {"mode": mode},
    }


async def test_agents_share_an_account_by_name_and_its_limits_count_them_all(database_url, tmp_path, paper):
    rig = Rig(database_url, tmp_path)

    async def ask(spec, side, qty, symbol="A"):
        await rig.serve(spec)
        run = await rig.run({"signal": side, "value": qty, "labels": {"symbol": symbol}})
        return run["actions"][0]["state"], run["actions"][0]["reason"] or ""

    try:
        guard = agent("guard", paper, shared=True)
        assert (await ask(agent("reporter", paper), "buy", 4))[0] == "applied"
        assert "the position is only 0" in (await ask(agent("guard", paper), "sell", 1))[1]

        # Its own books become the shared account's.
        waits, _ = await ask(agent("reporter", paper, "manual", shared=True), "buy", 5)
        assert waits == "awaiting_approval"
        assert "with pending orders, 11.0% of equity" in (await ask(guard, "buy", 2))[1]
        assert (await ask(guard, "sell", 4))[0] == "applied"
        assert "with 2 placed and 1 pending" in (await ask(guard, "buy", 1, "B"))[1]
        assert (await ask(agent("other", paper, shared=True, account="own"), "buy", 10))[0] == "applied"
    finally:
        await rig.close()
