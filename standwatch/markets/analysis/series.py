"""Lines up several symbols' adjusted closes, and says when there are too few."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from standwatch.markets.feeds.feed import Bar
from standwatch.model import Json
from standwatch.plugin import Permanent

History = Mapping[str, Sequence[Bar]]


def closes(history: History, needed: int, purpose: str) -> pd.DataFrame:
    """One column a symbol, on the days that all of them have. No gap is filled in."""
    columns = {
        symbol: pd.Series([bar.adj_close for bar in bars], index=pd.to_datetime([bar.day for bar in bars]))
        for symbol, bars in history.items()
    }
    frame = pd.DataFrame(columns).sort_index().dropna()
    if len(frame) < needed:
        have = ", ".join(f"{symbol} has {len(bars)}" for symbol, bars in history.items())
        shared = f", and they share {len(frame)}" if len(history) > 1 else ""
        raise Permanent(
            f"too little data: {purpose} needs {needed} days of prices; in this range {have}{shared}. "
            "Choose an earlier start, if the prices go back further"
        )
    if (gap := frame.index.to_series().diff().median().days) > 4:
        raise Permanent(f"{purpose} needs daily prices, and these are {gap} days apart")
    return frame


def days_a_year(frame: pd.DataFrame) -> int:
    """365 for what also trades at weekends."""
    return 365 if (frame.index.day_of_week >= 5).mean() > 0.1 else 252


def period(frame: pd.DataFrame | pd.Series) -> dict[str, Json]:
    return {"start": str(frame.index[0].date()), "end": str(frame.index[-1].date()), "days": len(frame)}


def precise(number: float, price: float) -> float:
    """Six decimals, and more where the price is under 1: some coins cost a millionth."""
    return round(number, 6 - min(math.floor(math.log10(price)), 0))


def figure(number: float | None) -> float | None:
    """Rounded for a reader, and null where it is not defined."""
    return None if number is None or not math.isfinite(number) else round(float(number), 6) + 0.0
