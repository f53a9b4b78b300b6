"""Momentum, realised volatility and trend strength of each symbol, on its last day."""

import math

import numpy as np
import talib

from standwatch.markets.analysis.indicators import of_days
from standwatch.markets.analysis.series import History, closes, days_a_year, figure, period
from standwatch.model import Json

_MOMENTUM_DAYS = (5, 21, 63, 126, 252)
_VOLATILITY_DAYS = (21, 63)
_TREND_DAYS = 63


def factors(history: History) -> Json:
    return {"factors": {symbol: _of_one({symbol: bars}) for symbol, bars in history.items()}}


def _of_one(history: History) -> Json:
    frame = closes(history, min(_VOLATILITY_DAYS) + 1, "compute_factors")
    close = frame.iloc[:, 0].to_numpy(dtype=float)
    returns = talib.ROCP(close, 1)[1:]
    found = {f"momentum_{days}d": figure(talib.ROCP(close, days)[-1]) for days in _MOMENTUM_DAYS}
    for days in _VOLATILITY_DAYS:
        yearly = np.std(returns[-days:], ddof=1) * math.sqrt(days_a_year(frame))
        found[f"volatility_{days}d"] = figure(yearly) if len(returns) >= days else None
    clock = np.arange(len(close), dtype=float)
    found["trend_strength"] = figure(talib.CORREL(np.log(close), clock, _TREND_DAYS)[-1])
    lacking = [name for name, value in found.items() if value is None]
    note = {"note": f"too little data for {', '.join(lacking)}. Choose an earlier start"} if lacking else {}
    (bars,) = history.values()
    shown = {name: value for name, value in of_days(bars).items() if name.startswith(("rsi", "macd"))}
    return {**found, "indicators": shown, "period": period(frame), **note}
