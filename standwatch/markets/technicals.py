"""The source `indicators`: RSI, MACD and the rest on daily bars, so that a rule can scan stocks."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise

from pydantic import Field

from standwatch.markets.analysis import compute
from standwatch.markets.feeds.feed import Feed, NoPrices, utc_day
from standwatch.markets.feeds.history import HOLIDAYS, flaws
from standwatch.markets.quotes import SymbolsConfig, observe_each
from standwatch.markets.watch.rules import Indicator
from standwatch.model import Observation
from standwatch.plugin import Permanent, Source

_YEAR = timedelta(days=380)


class IndicatorsConfig(SymbolsConfig):
    indicators: list[Indicator] = Field(["rsi"], min_length=1)
    """Each yields an observation of its name for each symbol."""


class IndicatorsSource(Source[IndicatorsConfig]):
    """Yields indicators of each symbol's daily prices. `data` has `as_of`, `previous` and all the other indicators."""

    async def observe(self) -> Sequence[Observation]:
        found = await observe_each(self.config, self.context, self._of)
        if not found:
            raise NoPrices(self.warnings[0])
        return self._current(found)

    def _current(self, found: Sequence[Observation]) -> list[Observation]:
        """Without the symbols whose prices have stopped, or a rule would fire on their last day for ever."""
        days = {each.labels["symbol"]: date.fromisoformat(each.data["as_of"]) for each in found}
        latest = max(days.values())
        old = {symbol: day for symbol, day in days.items() if latest - day > HOLIDAYS}
        self.warnings = [
            *self.warnings,
            *(f"{symbol} has no prices after {day}, and is left out" for symbol, day in old.items()),
        ]
        return [each for each in found if each.labels["symbol"] not in old]

    async def _of(self, feed: Feed, symbol: str) -> list[Observation]:
        """Nothing for what cannot be measured, so that no rule fires on it."""
        try:
            day = utc_day((await feed.quote(symbol)).at)
            bars = await feed.bars(symbol, day - _YEAR, day)
            if bars[2:] and (step := min(b.day - a.day for a, b in pairwise(bars[:-1])).days) > 3:
                raise Permanent(f"indicators need daily prices, and those of {symbol} are {step} days apart")
        except Permanent as error:  # one bad file or delisted symbol does not hide the others
            self.warnings = [*self.warnings, str(error)]
            return []
        now, before = [await compute("indicators", "of_days", days) for days in (bars, bars[:-1])]
        suspect = flaws(symbol, bars)
        self.warnings = [*self.warnings, *suspect]
        if lacking := [name for name in self.config.indicators if name not in now]:
            self.warnings = [*self.warnings, f"{symbol} has too little data for {', '.join(lacking)}"]
        return [
            Observation(
                name,
                {"symbol": symbol},
                {"warning": suspect[0]} if suspect else {},
                value=now[name],
                data={"as_of": str(bars[-1].day), "previous": before.get(name, now[name]), **now},
            )
            for name in self.config.indicators
            if name in now
        ]
