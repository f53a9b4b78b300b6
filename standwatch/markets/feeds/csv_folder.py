"""Prices from a folder of `SYMBOL.csv` files."""

import asyncio
import contextlib
import functools
import re
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from standwatch.fields import Config, SpecPath
from standwatch.markets.feeds.csv_file import read_bars
from standwatch.markets.feeds.csv_values import DateOrder, DecimalMark
from standwatch.markets.feeds.feed import DAY, Bar, Feed, NoPrices, Quote, midnight
from standwatch.plugin import Permanent


class CsvPrices(Config):
    type: Literal["csv"] = "csv"
    """A folder of files, with the spellings that they leave open."""
    folder: SpecPath
    """Holds one SYMBOL.csv for each symbol. BTC/USD is BTC-USD.csv."""
    date_order: DateOrder | None = None
    """How to read 01/02/2024 in a file whose other dates do not tell."""
    decimal: DecimalMark | None = None
    """The decimal mark, for a file whose numbers do not tell."""


@functools.lru_cache(maxsize=128)
def _cached(
    path: Path, version: tuple[int, int], symbol: str, order: DateOrder | None, mark: DecimalMark | None
) -> list[Bar]:
    return read_bars(path, symbol, order, mark)


def _symbol_of(name: str) -> str:
    """Stooq names a file for the symbol, its market and the step: AAPL_US_D is AAPL, and VOD_UK_D is VOD.UK."""
    found = re.fullmatch(r"([^_]+)(?:_US|_([A-Z]{1,2}))?_D", name)
    return ".".join(filter(None, found.groups())) if found else name


class CsvFeed(Feed):
    fresh_for = 5 * DAY  # a close is dated at its day's start, and a weekend can be a long one

    def __init__(self, config: CsvPrices) -> None:
        self._config = config

    async def bars(self, symbol: str, start: date, end: date) -> list[Bar]:
        return [bar for bar in await asyncio.to_thread(self._read, symbol) if start <= bar.day <= end]

    async def quote(self, symbol: str) -> Quote:
        last = (await asyncio.to_thread(self._read, symbol))[-1]
        return Quote(Decimal(repr(last.close)), midnight(last.day))

    async def symbols(self) -> list[str]:
        return sorted(await asyncio.to_thread(self._by_symbol))

    async def recorded_until(self) -> float | None:
        times = []
        for symbol in await self.symbols():
            with contextlib.suppress(Permanent):  # a bad file is reported when its own symbol is asked for
                times.append((await self.quote(symbol)).at)
        return max(times, default=None)

    def _files(self) -> dict[str, Path]:
        """A symbol is only ever looked up here, so it never becomes part of a path."""
        try:
            paths = sorted(self._config.folder.iterdir())
        except OSError as error:
            raise Permanent(
                f"the prices folder {self._config.folder} cannot be read: {error.strerror}"
            ) from None
        return {p.stem.upper(): p for p in paths if p.suffix.lower() == ".csv" and p.name[0] not in ".~"}

    def _by_symbol(self) -> dict[str, Path]:
        """A file that is named for its symbol alone wins over one that a vendor named."""
        files = self._files()
        return {_symbol_of(name): path for name, path in files.items()} | {
            name: path for name, path in files.items() if name == _symbol_of(name)
        }

    def _read(self, symbol: str) -> list[Bar]:
        files = self._by_symbol()
        names = [*(symbol.replace("/", mark) for mark in ("-", "_", "")), symbol.replace(".", "-")]
        path = next(filter(None, map((self._files() | files).get, names)), None)
        if path is None:
            raise NoPrices(
                f"no prices for {symbol}. The folder has: {', '.join(list(files)[:50]) or 'no CSV file'}"
            )
        stat = path.stat()
        version = (stat.st_mtime_ns, stat.st_size)
        if bars := _cached(path, version, symbol, self._config.date_order, self._config.decimal):
            return bars
        raise NoPrices(f"no prices for {symbol}: {path.name} has a header and no rows")
