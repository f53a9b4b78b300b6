import time
from datetime import date, timedelta
from decimal import Decimal

import pytest
from pydantic import TypeAdapter, ValidationError

from standwatch.markets.feeds.feed import NoPrices, midnight
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.plugin import Permanent, Transient
from tests.markets.shared import call
from tests.servers.process import free_port

JANUARY = (date(2024, 1, 1), date(2024, 1, 31))


async def feed(context, config):
    return await open_feed(TypeAdapter(Prices).validate_python(config), context)


async def test_alpaca_gives_traded_and_adjusted_closes_over_all_pages(alpaca, context):
    alpaca.bars["AAPL"] = [(f"2024-01-0{day}", 200 + day, 100 + day) for day in range(2, 9)]
    found = await call(
        "get_market_data",
        alpaca.config["prices"],
        context,
        symbol="AAPL",
        start="2024-01-03",
        end="2024-01-07",
    )
    assert [(row["date"], row["close"], row["adj_close"]) for row in found["data"]] == [
        (f"2024-01-0{day}", 200 + day, 100 + day) for day in range(3, 8)
    ]


async def test_alpaca_names_a_wrong_key_and_an_unknown_symbol(alpaca, context):
    with pytest.raises(NoPrices, match="NOPE"):
        await (await feed(context, alpaca.config["prices"])).quote("NOPE")
    with pytest.raises(Permanent, match="401"):
        await (await feed(context, alpaca.config["prices"] | {"secret_key": "wrong"})).quote("AAPL")


async def test_an_exchange_is_paged_from_before_the_listing(exchange, context):
    days = [date(2023, 1, 1) + timedelta(days=n) for n in range(450)]
    exchange.candles["1d"] = [[int(midnight(day) * 1000), 1, 9, 1, n + 1, 5] for n, day in enumerate(days)]
    prices = await feed(context, {"type": "ccxt", **exchange.config})
    bars = await prices.bars("BTC/EUR", date(2022, 1, 1), days[-2])
    assert [(bar.day, bar.close) for bar in bars] == [(day, n + 1) for n, day in enumerate(days[:-1])]
    assert (await prices.quote("BTC/EUR")).price == 100
    with pytest.raises(NoPrices, match="ETH/EUR"):
        await prices.quote("ETH/EUR")


async def test_an_exchange_that_is_down_is_worth_another_try(context):
    urls = {"api": {"public": f"http://127.0.0.1:{free_port()}"}}
    with pytest.raises(Transient):
        await (await feed(context, {"type": "ccxt", "exchange": "bitvavo", "urls": urls})).quote("BTC/EUR")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"type": "ccxt", "exchange": "krakn"}, 'Did you mean "kraken"'),
        ({"type": "yahoo"}, "type is csv, alpaca"),
    ],
)
def test_an_unknown_feed_is_refused_at_load(config, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(Prices).validate_python(config)


def candle(exchange, at, first, close):
    fields = f"opens={first},highs={close + 1},lows={first - 1},closes={close},volumes=10"
    return f"candle,exchange={exchange},symbol=BTC/USD,timeframe=1h {fields} {int(at)}000000000"


async def test_influxdb_candles_are_joined_into_days(influxdb, context):
    day = midnight(date(2024, 1, 2))
    rows = [(day, 10, 11), (day + 3600, 11, 15), (day + 3 * 86400, 15, 20)]
    influxdb.write("candles", "\n".join(candle("kraken", *row) for row in rows))
    config = {"type": "influxdb", "url": influxdb.url, "database": "candles"}
    prices = await feed(context, config)
    assert [
        (b.day.day, b.open, b.high, b.low, b.close, b.volume) for b in await prices.bars("BTC/USD", *JANUARY)
    ] == [
        (2, 10, 16, 9, 15, 20),
        (5, 15, 21, 14, 20, 10),
    ]
    quote = await prices.quote("BTC/USD")
    assert (quote.price, quote.at) == (Decimal(20), rows[-1][0] + 3600)

    with pytest.raises(NoPrices):  # bound as a value, so it matches nothing
        await prices.quote("X' OR 'a'='a")

    influxdb.write("candles", candle("other", time.time(), 1, 2))
    with pytest.raises(Permanent, match="stored as kraken 1h, other 1h"):
        await prices.quote("BTC/USD")
    assert (await (await feed(context, config | {"exchange": "other"})).quote("BTC/USD")).price == 2
    with pytest.raises(Permanent, match="database not found"):
        await (await feed(context, config | {"database": "nowhere"})).quote("BTC/USD")
