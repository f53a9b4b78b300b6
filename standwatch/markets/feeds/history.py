"""Reads several symbols' bars for an analysis, and says what in them could mislead it."""

import time
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise

from standwatch.markets.feeds.feed import Bar, Feed, NoPrices, utc_day

HOLIDAYS = timedelta(days=10)
_FALL, _RISE = 0.70, 1.80  # a 3-for-2 split, and a 1-for-2 reverse split, with room for the day's own move
_JUMPS_NAMED = 3
_OUTSIDE = 1.05  # a settlement price can lie a little outside the traded range


async def read_history(
    feed: Feed, symbols: Sequence[str], start: date | None, end: date | None, days: int
) -> tuple[dict[str, list[Bar]], list[str]]:
    """The bars and the warnings. The range is by default `days` long, and ends on the feed's last day."""
    end = end or utc_day(await feed.recorded_until() or time.time())
    start = start or end - timedelta(days=days)
    history = {symbol: await feed.bars(symbol, start, end) for symbol in symbols}
    for symbol, bars in history.items():
        if not bars:
            latest = await feed.quote(symbol)
            raise NoPrices(
                f"too little data: {symbol} has no prices from {start} to {end}. "
                f"Its latest is of {latest.as_of}"
            )
    last = min(end, utc_day(time.time()))
    short: dict[str, list[str]] = {}
    for symbol, bars in history.items():
        if bars[0].day - start > HOLIDAYS or last - bars[-1].day > HOLIDAYS:
            short.setdefault(f"from {bars[0].day} to {bars[-1].day}: {len(bars)} trading days", []).append(
                symbol
            )
    warnings = [
        f"{', '.join(some)} {'have' if some[1:] else 'has'} prices only {span}, where the range is {start} to {end}."
        + " A figure that joins the symbols covers only the days that they share."
        * (len(some) < len(history))
        for span, some in short.items()
    ]
    return history, warnings + [each for symbol, bars in history.items() for each in flaws(symbol, bars)]


def flaws(symbol: str, bars: Sequence[Bar]) -> list[str]:
    return [*jumps(symbol, bars), *_gaps(symbol, bars), *_bad_ranges(symbol, bars)]


def _gaps(symbol: str, bars: Sequence[Bar]) -> list[str]:
    found = [(after.day - before.day, before.day, after.day) for before, after in pairwise(bars)]
    if not (found := [gap for gap in found if gap[0] > HOLIDAYS + timedelta(days=1)]):
        return []
    _, before, after = max(found)
    more = f", the longest of {len(found)} gaps" if found[1:] else ""
    return [
        f"{symbol} has no prices between {before} and {after}{more}. A gap counts as one day, "
        "which distorts averages, stops and yearly figures."
    ]


def _bad_ranges(symbol: str, bars: Sequence[Bar]) -> list[str]:
    """A bad tick, or columns of which only some are adjusted."""
    found = [
        bar.day
        for bar in bars
        if (bar.low and not bar.close / 5 < bar.low < bar.close * _OUTSIDE)
        or (bar.high and not bar.close / _OUTSIDE < bar.high < bar.close * 5)
    ]
    if not found:
        return []
    more = f" and {len(found) - 1} more" if found[1:] else ""
    return [
        f"{symbol} has a high or a low that does not fit its close, on {found[0]}{more}. "
        "Stops and ranges are taken from them."
    ]


def jumps(symbol: str, bars: Sequence[Bar]) -> list[str]:
    """A warning that names the days which look like a split that the adjusted close does not allow for."""
    found = [
        f"{after.adj_close / before.adj_close - 1:+.0%} on {after.day}"
        for before, after in pairwise(bars)
        if not _FALL < after.adj_close / before.adj_close < _RISE
    ]
    if not found or "/" in symbol:  # a pair of currencies has no splits
        return []
    more = f", and as much on {len(found) - _JUMPS_NAMED} more days" if len(found) > _JUMPS_NAMED else ""
    return [
        f"{symbol} moved {', '.join(found[:_JUMPS_NAMED])}{more}. If that was a split, these prices do not "
        "allow for it, and every figure that spans the day is wrong. Use prices with an adjusted close."
    ]
