"""Prices from Alpaca's Market Data API: stocks, and crypto for a symbol with a slash."""

import time
from datetime import date
from decimal import Decimal
from typing import Literal

from standwatch.fields import HttpUrl
from standwatch.markets.alpaca import AlpacaKeys, instant, rfc3339
from standwatch.markets.feeds.feed import DAY, Bar, Feed, NoPrices, Quote, midnight, utc_day
from standwatch.model import Json
from standwatch.plugin import Context


class AlpacaPrices(AlpacaKeys):
    type: Literal["alpaca"] = "alpaca"
    """Alpaca's market data."""
    feed: Literal["iex", "sip"] = "iex"
    """For stocks. iex is free and covers one exchange; sip covers all and needs a subscription."""
    url: HttpUrl = "https://data.alpaca.markets"
    """The Market Data API."""


class AlpacaFeed(Feed):
    def __init__(self, config: AlpacaPrices, context: Context) -> None:
        self._config, self._http = config, config.http(context)

    async def bars(self, symbol: str, start: date, end: date) -> list[Bar]:
        query = {"symbols": symbol, "timeframe": "1Day", "limit": "10000", "start": rfc3339(midnight(start))}
        if midnight(end) + DAY < time.time():
            query["end"] = rfc3339(midnight(end) + DAY - 1)
        if "/" in symbol:
            traded = adjusted = await self._pages("/v1beta3/crypto/us/bars", query)
        else:
            query["feed"] = self._config.feed
            traded = await self._pages("/v2/stocks/bars", query | {"adjustment": "raw"})
            adjusted = await self._pages("/v2/stocks/bars", query | {"adjustment": "all"})
        return [
            Bar(utc_day(instant(at)), bar["o"], bar["h"], bar["l"], bar["c"], adjusted[at]["c"], bar["v"])
            for at, bar in sorted(traded.items())
            if at in adjusted
        ]

    async def quote(self, symbol: str) -> Quote:
        if "/" in symbol:
            reply = await self._get("/v1beta3/crypto/us/latest/trades", {"symbols": symbol})
        else:
            reply = await self._get(
                "/v2/stocks/trades/latest", {"symbols": symbol, "feed": self._config.feed}
            )
        trade = (reply.get("trades") or {}).get(symbol)
        if not trade or not trade["p"] > 0:
            raise NoPrices(f"Alpaca has no prices for {symbol}")
        return Quote(Decimal(str(trade["p"])), instant(trade["t"]))

    async def _pages(self, path: str, query: dict[str, str]) -> dict[str, Json]:
        bars: dict[str, Json] = {}
        while True:
            page = await self._get(path, query)
            bars |= {bar["t"]: bar for bar in (page.get("bars") or {}).get(query["symbols"], ())}
            if page.get("next_page_token") in (None, "", query.get("page_token")):
                return bars
            query = query | {"page_token": page["next_page_token"]}

    async def _get(self, path: str, query: dict[str, str]) -> Json:
        return (await self._http.read(self._config.url.rstrip("/") + path, params=query)).json()
