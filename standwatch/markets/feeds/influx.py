"""Prices from candles in InfluxDB, read with InfluxQL, which 1.x and 2.x both answer at /query."""

import contextlib
import json
import time
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import Field

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import HttpUrl, Secret, parse_duration
from standwatch.markets.feeds.feed import DAY, Bar, Feed, NoPrices, Quote, midnight, utc_day
from standwatch.model import Json
from standwatch.plugin import Context, Permanent


class InfluxPrices(HttpConfig):
    type: Literal["influxdb"] = "influxdb"
    """Candles tagged exchange, symbol and timeframe, with fields opens, highs, lows, closes, volumes."""
    url: HttpUrl
    """The server."""
    database: str
    """The database, or on 2.x the bucket."""
    token: Secret | None = None
    """An API token, on 2.x."""
    measurement: str = Field("candle", pattern=r'^[^"\\\n]+$')
    """Holds the candles."""
    exchange: str | None = None
    """Needed if a symbol is stored for several."""
    timeframe: str | None = None
    """Needed if a symbol is stored at several. Shorter candles are joined into UTC days."""


class InfluxFeed(Feed):
    def __init__(self, config: InfluxPrices, context: Context) -> None:
        if config.token:
            headers = {**config.headers, "Authorization": f"Token {config.token}"}
            config = config.model_copy(update={"headers": headers})
        self._config, self._http = config, Http(config, context)

    async def bars(self, symbol: str, start: date, end: date) -> list[Bar]:
        series = await self._select(
            'first("opens"), max("highs"), min("lows"), last("closes"), sum("volumes")',
            symbol,
            f"AND time >= {midnight(start):.0f}s AND time < {midnight(end) + DAY:.0f}s",
            ", time(1d) fill(none)",
        )
        return [
            Bar(utc_day(at), first, high, low, close, close, volume)
            for at, first, high, low, close, volume in series.get("values", ())
            if close
        ]

    async def quote(self, symbol: str) -> Quote:
        series = await self._select('last("closes")', symbol)
        at, close = series["values"][0] if series else (0, 0)
        if not close > 0:
            raise NoPrices(
                f'no prices for {symbol} in "{self._config.measurement}" of {self._config.database}'
            )
        with contextlib.suppress(ValueError):  # a candle is dated at its start, and its close is of its end
            at += parse_duration(series["tags"]["timeframe"])
        return Quote(Decimal(str(close)), min(at, time.time()))

    async def _select(self, fields: str, symbol: str, span: str = "", grouping: str = "") -> Json:
        config = self._config
        tags = {"symbol": symbol, "exchange": config.exchange, "timeframe": config.timeframe}
        bound = {tag: value for tag, value in tags.items() if value}
        query = (
            f'SELECT {fields} FROM "{config.measurement}" WHERE '
            + " AND ".join(f'"{tag}" = ${tag}' for tag in bound)
            + f' {span} GROUP BY "exchange", "timeframe"{grouping}'
        )
        reply = await self._http.read(
            config.url.rstrip("/") + "/query",
            params={"db": config.database, "q": query, "params": json.dumps(bound), "epoch": "s"},
        )
        result = reply.json()["results"][0]
        if "error" in result:  # an unknown database comes with status 200
            raise Permanent(f"InfluxDB answered: {result['error']}")
        series = result.get("series") or [{}]
        if len(series) > 1:
            kinds = ", ".join(f"{one['tags']['exchange']} {one['tags']['timeframe']}" for one in series)
            raise Permanent(f"{symbol} is stored as {kinds}. Choose one with the keys exchange and timeframe")
        return series[0]
