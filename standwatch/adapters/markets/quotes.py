"""The source `prices`: the latest price of each symbol, and its move in a day."""

import asyncio
import time
from collections.abc import Sequence
from datetime import timedelta

from standwatch.adapters.markets.feeds.feed import Feed, NoPrices, Symbol, utc_day
from standwatch.adapters.markets.feeds.prices import Prices, open_feed
from standwatch.fields import Config
from standwatch.model import Observation
from standwatch.plugin import Permanent, Source


class PricesConfig(Config):
    prices: Prices
    """A folder of SYMBOL.csv files, or a feed."""
    symbols: list[Symbol] | None = None
    """Default: every file of the folder."""


class PricesSource(Source[PricesConfig]):
    """Yields one `price` for each symbol, with `data.change_pct` since the close before."""

    async def observe(self) -> Sequence[Observation]:
        feed = await open_feed(self.config.prices, self.context)
        symbols = self.config.symbols or await feed.symbols()
        if not symbols:
            raise Permanent("there is no symbol to read. List some under the key symbols")
        found = await asyncio.gather(*(_observe(feed, symbol) for symbol in symbols))
        if all(observation.value is None for observation in found):
            raise NoPrices(found[0].annotations["error"])
        return found


async def _observe(feed: Feed, symbol: str) -> Observation:
    try:
        quote = await feed.quote(symbol)
        day = utc_day(quote.at)
        bars = await feed.bars(symbol, day - timedelta(days=10), day)
    except Permanent as error:  # one bad file or delisted symbol does not hide the others
        return Observation("price", {"symbol": symbol}, {"error": str(error)})
    price, change = float(quote.price), None
    if len(bars) > 1:
        # Through the adjusted closes, so that a split is not a crash.
        change = round((price / bars[-1].close * bars[-1].adj_close / bars[-2].adj_close - 1) * 100, 4)
    data = {"as_of": quote.as_of, "age_seconds": round(time.time() - quote.at), "change_pct": change}
    return Observation("price", {"symbol": symbol}, value=price, data=data)
