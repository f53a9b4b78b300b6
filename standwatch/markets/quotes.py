"""The source `prices`: each symbol's latest price, its move in a day, and what the strategies make of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta

from pydantic import Field

from standwatch.fields import Config
from standwatch.markets.analysis import compute
from standwatch.markets.arguments import Strategy
from standwatch.markets.feeds.feed import Bar, Feed, NoPrices, Symbol, utc_day
from standwatch.markets.feeds.history import jumps
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.model import Observation
from standwatch.plugin import Context, Permanent, Source


class SymbolsConfig(Config):
    prices: Prices
    """A folder of SYMBOL.csv files, or a feed."""
    symbols: list[Symbol] | None = None
    """Default: every file of the folder."""


async def observe_each(
    config: SymbolsConfig, context: Context, of: Callable[[Feed, str], Awaitable[list[Observation]]]
) -> list[Observation]:
    feed = await open_feed(config.prices, context)
    symbols = config.symbols or await feed.symbols()
    if not symbols:
        raise Permanent("there is no symbol to read. List some under the key symbols")
    return [each for some in await asyncio.gather(*(of(feed, symbol) for symbol in symbols)) for each in some]


class PricesConfig(SymbolsConfig):
    strategies: list[Strategy] = Field(default_factory=list)
    """Each also yields an observation of its name for each symbol: 1 if it would hold it, else 0."""


class PricesSource(Source[PricesConfig]):
    """Yields one `price` for each symbol, with `data.change_pct` since the close before."""

    async def observe(self) -> Sequence[Observation]:
        found = await observe_each(self.config, self.context, self._of)
        if all(observation.value is None for observation in found):
            raise NoPrices(found[0].annotations["error"])
        return found

    async def _of(self, feed: Feed, symbol: str) -> list[Observation]:
        try:
            quote = await feed.quote(symbol)
            day = utc_day(quote.at)
            bars = await feed.bars(symbol, day - timedelta(days=365 if self.config.strategies else 10), day)
        except Permanent as error:  # one bad file or delisted symbol does not hide the others
            return [Observation("price", {"symbol": symbol}, {"error": str(error)})]
        self.warnings = [*self.warnings, *jumps(symbol, bars)]
        price, change = float(quote.price), None
        if len(bars) > 1:
            # Through the adjusted closes, so that a split is not a crash.
            change = round((price / bars[-1].close * bars[-1].adj_close / bars[-2].adj_close - 1) * 100, 4)
        data = {"as_of": quote.as_of, "age_seconds": round(time.time() - quote.at), "change_pct": change}
        stances = [await _stance(symbol, bars, strategy) for strategy in self.config.strategies]
        return [Observation("price", {"symbol": symbol}, value=price, data=data), *stances]


async def _stance(symbol: str, bars: Sequence[Bar], strategy: Strategy) -> Observation:
    try:
        stance = await compute("strategies", "stance", {symbol: bars}, strategy)
    except Permanent as error:
        return Observation(strategy, {"symbol": symbol}, {"error": str(error)})
    return Observation(strategy, {"symbol": symbol}, value=float(stance["holds"]), data=stance)
