import asyncio
import time
from datetime import date

import pytest

from standwatch.plugin import Context, Permanent, Refused, Stale
from standwatch.watchers.file_state import FileState
from tests.markets.shared import order, place, portfolio, write_prices

BUY = {"symbol": "A", "side": "buy"}
SELL = {"symbol": "A", "side": "sell"}


async def test_an_order_fills_once_and_the_books_outlive_the_process(paper, tmp_path):
    action = order(Context(state=FileState(tmp_path / "state")), paper, **BUY, qty=3)
    plan = await action.plan()
    assert (plan.before, plan.after, plan.amount) == ({"position": "0"}, {"position": "3"}, 300)
    assert await action.lookup(plan.change, "key") is False
    receipts = [await action.apply(plan.change, "key") for _ in range(2)]
    assert receipts == [await action.lookup(plan.change, "key")] * 2
    assert receipts[0].summary == "buy 3 A: filled, 3 at 100.00"
    books = await portfolio(Context(state=FileState(tmp_path / "state")), paper)
    assert books == {"cash": 9700, "equity": 10_000, "held": {"A": "3"}, "orders": ["filled"]}


async def test_money_is_decimal(paper, context):
    write_prices(paper["prices"], "A", [0.1])
    config = paper | {"cash": 0.3, "max_position_pct": 100}
    for key in "123":  # in floats, the third would find 0.09999999999999998
        await place(context, config, key, **BUY, qty=1)
    assert (await context.state.get("paper-account:default"))["cash"] == "0.0"


async def test_the_plan_stays_the_same_while_only_the_price_drifts(paper, context):
    first = await order(context, paper, **BUY, qty=5).plan()
    write_prices(paper["prices"], "A", [100, 101.5])
    second = await order(context, paper, **BUY, qty=5.0).plan()
    assert first.hash("A") == second.hash("A")
    assert (first.amount, second.amount) == (500, 507.5)


@pytest.mark.parametrize(
    ("limits", "ticket", "reason"),
    [
        ({}, BUY | {"qty": 11}, r"1,100.00, 11.0% of equity, and the limit is 10% .* room for 10 more"),
        ({}, BUY | {"qty": 6, "order_type": "limit", "limit_price": 200}, "12.0% of equity"),
        ({}, SELL | {"qty": 1}, "the position is only 0. Selling short is not allowed"),
        ({"max_trades_per_day": 0}, BUY | {"qty": 1}, "0 trades a day"),
        ({"max_price_age": "3d"}, BUY | {"qty": 1}, "stale price: the latest is of 2024-06-28"),
        ({"symbols": ["B"]}, BUY | {"qty": 1}, "only B may be traded"),
        ({"side": "sell"}, BUY | {"qty": 1}, "side is sell, and buy was asked for"),
    ],
)
async def test_an_order_past_a_limit_is_refused_with_the_reason(paper, context, limits, ticket, reason):
    with pytest.raises(Refused, match=reason):
        await order(context, paper | limits, **ticket).plan()


async def test_a_file_that_lags_behind_its_folder_is_stale(paper, context):
    write_prices(paper["prices"], "A", [100], last=date(2024, 6, 1))
    with pytest.raises(Refused, match=r"stale price.* 27d old"):
        await order(context, paper, **BUY, qty=1).plan()


@pytest.mark.parametrize(
    "ticket",
    [
        {"qty": 0},
        {"qty": -1},
        {"qty": "nan"},
        {"qty": 1e30},
        {"qty": True},
        {},
        {"qty": 1, "order_type": "limit"},
    ],
)
async def test_a_malformed_order_fails(paper, context, ticket):
    with pytest.raises(Permanent, match=r"qty|limit_price"):
        await order(context, paper, **BUY, **ticket).plan()


async def test_a_model_cannot_set_the_limits_by_its_arguments(paper, context):
    with pytest.raises(Refused, match="the limit is 10%"):
        await order(context, paper, **BUY, qty=50, max_position_pct=100, cash=10**9).plan()


async def test_a_low_limit_does_not_hide_a_sales_amount(paper, context):
    await place(context, paper, "1", **BUY, qty=10)
    assert (
        await order(context, paper, **SELL, qty=10, order_type="limit", limit_price=0.01).plan()
    ).amount == 1000


@pytest.mark.parametrize(
    ("limits", "first", "second", "reason"),
    [
        ({}, 6, BUY | {"qty": 6}, "with pending orders, 12.0%"),
        ({"max_position_pct": 100}, 60, {"symbol": "B", "side": "buy", "qty": 60}, "pending orders need"),
        ({"max_trades_per_day": 1}, 1, {"symbol": "B", "side": "buy", "qty": 1}, "1 trades a day"),
        ({}, 6, SELL | {"qty": 6}, "the position is only 0"),
    ],
)
@pytest.mark.parametrize("pending", ["for approval", "at the broker"])
async def test_pending_orders_count(paper, context, limits, first, second, reason, pending):
    action = order(context, paper | limits, **BUY, qty=first, order_type="limit", limit_price=99)
    earlier = [await action.plan()]
    if pending == "at the broker":
        await action.apply(earlier.pop().change, "first")
    with pytest.raises(Refused, match=reason):
        await order(context, paper | limits, earlier, **second).plan()


async def test_a_plan_is_the_same_before_while_and_after_an_earlier_order_fills(paper, context):
    config = paper | {"max_trades_per_day": 2}
    first = order(context, config, **BUY, qty=5)
    earlier = [await first.plan()]
    plans = [await order(context, config, earlier, **BUY, qty=5).plan()]
    await first.apply(earlier[0].change, "first")
    plans += [await order(context, config, still, **BUY, qty=5).plan() for still in (earlier, [])]
    assert [plan.after for plan in plans] == [{"position": "10"}] * 3


async def test_orders_applied_at_once_cannot_overspend(paper, tmp_path):
    context, config = Context(state=FileState(tmp_path / "state")), paper | {"max_position_pct": 30}
    actions = [order(context, config, symbol=symbol, side="buy", qty=30) for symbol in "ABCDEFGH"]
    plans = [await action.plan() for action in actions]
    results = await asyncio.gather(
        *(action.apply(plan.change, action.target()) for action, plan in zip(actions, plans, strict=True)),
        return_exceptions=True,
    )
    assert sum(isinstance(result, Refused) and "not enough cash" in str(result) for result in results) == 5
    assert (await portfolio(context, config))["cash"] == 1000


@pytest.mark.parametrize(
    ("terms", "path"),
    [
        (BUY | {"order_type": "limit", "limit_price": 95}, [96, 94]),
        (SELL | {"order_type": "limit", "limit_price": 105}, [104, 106]),
        (SELL | {"order_type": "stop", "stop_price": 90}, [91, 85]),
        (BUY | {"order_type": "stop_limit", "stop_price": 105, "limit_price": 106}, [104, 110, 103]),
    ],
)
async def test_a_resting_order_fills_when_the_price_comes(paper, context, terms, path):
    await place(context, paper, "held", **BUY, qty=1)
    assert (await place(context, paper, "resting", **terms, qty=1)).detail["status"] == "new"
    states = []
    for step in range(len(path)):
        write_prices(paper["prices"], "A", path[: step + 1])
        books = await portfolio(context, paper)
        states.append(books["orders"][-1])
    assert states == ["new"] * (len(path) - 1) + ["filled"]
    assert books["cash"] == 9900 + path[-1] * (1 if terms["side"] == "sell" else -1)


async def test_a_new_day_ends_day_orders_and_resets_the_count(paper, context, monkeypatch):
    config, terms = (
        paper | {"max_trades_per_day": 2},
        BUY | {"qty": 1, "order_type": "limit", "limit_price": 9},
    )
    await place(context, config, "day", **terms)
    await place(context, config, "gtc", **terms, time_in_force="gtc")
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert (await order(context, config, **BUY, qty=1).plan()).before == {"position": "1"}


async def test_an_immediate_order_that_cannot_fill_fails(paper, context):
    with pytest.raises(Permanent, match="canceled, and nothing was filled"):
        await place(context, paper, "1", **BUY, qty=1, order_type="limit", limit_price=9, time_in_force="ioc")


async def test_a_holding_without_a_price_stops_purchases_but_not_sales(paper, context):
    await place(context, paper, "1", **BUY, qty=1)
    await place(context, paper, "2", symbol="B", side="buy", qty=1)
    (paper["prices"] / "B.csv").unlink()
    with pytest.raises(Refused, match="without a price for B"):
        await place(context, paper, "3", **BUY, qty=1)
    await place(context, paper, "4", **SELL, qty=1)
    assert (await portfolio(context, paper))["held"] == {"B": "1"}


@pytest.mark.parametrize(
    ("file", "one", "other"),
    [("BTC-USD", "BTC/USD", "BTC-USD"), ("BRK-B", "BRK-B", "BRK.B"), ("ko_us_d", "KO", "KO_US_D")],
)
async def test_another_spelling_gets_no_room_of_its_own(paper, context, file, one, other):
    write_prices(paper["prices"], file, [100])
    await place(context, paper, "1", symbol=one, side="buy", qty=6)
    with pytest.raises(Refused, match=r"12\.0% of equity"):
        await place(context, paper, "2", symbol=other, side="buy", qty=6)


async def test_a_position_is_sized_at_the_price_at_which_its_stops_buy(paper, context):
    stop = {"order_type": "stop", "stop_price": 200}
    await place(context, paper, "1", **BUY, **stop, qty=4)
    for terms in (stop, {}):
        with pytest.raises(
            Refused, match=r"1,200.00 with pending orders at the stop price .* room for 1 more"
        ):
            await place(context, paper, "2", **BUY, **terms, qty=2)


@pytest.mark.parametrize("price", [1000, 50])
async def test_a_split_voids_the_approval_of_a_purchase(paper, context, price):
    shown = await order(context, paper, **BUY, qty=1).plan()
    write_prices(paper["prices"], "A", [110])
    assert (await order(context, paper, last_plan=shown, **BUY, qty=1).plan()).hash("A") == shown.hash("A")
    write_prices(paper["prices"], "A", [price])
    with pytest.raises(Stale, match=r"proposed at about 100\.00 and would now cost"):
        await order(context, paper, last_plan=shown, **BUY, qty=1).plan()


async def test_a_stop_loss_rule_is_not_held_back_by_a_sale_that_waits_for_approval(paper, context):
    await place(context, paper, "in", **BUY, qty=5)
    trim = await order(context, paper, **SELL, qty=1).plan()
    await place(context, paper | {"cancel_open": True}, "out", earlier=[trim], **SELL, qty=5)
    with pytest.raises(Refused, match="the position is only 0"):
        await order(context, paper, **SELL, qty=1).plan()


async def test_the_approver_reads_that_a_stop_would_trigger_at_once(paper, context):
    await place(context, paper, "in", **BUY, qty=5)
    stops = [order(context, paper, **SELL, qty=5, order_type="stop", stop_price=price) for price in (90, 110)]
    assert ["at once" in (await each.plan()).summary for each in stops] == [False, True]


async def test_the_daily_count_holds_back_no_sale(paper, context):
    config = paper | {"max_trades_per_day": 1}
    await place(context, config, "1", **BUY, qty=5)
    await place(context, config, "2", **SELL, qty=5)
    with pytest.raises(Refused, match="1 trades a day"):
        await place(context, config, "3", **BUY, qty=1)


@pytest.mark.parametrize(
    ("file", "symbol", "currency"),
    [("ETH-BTC", "ETH/BTC", "BTC"), ("ETH-BTC", "ETH-BTC", "BTC"), ("ETHBTC", "ETHBTC", "BTC")],
)
async def test_a_pair_in_another_currency_is_refused(paper, context, file, symbol, currency):
    write_prices(paper["prices"], file, [0.05])
    with pytest.raises(Refused, match=f"priced in {currency}, and the account and its limits are in USD"):
        await place(context, paper, "1", symbol=symbol, side="buy", qty=30)
    await place(context, paper | {"currency": "BTC"}, "1", symbol=symbol, side="buy", qty=30)


async def test_without_the_key_the_first_order_settles_the_currency(paper, context):
    for symbol in ("BTC-EUR", "BTC-USD", "BRK-B", "GBTC"):
        write_prices(paper["prices"], symbol, [100])
    for side in ("buy", "sell"):
        await place(context, paper, side, symbol="BTC/EUR", side=side, qty=1)
    with pytest.raises(Refused, match="priced in USD, and the account and its limits are in EUR"):
        await place(context, paper, "1", symbol="BTC/USD", side="buy", qty=1)
    for symbol in ("BRK-B", "GBTC", "BTC/USD"):
        await place(context, paper | {"account": "other"}, symbol, symbol=symbol, side="buy", qty=1)


async def test_a_ticker_without_a_time_is_dated_by_the_last_trade(exchange, context):
    config = {"prices": {"type": "ccxt", **exchange.config}, "currency": "EUR"}
    coin = order(context, config, symbol="BTC/EUR", side="buy", qty=1)
    exchange.dates_its_ticker = False
    with pytest.raises(Permanent, match="no dated last price"):
        await coin.plan()
    exchange.trade(100, time.time() - 7200)
    with pytest.raises(Refused, match=r"stale price.* 2h"):
        await coin.plan()
    exchange.trade(101, time.time())
    assert (await coin.plan()).amount == 101
