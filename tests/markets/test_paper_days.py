"""What the days between two looks do to a paper account."""

import time

import pytest

from standwatch.markets.brokers.desk import AccountConfig
from standwatch.markets.cancel import Cancel
from standwatch.markets.statement import statement
from standwatch.plugin import Refused, Stale
from tests.markets.shared import action, apply, order, place, portfolio, write_days, write_real_days

BUY = {"symbol": "A", "side": "buy"}
SELL = {"symbol": "A", "side": "sell"}
GTC = {"time_in_force": "gtc"}
FIRST = (3, 100, 101, 70, 100)  # its low came before the order


@pytest.fixture
def paper(tmp_path):
    return {"prices": tmp_path, "cash": 10_000}


async def test_apples_split_of_2005_is_booked_and_moves_its_stop(tmp_path, context):
    config, apple = {"prices": tmp_path}, {"symbol": "AAPL"}
    write_real_days(tmp_path, "AAPL", "2005-02-01", "2005-02-25")
    await place(context, config, "in", **apple, side="buy", qty=100, stop_loss=80)
    write_real_days(tmp_path, "AAPL", "2005-02-01", "2005-02-28")
    cancel = action(Cancel, context, config, **apple)
    assert (await cancel.plan()).summary == "cancel on paper: sell 200 AAPL (stop 40, gtc)"
    for _ in range(2):
        assert (await portfolio(context, config))["held"] == {"AAPL": "200"}
    await apply(cancel)
    await place(context, config, "out", **apple, side="sell", qty=200)
    assert (await portfolio(context, config))["cash"] == 100_073


async def test_books_of_the_first_release_open_whole_and_get_the_split_that_they_missed(tmp_path, context):
    def stored(key, **terms):
        ticket = {"symbol": "AAPL", "qty": "100", "order_type": "market", "time_in_force": "gtc"}
        ticket |= {"limit_price": None, "stop_price": None} | terms
        return {"key": key, "ticket": ticket, "at": time.time(), "reserved": "8899.00", "stopped": False}

    orders = [
        stored("in", side="buy") | {"status": "filled", "price": "88.99"},
        stored("stop", side="sell", order_type="stop", stop_price="80") | {"status": "new", "price": None},
    ]
    books = {"cash": "91101.00", "positions": {"AAPL": {"qty": "100", "cost": "8899.00"}}, "orders": orders}
    await context.state.update("paper-account:default", lambda _: books)
    write_real_days(tmp_path, "AAPL", "2005-02-01", "2005-02-28")
    found = await portfolio(context, {"prices": tmp_path})
    assert found == {"cash": 91_101, "equity": 100_073, "held": {"AAPL": "200"}, "orders": ["filled", "new"]}


def flat(day, close, adjusted=None):
    return day, close, close, close, close, adjusted or close


@pytest.mark.parametrize(
    ("files", "held"),
    [
        pytest.param([[flat(3, 100, 66.667), flat(4, 67)]], "9", id="3 for 2"),
        pytest.param([[flat(3, 100, 1000), flat(4, 990)]], "0.6", id="1 for 10"),
        pytest.param([[flat(3, 100, 49.7), flat(4, 50)]], "12", id="with a dividend"),
        pytest.param([[flat(3, 100, 25), flat(4, 50, 25), flat(5, 25)]], "24", id="two between looks"),
        pytest.param([[flat(2, 50), flat(3, 50), flat(4, 51)]], "12", id="earlier closes are divided"),
        pytest.param(
            [[flat(3, 100), flat(4, 50)], [flat(3, 100, 50), flat(4, 50), flat(5, 50)]], "12", id="shown late"
        ),
        pytest.param(
            [[flat(2, 100, 50), flat(3, 100, 50), flat(4, 50)], [flat(day, 50) for day in (2, 3, 4, 5)]],
            "12",
            id="shown in both ways",
        ),
        pytest.param([[flat(3, 100, 97), flat(4, 97)]], "6", id="a dividend"),
        pytest.param([[flat(3, 100), flat(4, 50)]], "6", id="a crash"),
        pytest.param([[flat(2, 100), flat(3, 50)]], "6", id="one close is corrected"),
        pytest.param([[flat(3, 100, 14), flat(4, 101)]], "6", id="a row is added to an old file"),
    ],
)
async def test_a_split_is_told_from_other_changes(paper, context, files, held):
    write_days(paper["prices"], "A", flat(2, 100), flat(3, 100))
    await place(context, paper, "in", **BUY, qty=6)
    for days in (*files, files[-1]):
        write_days(paper["prices"], "A", *days)
        found = await portfolio(context, paper)
    assert found["held"] == {"A": held}


async def test_on_the_morning_of_a_split_the_quote_alone_is_new(alpaca, context):
    config, day = {"prices": alpaca.config["prices"]}, time.strftime("%F", time.gmtime(time.time() - 86400))
    alpaca.price_age, alpaca.bars["AAPL"] = 86400, [(day, 200, 200)]
    await place(context, config | {"max_price_age": "2d"}, "in", symbol="AAPL", side="buy", qty=10)
    alpaca.price_age, alpaca.prices["AAPL"], alpaca.bars["AAPL"] = 0, 51, [(day, 200, 50)]
    assert (await portfolio(context, config))["equity"] == 100_040


@pytest.mark.parametrize(
    ("terms", "days", "price"),
    [
        (SELL | {"order_type": "stop", "stop_price": 88}, [(4, 95, 96, 80, 91)], 88),
        (SELL | {"order_type": "stop", "stop_price": 88}, [(4, 82, 96, 80, 91)], 82),
        (SELL | {"order_type": "stop", "stop_price": 88}, [(4, 95, 96, 80, 91), (5, 99, 99, 99, 99)], 88),
        (SELL | {"order_type": "stop", "stop_price": 88}, [(4, 95, 96, 89, 91)], None),
        (SELL | {"order_type": "limit", "limit_price": 105}, [(4, 101, 106, 99, 100)], 105),
        (BUY | {"order_type": "limit", "limit_price": 95}, [(4, 93, 99, 90, 99)], 93),
        (BUY | {"order_type": "stop", "stop_price": 105}, [(4, 101, 106, 99, 100)], 105),
        (SELL | {"order_type": "stop_limit", "stop_price": 88, "limit_price": 87}, [(4, 95, 96, 80, 81)], 88),
        (
            SELL | {"order_type": "stop_limit", "stop_price": 88, "limit_price": 87},
            [(4, 80, 82, 79, 81)],
            None,
        ),
    ],
)
async def test_a_resting_order_meets_each_days_low_and_high(paper, context, terms, days, price):
    write_days(paper["prices"], "A", FIRST)
    await place(context, paper, "held", **BUY, qty=1)
    await place(context, paper, "resting", **terms, **GTC, qty=1)
    write_days(paper["prices"], "A", FIRST, *days)
    for _ in range(2):
        found = await portfolio(context, paper)
        assert found["orders"][-1] == ("filled" if price else "new")
        assert found["cash"] == 9900 + (price or 0) * (1 if terms["side"] == "sell" else -1)


async def test_a_limit_purchase_gets_its_stop_when_it_fills(paper, context):
    write_days(paper["prices"], "A", FIRST)
    with pytest.raises(Refused, match=r"not below the price of 95\.00"):
        await place(context, paper, "in", **BUY, qty=2, order_type="limit", limit_price=95, stop_loss=96)
    await place(context, paper, "in", **BUY, **GTC, qty=2, order_type="limit", limit_price=95, stop_loss=90)
    write_days(paper["prices"], "A", FIRST, (4, 99, 99, 94, 96), (5, 96, 97, 85, 95))
    found = await portfolio(context, paper)
    assert (found["cash"], found["held"], found["orders"]) == (9990, {}, ["filled", "filled"])


@pytest.mark.parametrize(("day", "cash"), [((4, 99, 101, 80, 100), 9990), ((4, 85, 101, 80, 100), 10_000)])
async def test_a_limit_purchase_is_stopped_on_the_day_of_its_fill(paper, context, day, cash):
    write_days(paper["prices"], "A", FIRST)
    await place(context, paper, "in", **BUY, **GTC, qty=2, order_type="limit", limit_price=95, stop_loss=90)
    write_days(paper["prices"], "A", FIRST, day)
    found = await portfolio(context, paper)
    assert (found["cash"], found["held"]) == (cash, {})


async def test_a_file_from_before_a_reverse_split_fires_no_stop(paper, context):
    write_days(paper["prices"], "A", flat(3, 100))
    await place(context, paper, "in", **BUY, qty=10, stop_loss=90)
    for days in ([flat(3, 100, 1000), flat(4, 1000)], [flat(3, 100)]):
        write_days(paper["prices"], "A", *days)
        assert (await portfolio(context, paper))["held"] == {"A": "1"}


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ("2024-06-20,100,100,100,10", "B has no price: B.csv, line 3"),
        ("2124-06-20,1,1,1,1,1", "dated 2124-06-20, which is in the future"),
        ("", "older than the others: B (2024-06-03)"),
    ],
)
async def test_one_bad_file_is_named_and_stops_no_other_sale(paper, context, row, note):
    for symbol in "AB":
        write_days(paper["prices"], symbol, flat(3, 100))
        await place(context, paper, symbol, symbol=symbol, side="buy", qty=5)
    await place(context, paper, "stop", symbol="B", side="sell", qty=5, order_type="stop", stop_price=50)
    write_days(paper["prices"], "A", flat(3, 100), flat(20, 100))
    with (paper["prices"] / "B.csv").open("a") as file:
        file.write(f"\n{row}")
    await place(context, paper | {"max_price_age": "36500d"}, "out", **SELL, qty=1)
    found = await statement(AccountConfig(**paper), context)
    assert [(each["symbol"], each["qty"]) for each in found["positions"] if each["symbol"] == "B"] == [
        ("B", "5")
    ]
    assert note in found["notes"][0]


async def test_a_cancelled_stop_frees_its_shares_and_one_that_has_filled_is_too_late(paper, context):
    for symbol in "AB":
        write_days(paper["prices"], symbol, FIRST)
        await place(context, paper, symbol, symbol=symbol, side="buy", qty=5, stop_loss=88)
    assert (await order(context, paper, **BUY, qty=1).plan()).before == {"position": "5"}
    with pytest.raises(Refused, match=r"pending orders sell 5 of them.*Cancel those first"):
        await order(context, paper, **SELL, qty=5).plan()
    first, second = (
        action(Cancel, context, paper, symbol="a"),
        action(Cancel, context, paper, client_order_id="B-stop"),
    )
    plans = [await first.plan(), await second.plan()]
    assert await first.lookup(plans[0].change, "key") is None
    assert (await first.apply(plans[0].change, "key")).summary == "sell 5 A: canceled"
    assert (await first.lookup(plans[0].change, "key")).summary == "sell 5 A: canceled"
    await place(context, paper, "out", **SELL, qty=5)

    write_days(paper["prices"], "B", FIRST, (4, 95, 96, 80, 91))
    with pytest.raises(Stale, match=r"too late to cancel: sell 5 B: filled, 5 at 88\.00"):
        await second.apply(plans[1].change, "key")
    with pytest.raises(Stale, match="no open order for B-stop"):
        await second.plan()
