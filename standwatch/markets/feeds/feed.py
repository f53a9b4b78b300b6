"""What every price feed gives, and what a symbol may look like."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator

from standwatch.plugin import C, Permanent, Plugin

DAY = 86400.0
_SYMBOL = re.compile(r"\^?[A-Z0-9][A-Z0-9._=-]{0,19}(/[A-Z0-9]{1,12}(:[A-Z0-9-]{1,20})?)?")


def _symbol(text: str) -> str:
    symbol = text.strip().upper()
    if not _SYMBOL.fullmatch(symbol):
        raise ValueError(f"{text[:40]!r} is not a symbol. Write it like AAPL, BRK.B or BTC/USD")
    return symbol


Symbol = Annotated[str, AfterValidator(_symbol)]


class NoPrices(Permanent):
    """The feed works, and has nothing for this symbol."""


@dataclass(frozen=True, slots=True)
class Bar:
    """One day. Prices are as traded, but for `adj_close`, which allows for splits and dividends."""

    day: date
    open: float | None
    high: float | None
    low: float | None
    close: float
    adj_close: float
    volume: float | None


@dataclass(frozen=True, slots=True)
class Quote:
    price: Decimal
    at: float
    pair: str | None = None
    """As BASE/QUOTE, if the feed also knows it by another name."""

    @property
    def as_of(self) -> str:
        return datetime.fromtimestamp(self.at, UTC).strftime("%Y-%m-%d %H:%M UTC").removesuffix(" 00:00 UTC")


def midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()


def utc_day(at: float) -> date:
    return datetime.fromtimestamp(at, UTC).date()


class Feed(ABC):
    fresh_for: float = 15 * 60
    """The age at which a quote is stale, unless the spec says otherwise."""

    @abstractmethod
    async def bars(self, symbol: str, start: date, end: date) -> list[Bar]:
        """Daily bars, oldest first, both ends included."""

    @abstractmethod
    async def quote(self, symbol: str) -> Quote:
        """The latest price as traded. Raises `NoPrices` if there is none."""

    async def symbols(self) -> list[str]:
        """All that it has, if they are few enough to list."""
        return []

    async def recorded_until(self) -> float | None:
        """The present, for a feed that is a recording."""
        return None


class FeedPlugin(Plugin[C], Feed):
    """An entry point of `standwatch.feeds`, which the key `prices` names as its `type`."""
