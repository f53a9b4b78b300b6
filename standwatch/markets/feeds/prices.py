"""The key `prices`: a folder, or a mapping whose `type` names a feed."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Discriminator, Tag

from standwatch.fields import Mark, SpecPath
from standwatch.markets.feeds.alpaca import AlpacaFeed, AlpacaPrices
from standwatch.markets.feeds.ccxt_client import connect
from standwatch.markets.feeds.csv_folder import CsvFeed, CsvPrices
from standwatch.markets.feeds.exchange import CcxtPrices, ExchangeFeed
from standwatch.markets.feeds.feed import Feed, FeedPlugin
from standwatch.markets.feeds.influx import InfluxFeed, InfluxPrices
from standwatch.markets.plugged import Plugged
from standwatch.plugin import Context, installed


class PluginPrices(Plugged):
    kind = "feed"
    base = FeedPlugin


def _kind(value: Any) -> str | None:
    if isinstance(value, str | Path):
        return "path"
    kind = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
    if kind in ("csv", "alpaca", "ccxt", "influxdb"):
        return str(kind)
    return "PluginBlock" if isinstance(kind, str) and kind in installed("feed") else None


Prices = Annotated[
    Annotated[SpecPath, Tag("path")]
    | Annotated[CsvPrices, Tag("csv")]
    | Annotated[AlpacaPrices, Tag("alpaca")]
    | Annotated[CcxtPrices, Tag("ccxt")]
    | Annotated[InfluxPrices, Tag("influxdb")]
    | Annotated[PluginPrices, Tag("PluginBlock")],
    Discriminator(
        _kind,
        custom_error_type="prices",
        custom_error_message="must be a folder, or a mapping whose type is csv, alpaca, ccxt or influxdb, "
        "or an installed feed",
    ),
    Mark.FIXED,
]


async def open_feed(prices: Prices, context: Context) -> Feed:
    match prices:
        case Path():
            return CsvFeed(CsvPrices(folder=prices))
        case CsvPrices():
            return CsvFeed(prices)
        case AlpacaPrices():
            return AlpacaFeed(prices, context)
        case CcxtPrices():
            return ExchangeFeed(await connect(prices, context))
        case InfluxPrices():
            return InfluxFeed(prices, context)
        case PluginPrices():
            feed: Feed = prices.open(context)
            return feed
