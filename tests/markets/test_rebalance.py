from decimal import Decimal

import pytest
from aiohttp import web

from standwatch.markets.rebalance import Rebalance
from standwatch.plugin import Permanent, Refused, Stale
from tests.harness.rig import Rig, states
from tests.markets.shared import action, apply, order, place, portfolio, write_prices


@pytest.fixture
async def invested(paper, context):
    """6,000 in A, 4,000 in B and no cash."""
    config = paper | {"max_position_pct": 60}
    for symbol, qty in (("A", 60), ("B", 40)):
        await place(context, config, symbol, symbol=symbol, side="buy", qty=qty)
    return config


async def test_sales_pay_for_the_purchases_and_a_second_apply_changes_nothing(invested, context):
    rebalance = action(Rebalance, context, invested, weights={"c": 0.3, "B": 0, "A": 0.5, "D": 0.1})
    plan = await rebalance.plan()
    assert plan.summary == (
        "rebalance paper at market: sell 10 A (60 → 50), sell 40 B (40 → 0), buy 30 C (0 → 30), "
        "buy 10 D (0 → 10). It sells about 5,000.00 and buys about 4,000.00"
    )
    assert (plan.amount, await rebalance.lookup(plan.change, "key")) == (9000, False)
    receipts = [await rebalance.apply(plan.change, "key") for _ in range(2)]
    assert receipts == [await rebalance.lookup(plan.change, "key")] * 2
    found = await portfolio(context, invested)
    assert (found["cash"], found["held"]) == (1000, {"A": "50", "C": "30", "D": "10"})
    with pytest.raises(Stale, match="as near to these weights"):
        await rebalance.plan()


@pytest.mark.parametrize(
    ("limits", "weights", "reason"),
    [
        ({}, {"A": 0, "B": 0, "C": 0.7}, "C would be 70.0% of equity, and the limit is 60%"),
        ({}, {"C": 0.2}, "A, B, which they do not name, take 100.0%"),
        ({"max_trades_per_day": 4}, {"A": 0, "C": 0.1, "D": 0.1}, "buy 10 D .* 4 trades a day"),
        ({"symbols": ["A"]}, {"A": 0, "C": 0.1}, "only A may be traded"),
        ({"max_price_age": "1d"}, {"A": 0}, "stale price"),
        ({"weights": {"A": 0.1}}, {"A": 0.2}, "has its own weights"),
        ({}, {"A": 50}, "less than or equal to 1"),
    ],
)
async def test_it_is_refused_whole(invested, context, limits, weights, reason):
    with pytest.raises(Permanent, match=reason):
        await action(Rebalance, context, invested | limits, weights=weights).plan()


async def test_other_orders_and_a_rebalance_count_each_other(invested, context):
    waiting = [await action(Rebalance, context, invested, weights={"A": 0, "C": 0.5}).plan()]
    with pytest.raises(Refused, match="with pending orders"):
        await order(context, invested, waiting, symbol="C", side="buy", qty=11).plan()
    await place(context, invested, "stop", symbol="B", side="sell", qty=1, order_type="stop", stop_price=9)
    with pytest.raises(Refused, match=r"pending order to sell 1 B \(stop 9, day\). Cancel it first"):
        await action(Rebalance, context, invested, weights={"B": 0.1}).plan()


async def test_what_was_shown_stands_through_a_small_move_and_keeps_the_limits(invested, context):
    weights = {"A": 0, "B": 0.4, "C": 0.6}
    write_prices(invested["prices"], "C", [1])
    shown = await action(Rebalance, context, invested, weights=weights).plan()
    again = action(Rebalance, context, invested, last_plan=shown, weights=weights)
    write_prices(invested["prices"], "C", [0.95])
    assert (await again.plan()).hash("") != shown.hash("")
    write_prices(invested["prices"], "C", [1.009])
    assert (await again.plan()).hash("") == shown.hash("")
    await apply(again)
    assert (await portfolio(context, invested))["held"] == {"B": "40", "C": shown.after["C"]}


@pytest.fixture
async def rig(alpaca, tmp_path):
    alpaca.cash, alpaca.positions = Decimal(0), {"MSFT": Decimal(2000)}
    weights = {"MSFT": 0.8, "AAPL": 0.05, "BTC/USD": 0.05}
    spec = {
        "agent": {"name": "trader"},
        "decide": {"rules": [{"name": "monthly", "condition": "true", "action": "even"}]},
        "act": {
            "actions": {
                "even": {"type": "broker.rebalance", **alpaca.config, "weights": weights, "retries": 0}
            }
        },
    }
    made = await Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path).serve(spec)
    yield made
    await made.close()


SENT = [("sell", "400", "MSFT", "day"), ("buy", "25", "AAPL", "day"), ("buy", "0.125", "BTC/USD", "gtc")]


def sent(alpaca):
    return [(o["side"], o["qty"], o["symbol"], o["time_in_force"]) for o in alpaca.orders]


async def test_one_approval_covers_all_at_alpaca_while_prices_tick(rig, alpaca):
    run = await rig.run({"signal": "go"})
    assert (states(run), alpaca.orders) == (["awaiting_approval"], [])
    alpaca.prices |= {"BTC/USD": 40_100.0, "MSFT": 49.9}
    assert (states(await rig.decide(run)), sent(alpaca)) == (["applied"], SENT)


async def test_one_that_stops_half_way_says_what_was_placed_and_needs_a_person(rig, alpaca):
    refusal = web.json_response({"message": "asset is not tradable"}, status=422)
    alpaca.before_order = lambda body: refusal if body["symbol"] == "BTC/USD" else None
    (step,) = (await rig.decide(await rig.run({"signal": "go"})))["actions"]
    assert (step["state"], sent(alpaca)) == ("unknown", SENT[:2])
    assert "2 of 3 orders were placed (sell 400 MSFT" in step["reason"] and "not tradable" in step["reason"]
