import asyncio
import dataclasses
from decimal import Decimal

import httpx
import pytest
from aiohttp import web
from alpaca.data import StockBarsRequest, StockHistoricalDataClient, StockLatestTradeRequest, TimeFrame
from alpaca.trading import MarketOrderRequest, TradingClient

from standwatch.adapters.http.client import OutcomeUnknown
from standwatch.markets.brokers.alpaca import AlpacaAccount
from standwatch.markets.cancel import Cancel
from standwatch.plugin import Permanent, Refused, Stale, Transient
from tests.markets.shared import REAL_PRICES, action, apply, order, place, portfolio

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


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({}, "alpaca paper"),
        ({"live": True}, "alpaca LIVE"),
        ({"url": "https://API.alpaca.markets/v2"}, "alpaca LIVE"),
        ({"url": "https://paper-api.alpaca.markets/v2", "live": True}, "alpaca paper"),
        ({"url": "http://127.0.0.1:1"}, "alpaca at 127.0.0.1 (may be LIVE)"),
    ],
)
def test_the_approver_reads_where_the_order_goes(keys, label):
    assert AlpacaAccount(key_id="id", secret_key="secret", **keys).label == label


COIN, PART = {"symbol": "BTC/USD", "qty": "0.1"}, {"symbol": "AAPL", "qty": "1.5"}
STOP = {"order_type": "stop", "stop_price": "100"}


@pytest.mark.parametrize(
    ("terms", "sent"),
    [
        (COIN, "gtc"),
        (COIN | {"time_in_force": "day"}, "gtc"),
        (COIN | {"order_type": "stop_limit", "stop_price": "30000", "limit_price": "29000"}, "gtc"),
        (PART | {"time_in_force": "gtc"}, "day"),
        (PART | STOP, "day"),
    ],
)
async def test_a_sale_gets_the_time_in_force_that_alpaca_takes(alpaca, context, terms, sent):
    alpaca.positions = {"BTC/USD": Decimal(1), "AAPL": Decimal(2)}
    await place(context, alpaca.config, "key", side="sell", **terms)
    assert [each["time_in_force"] for each in alpaca.orders] == [sent]


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        (COIN | STOP | {"time_in_force": "gtc"}, "no stop order for crypto"),
        (
            COIN | {"order_type": "limit", "limit_price": "50000", "time_in_force": "day"},
            "must be gtc or ioc",
        ),
        (COIN | {"time_in_force": "fok"}, "must be gtc or ioc"),
        (PART | STOP | {"time_in_force": "gtc"}, "a fraction of a share must be day"),
        (PART | STOP | {"stop_price": "100.005", "time_in_force": "day"}, "steps of 0.01"),
    ],
)
async def test_what_alpaca_refuses_is_refused_before_anyone_is_asked(alpaca, context, terms, reason):
    alpaca.positions = {"BTC/USD": Decimal(1), "AAPL": Decimal(2)}
    with pytest.raises(Refused, match=reason):
        await order(context, alpaca.config, side="sell", **terms).plan()
    body = {"side": "sell", "client_order_id": "direct", **terms}
    body["type"] = body.pop("order_type", "market")
    headers = dict(zip(("APCA-API-KEY-ID", "APCA-API-SECRET-KEY"), alpaca.KEYS.values(), strict=True))
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        answer = await http.post(f"{alpaca.url}/v2/orders", json=body, headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (422, 42210000)


async def test_a_pair_that_is_not_in_dollars_is_refused(alpaca, context):
    alpaca.prices["ETH/BTC"] = 0.05
    with pytest.raises(Refused, match="priced in BTC"):
        await order(context, alpaca.config, symbol="ETH/BTC", side="buy", qty=30).plan()


async def test_a_purchase_takes_its_stop_along_and_the_stop_can_be_cancelled(alpaca, context):
    config = alpaca.config | {"max_trades_per_day": 2}
    with pytest.raises(Refused, match="only to whole shares"):
        await order(context, config, **BUY | PART, stop_loss=180).plan()
    await place(context, config, "key", **BUY, stop_loss=180)
    await place(context, config, "other", symbol="MSFT", side="buy", qty=1)
    cancel = action(Cancel, context, config, symbol="AAPL")
    assert (await cancel.plan()).before == {"open": ["sell 2 AAPL (stop 180, gtc)"]}
    assert (await apply(cancel)).summary == "sell 2 AAPL: canceled"
    assert [each["status"] for each in alpaca.orders] == ["filled", "canceled", "filled"]


async def test_an_order_that_fills_as_it_is_cancelled_is_not_called_cancelled(alpaca, context):
    await place(context, alpaca.config, "key", **BUY, order_type="limit", limit_price=199)
    alpaca.before_cancel = alpaca.fill
    with pytest.raises(Stale, match="too late to cancel: buy 2 AAPL: filled"):
        await apply(action(Cancel, context, alpaca.config, client_order_id="key"))


async def test_a_purchase_waits_for_the_sale_that_pays_for_it(alpaca, context):
    alpaca.cash, alpaca.positions, alpaca.fills = Decimal(0), {"MSFT": Decimal(100)}, False
    await place(context, alpaca.config, "sale", symbol="MSFT", side="sell", qty=10)
    with pytest.raises(Refused, match=r"not enough cash.* has not filled"):
        await place(dataclasses.replace(context, timeout=0.9), alpaca.config, "early", **BUY)
    alpaca.loop.call_soon_threadsafe(alpaca.loop.call_later, 0.2, alpaca.fill, alpaca.orders[0])
    await place(context, alpaca.config, "purchase", **BUY)
    assert [each["client_order_id"] for each in alpaca.orders] == ["sale", "purchase"]
