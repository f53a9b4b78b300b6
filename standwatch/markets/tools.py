"""The six market tools that only read. The seventh, `place_order`, is the action `broker.order`."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence

from pydantic import Field

from standwatch import plugin
from standwatch.fields import Config
from standwatch.markets import arguments, headlines
from standwatch.markets.analysis import compute, steps
from standwatch.markets.arguments import A
from standwatch.markets.feeds.feed import Bar
from standwatch.markets.feeds.history import read_history
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.model import Json
from standwatch.plugin import Tool, Tools

_ROWS_SHOWN, _TRADES_SHOWN = 260, 100
_ROOM = 7_800  # characters. By default a model is shown 8,000 of a result (max_result_chars)
_LATELY, _OVER_A_YEAR, _THREE_YEARS = 45, 380, 1095  # calendar days


class MarketToolsConfig(Config):
    prices: Prices
    """A folder of SYMBOL.csv files, or a feed."""
    max_position_pct: float | None = Field(None, gt=0, le=100)
    """The most that optimize_portfolio puts in one symbol. Default: the lowest of the spec's broker actions."""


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
        """Prices of one symbol, oldest first. Use adj_close for returns, and close for orders.

        A long range comes in weeks or months, each dated at its last day.
        """
        history, warned = await self._history([given.symbol], given, _LATELY)
        bars = history[given.symbol]
        interval = given.interval or steps.shortest_that_fits(bars, _ROOM - len(json.dumps(warned)))
        rows = steps.rows(bars, interval)
        if len(rows) > _ROWS_SHOWN:
            warned["note"] = f"the last {_ROWS_SHOWN} of {len(rows)} rows. Give an earlier end for more"
        return {"symbol": given.symbol, "interval": interval, **warned, "data": rows[-_ROWS_SHOWN:]}

    async def run_backtest(self, given: arguments.Backtest) -> Json:
        """How a long-only strategy would have done after costs, beside buy-and-hold. Returns are fractions."""
        found = await self.whole_backtest(given)
        trades, _ = found.pop("trades"), found.pop("curve")
        return found | {"latest_trades": trades[-_TRADES_SHOWN:]}

    async def whole_backtest(self, given: arguments.Backtest) -> dict[str, Json]:
        """With every trade and the equity curve, which are too long for a model."""
        history, warned = await self._history(given.symbols, given, _THREE_YEARS)
        return {**warned, **await compute("backtest", "backtest", history, given.strategy_type, given.params)}

    async def analyze_sentiment(self, given: arguments.Sentiment) -> Json:
        """How good financial news is for an investor, from -1 to 1: of a text, or of a symbol's recent headlines."""
        if given.symbol:
            return await headlines.tone(self.context.state, given.symbol, given.days)
        return await compute("sentiment", "sentiment", given.text)

    async def compute_factors(self, given: arguments.Basket) -> Json:
        """Momentum over 5 to 252 trading days, yearly volatility, trend strength from -1 to 1, RSI and MACD."""
        history, warned = await self._history(given.symbols, given, _OVER_A_YEAR)
        return warned | await compute("factors", "factors", history)

    async def optimize_portfolio(self, given: arguments.Optimization) -> Json:
        """Weights from past daily returns, within the account's limit on one position. What is left of 1 is cash."""
        history, warned = await self._history(given.symbols, given, _OVER_A_YEAR)
        max_weight = min(given.max_weight or 1, self._position_limit() / 100)
        return warned | await compute("allocation", "optimize", history, given.method, max_weight)

    async def check_risk(self, given: arguments.Risk) -> Json:
        """A portfolio's historical one-day value at risk, expected shortfall, drawdown and concentration.

        Losses are positive fractions of equity.
        """
        history, warned = await self._history(given.symbols, given, _OVER_A_YEAR)
        return warned | await compute("allocation", "risk", history, given.by_symbol(), given.confidence)

    def _position_limit(self) -> float:
        """In percent. An action that can only sell says nothing about how much may be bought."""
        limits = [
            float(keys.get("max_position_pct", field.default))
            for kind, keys in self.context.actions()
            if kind.startswith("broker.") and keys.get("side") != "sell"
            if (field := plugin.load("action", kind).config_model.model_fields.get("max_position_pct"))
        ]
        return self.config.max_position_pct or min(limits, default=100)

    async def _history(
        self, symbols: Sequence[str], span: arguments.Range, days: int
    ) -> tuple[dict[str, list[Bar]], dict[str, Json]]:
        """The bars, and the start of a result: its warnings come first, so that no cut removes them."""
        feed = await open_feed(self.config.prices, self.context)
        history, warnings = await read_history(feed, symbols, span.start, span.end, days)
        return history, {"warnings": warnings} if warnings else {}


def _tool(method: Callable[[A], Awaitable[Json]], model: type[A]) -> Tool:
    async def call(given: Mapping[str, Json]) -> Json:
        return await method(arguments.parse(model, given))

    return Tool(method.__name__, " ".join((method.__doc__ or "").split()), arguments.schema_of(model), call)
