"""Prices from a crypto exchange."""

import time
from datetime import date
from decimal import Decimal
from typing import Literal

from standwatch.markets.feeds.ccxt_client import Exchange, ExchangeConfig, plugin_errors
from standwatch.markets.feeds.feed import DAY, Bar, Feed, NoPrices, Quote, midnight, utc_day

_PAGE = 200  # days; no common exchange gives fewer at once


class CcxtPrices(ExchangeConfig):
    type: Literal["ccxt"] = "ccxt"
    """A crypto exchange's public data."""


class ExchangeFeed(Feed):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def bars(self, symbol: str, start: date, end: date) -> list[Bar]:
        found: dict[date, Bar] = {}
        since, until = max(midnight(start), 0), min(midnight(end), time.time())
        while since <= until:
            with plugin_errors():
                page = await self._exchange.fetch_ohlcv(symbol, "1d", int(since * 1000), _PAGE)
            for at, first, high, low, close, volume, *_ in page:
                if close and start <= (day := utc_day(at / 1000)) <= end:
                    found[day] = Bar(day, first, high, low, close, close, volume)
            # An empty page can lie before the listing, so it does not end the search.
            since = max(since, page[-1][0] / 1000) + DAY if page else since + _PAGE * DAY
        return [found[day] for day in sorted(found)]

    async def quote(self, symbol: str) -> Quote:
        with plugin_errors():
            ticker = await self._exchange.fetch_ticker(symbol)
            at, price = ticker["timestamp"], ticker["last"]
            if price and not at:  # Kraken's ticker has no time, and repeats the last trade however old it is
                trades = await self._exchange.fetch_trades(symbol)
                at, price = (trades[-1]["timestamp"], trades[-1]["price"]) if trades else (None, None)
        if not (price and at):
            raise NoPrices(f"{self._exchange.id} has no dated last price for {symbol}")
        return Quote(Decimal(str(price)), at / 1000, ticker["symbol"])
