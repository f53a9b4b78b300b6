import asyncio

import pytest
from aiohttp import web
from alpaca.data import StockBarsRequest, StockHistoricalDataClient, StockLatestTradeRequest, TimeFrame
from alpaca.trading import MarketOrderRequest, TradingClient

from standwatch.adapters.http.client import OutcomeUnknown
from standwatch.markets.brokers.alpaca import AlpacaAccount
from standwatch.plugin import Permanent, Refused, Transient
from tests.markets.shared import REAL_PRICES, order, place, portfolio

BUY = {"symbol": "AAPL", "side": "buy", "qty": 2}


def test_alpacas_own_sdk_can_use_the_stand_in(alpaca):
    keys = alpaca.KEYS.values()
    trading = TradingClient(*keys, url_override=alpaca.url)
    trading.submit_order(MarketOrderRequest(**BUY, time_in_force="day", client_order_id="mine"))
    assert trading.get_order_by_client_id("mine").status == "filled"
    assert (trading.get_account().equity, trading.get_all_positions()[0].qty) == ("100000.00", "2.0")
    alpaca.bars["AAPL"] = [(f"2024-01-0{day}", 5, 5) for day in range(2, 7)]
    data = StockHistoricalDataClient(*keys, url_override=alpaca.url)
    wanted = StockBarsRequest(symbol_or_symbols="AAPL", timeframe=TimeFrame.Day, start="2024-01-01")
    assert len(data.get_stock_bars(wanted)["AAPL"]) == 5
    assert data.get_stock_latest_trade(StockLatestTradeRequest(symbol_or_symbols="AAPL"))["AAPL"].price == 200


def test_real_money_is_traded_only_when_asked_for(alpaca):
    assert AlpacaAccount(**alpaca.KEYS).address == "https://paper-api.alpaca.markets"
    assert AlpacaAccount(**alpaca.KEYS, live=True).address == "https://api.alpaca.markets"


async def test_the_actions_key_is_the_client_order_id_and_accepted_is_not_filled(alpaca, context):
    sent = []
    alpaca.before_order = sent.append
    receipt = await place(context, alpaca.config, "the-key", **BUY)
    assert sent == [
        BUY | {"qty": "2", "type": "market", "time_in_force": "day", "client_order_id": "the-key"}
    ]
    assert receipt.summary == "buy 2 AAPL: accepted"
    books = await portfolio(context, alpaca.config)
    assert books == {"cash": 99_600, "equity": 100_000, "held": {"AAPL": "2"}, "orders": ["filled"]}


@pytest.mark.parametrize("status", [500, 502, 503, 504])
async def test_a_lost_answer_leaves_one_order_whose_state_is_known(alpaca, context, status):
    alpaca.after_order = lambda _: web.Response(status=status)
    action = order(context, alpaca.config | {"max_trades_per_day": 1}, **BUY)
    change = (await action.plan()).change
    with pytest.raises(OutcomeUnknown):
        await action.apply(change, "key")
    assert (await action.lookup(change, "key")).detail["status"] == "filled"
    assert (await action.apply(change, "key")).summary == "buy 2 AAPL: filled, 2 at 200.00"
    assert len(alpaca.orders) == 1


async def test_a_first_try_that_arrives_late_is_recognised_by_the_rejection(alpaca, context):
    alpaca.before_order = lambda body: alpaca.take(body) and None
    assert (await place(context, alpaca.config, "key", **BUY)).detail["status"] == "accepted"
    assert len(alpaca.orders) == 1


@pytest.mark.parametrize(("status", "kind"), [(403, Permanent), (422, Permanent), (429, Transient)])
async def test_alpacas_refusal_is_passed_on(alpaca, context, status, kind):
    alpaca.before_order = lambda _: web.json_response({"message": "its reason"}, status=status)
    with pytest.raises(kind, match="its reason"):
        await place(context, alpaca.config, "key", **BUY)


async def test_open_orders_from_elsewhere_count(alpaca, context):
    alpaca.take(
        {"symbol": "AAPL", "side": "buy", "notional": "9800", "type": "market", "time_in_force": "day"}
    )
    with pytest.raises(Refused, match=r"with pending orders, 10.2%"):
        await order(context, alpaca.config, **BUY).plan()


async def test_todays_orders_are_counted_past_one_page(alpaca, context):
    for _ in range(520):
        alpaca.take({"symbol": "MSFT", "side": "sell", "qty": "1", "status": "canceled"})
    with pytest.raises(Refused, match="520 placed"):
        await order(context, alpaca.config | {"max_trades_per_day": 510}, **BUY).plan()


async def test_a_crypto_position_is_found_under_its_orders_symbol(alpaca, context):
    coin = {"symbol": "BTC/USD", "side": "buy", "qty": 0.2, "time_in_force": "gtc"}
    await place(context, alpaca.config, "first", **coin)
    with pytest.raises(Refused, match=r"16.0% of equity"):
        await order(context, alpaca.config, **coin).plan()


async def test_a_price_that_went_stale_after_the_plan_stops_the_order(alpaca, context):
    action = order(context, alpaca.config, **BUY)
    change = (await action.plan()).change
    alpaca.price_age = 3600
    with pytest.raises(Refused, match="stale price"):
        await action.apply(change, "key")
    assert alpaca.orders == []


async def test_old_files_never_price_an_order_at_alpaca(alpaca, context):
    with pytest.raises(Refused, match="stale price: the latest is of 2013-03-01"):
        await order(context, alpaca.config | {"prices": REAL_PRICES}, **BUY).plan()


async def test_orders_sent_at_once_cannot_pass_a_limit_together(alpaca, context):
    actions = [order(context, alpaca.config | {"max_trades_per_day": 3}, **BUY) for _ in range(6)]
    change = (await actions[0].plan()).change
    results = await asyncio.gather(
        *(action.apply(change, f"key-{n}") for n, action in enumerate(actions)), return_exceptions=True
    )
    assert len(alpaca.orders) == sum(isinstance(result, Refused) for result in results) == 3
