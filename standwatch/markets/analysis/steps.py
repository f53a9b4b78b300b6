"""Joins daily bars into weeks, months or years, so that a whole period fits into one tool result."""

import json
from collections.abc import Callable, Hashable, Sequence
from datetime import date
from itertools import groupby

from standwatch.markets.arguments import Interval
from standwatch.markets.feeds.feed import Bar
from standwatch.model import Json

_PERIOD_OF: dict[Interval, Callable[[date], Hashable]] = {  # shortest first; day 1 was a Monday
    "1d": lambda day: day,
    "1w": lambda day: (day.toordinal() - 1) // 7,
    "2w": lambda day: (day.toordinal() - 1) // 14,
    "1mo": lambda day: (day.year, day.month),
    "3mo": lambda day: (day.year, (day.month - 1) // 3),
    "1y": lambda day: day.year,
}


def shortest_that_fits(bars: Sequence[Bar], characters: int) -> Interval:
    return next((step for step in _PERIOD_OF if len(json.dumps(rows(bars, step))) <= characters), "1y")


def rows(bars: Sequence[Bar], interval: Interval) -> list[dict[str, Json]]:
    period_of = _PERIOD_OF[interval]
    return [_row(list(days)) for _, days in groupby(bars, lambda bar: period_of(bar.day))]


def _row(days: Sequence[Bar]) -> dict[str, Json]:
    """Dated at its last day, and in that day's shares."""
    last = days[-1]
    scales = [_split_scale(bar, last) for bar in days]

    def prices(name: str) -> list[float]:
        scaled = zip((getattr(bar, name) for bar in days), scales, strict=True)
        return [
            price if scale == 1 else _short(price * scale) for price, scale in scaled if price is not None
        ]

    volumes = [bar.volume / scale for bar, scale in zip(days, scales, strict=True) if bar.volume is not None]
    return {
        "date": str(last.day),
        "open": None if days[0].open is None else prices("open")[0],
        "high": max(prices("high"), default=None),
        "low": min(prices("low"), default=None),
        "close": last.close,
        "adj_close": _short(last.adj_close),
        "volume": float(f"{sum(volumes):.12g}") if len(volumes) == len(days) else None,
    }


def _split_scale(bar: Bar, last: Bar) -> float:
    scale = (bar.adj_close / bar.close) / (last.adj_close / last.close)
    return (
        1 if 0.85 < scale < 1.15 else scale
    )  # a smaller step is dividends, which leave the shares as they are


def _short(price: float) -> float:
    return float(f"{price:.8g}")
