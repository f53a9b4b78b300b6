"""The six market tools that only read. The seventh, `place_order`, is the action `broker.order`."""

import dataclasses
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta

from standwatch.fields import Config
from standwatch.markets import arguments
from standwatch.markets.analysis import compute
from standwatch.markets.arguments import A
from standwatch.markets.feeds.feed import Bar, NoPrices, utc_day
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.model import Json
from standwatch.plugin import Tool, Tools

_ROWS_SHOWN = 260
_LATELY, _OVER_A_YEAR, _THREE_YEARS = 45, 380, 1095  # calendar days


class MarketToolsConfig(Config):
    prices: Prices
    """A folder of SYMBOL.csv files, or a feed."""


class MarketTools(Tools[MarketToolsConfig]):
    """Market data, backtests, sentiment, factors, portfolio weights and risk."""

    async def tools(self) -> Sequence[Tool]:
        return [
            _tool(self.get_market_data, arguments.MarketData),
            _tool(self.run_backtest, arguments.Backtest),
            _tool(self.analyze_sentiment, arguments.Sentiment),
            _tool(self.compute_factors, arguments.Basket),
            _tool(self.optimize_portfolio, arguments.Optimization),
            _tool(self.check_risk, arguments.Risk),
        ]

    async def get_market_data(self, given: arguments.MarketData) -> Json:
        """Daily prices of one symbol, oldest first. Use adj_close for returns, and close for orders."""
        bars = (await self._history([given.symbol], given, _LATELY))[given.symbol]
        data = []
        for bar in bars[-_ROWS_SHOWN:]:
            row = dataclasses.asdict(bar)
            data.append({"date": str(row.pop("day")), **row, "adj_close": float(f"{bar.adj_close:.8g}")})
        cut = len(bars) > len(data)
        note = (
            {"note": f"the last {len(data)} of {len(bars)} days. Give an earlier end for more"} if cut else {}
        )
        return {"symbol": given.symbol, "interval": "1d", **note, "data": data}

    async def run_backtest(self, given: arguments.Backtest) -> Json:
        """How a long-only strategy would have done, after costs. Returns and drawdown are fractions."""
        history = await self._history(given.symbols, given, _THREE_YEARS)
        return await compute("backtest", "backtest", history, given.strategy_type, given.params)

    async def analyze_sentiment(self, given: arguments.Sentiment) -> Json:
        """The tone of a text, from -1 (negative) to 1 (positive), by a word list."""
        return await compute("sentiment", "sentiment", given.text)

    async def compute_factors(self, given: arguments.Basket) -> Json:
        """Momentum over 5 to 252 trading days, yearly volatility, and trend strength from -1 to 1."""
        return await compute("factors", "factors", await self._history(given.symbols, given, _OVER_A_YEAR))

    async def optimize_portfolio(self, given: arguments.Optimization) -> Json:
        """Weights that add up to 1, from past daily returns."""
        history = await self._history(given.symbols, given, _OVER_A_YEAR)
        return await compute("allocation", "optimize", history, given.method)

    async def check_risk(self, given: arguments.Risk) -> Json:
        """A portfolio's historical one-day value at risk, expected shortfall, drawdown and concentration.

        Losses are positive fractions of equity.
        """
        history = await self._history(given.symbols, given, _OVER_A_YEAR)
        return await compute("allocation", "risk", history, given.by_symbol(), given.confidence)

    async def _history(
        self, symbols: Sequence[str], span: arguments.Range, days: int
    ) -> dict[str, list[Bar]]:
        feed = await open_feed(self.config.prices, self.context)
        end = span.end or utc_day(await feed.recorded_until() or time.time())
        start = span.start or end - timedelta(days=days)
        history = {symbol: await feed.bars(symbol, start, end) for symbol in symbols}
        for symbol, bars in history.items():
            if not bars:
                latest = await feed.quote(symbol)
                raise NoPrices(
                    f"too little data: {symbol} has no prices from {start} to {end}. "
                    f"Its latest is of {latest.as_of}"
                )
        return history


def _tool(method: Callable[[A], Awaitable[Json]], model: type[A]) -> Tool:
    async def call(given: Mapping[str, Json]) -> Json:
        return await method(arguments.parse(model, given))

    return Tool(method.__name__, " ".join((method.__doc__ or "").split()), arguments.schema_of(model), call)
