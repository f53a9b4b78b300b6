"""Reads several symbols' bars for an analysis, and says what in them could mislead it."""

import time
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise

from standwatch.markets.feeds.feed import Bar, Feed, NoPrices, utc_day

_HOLIDAYS = timedelta(days=10)
_FALL, _RISE = 0.70, 1.80  # a 3-for-2 split, and a 1-for-2 reverse split, with room for the day's own move
_JUMPS_NAMED = 3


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
    last = max(bars[-1].day for bars in history.values())
    short: dict[str, list[str]] = {}
    for symbol, bars in history.items():
        if bars[0].day - start > _HOLIDAYS or last - bars[-1].day > _HOLIDAYS:
            short.setdefault(f"from {bars[0].day} to {bars[-1].day}: {len(bars)} trading days", []).append(
                symbol
            )
    warnings = [
        f"{', '.join(some)} {'have' if some[1:] else 'has'} prices only {span}, where the range is {start} to {end}."
        + " A figure that joins the symbols covers only the days that they share."
        * (len(some) < len(history))
        for span, some in short.items()
    ]
    return history, warnings + [each for symbol, bars in history.items() for each in jumps(symbol, bars)]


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
