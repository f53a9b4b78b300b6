"""The latest headlines of each symbol, which the source `news` keeps and the tool `analyze_sentiment` reads."""

import statistics
import time
from collections.abc import Sequence

from standwatch.markets.alpaca import rfc3339
from standwatch.markets.analysis import sentiment
from standwatch.markets.feeds.feed import DAY
from standwatch.model import Json
from standwatch.plugin import Permanent, State

_KEPT, _SHOWN = 200, 15


async def keep(state: State, signals: Sequence[Json]) -> None:
    by_symbol: dict[str, list[Json]] = {}
    for signal in signals:
        told = {"published": signal["data"]["published"], "title": signal["annotations"]["summary"]}
        for symbol in signal["data"]["symbols"]:
            by_symbol.setdefault(symbol, []).append(told | {"score": signal["value"]})
    for symbol, new in by_symbol.items():

        def with_new(old: Json, new: list[Json] = new) -> Json:
            once = {each["title"]: each for each in [*(old or ()), *new]}  # two feeds may carry one story
            return sorted(once.values(), key=lambda each: each["published"])[-_KEPT:]

        await state.update(f"news:about:{symbol}", with_new)


async def tone(state: State, symbol: str, days: int) -> Json:
    since = rfc3339(time.time() - days * DAY)
    found = [each for each in await state.get(f"news:about:{symbol}") or () if each["published"] >= since]
    if not found:
        raise Permanent(f"no source of the type news has named {symbol} in the last {days} days")
    mean = statistics.fmean(each["score"] for each in found)
    return {"sentiment": sentiment.labelled(mean), "items": len(found), "latest": found[::-1][:_SHOWN]}
