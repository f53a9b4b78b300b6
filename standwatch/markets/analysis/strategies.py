"""When each strategy wants to hold a symbol. Backtests and today's signals both come from here."""

import numpy as np
import pandas as pd
import talib

from standwatch.markets.analysis.series import History, closes
from standwatch.markets.arguments import Strategy, StrategyParams
from standwatch.model import Json

_NOISE = 1 + 1e-12  # on a flat price, running sums differ in their last digit


def days_needed(strategy: Strategy, params: StrategyParams) -> int:
    return params.long_window if strategy == "momentum" else params.window


def wanted(prices: pd.Series, strategy: Strategy, params: StrategyParams) -> pd.Series:
    """1 where the strategy wants to hold, knowing that day's close and nothing later."""
    close = prices.to_numpy(dtype=float)
    if strategy == "momentum":
        above = talib.SMA(close, params.short_window) > talib.SMA(close, params.long_window) * _NOISE
        return pd.Series(above.astype(float), prices.index)
    _, mean, lower = talib.BBANDS(close, params.window, params.num_std, params.num_std)
    turns = np.select([close < lower / _NOISE, close >= mean], [1.0, 0.0], np.nan)
    return pd.Series(turns, prices.index).ffill().fillna(0.0)


def stance(history: History, strategy: Strategy) -> Json:
    """Whether it holds the one symbol after the last close, and for how many days that has been so."""
    params = StrategyParams()
    needed = days_needed(strategy, params)
    days = wanted(closes(history, needed, strategy).iloc[:, 0], strategy, params).iloc[needed - 1 :]
    unchanged = (days == days.iloc[-1])[::-1].cummin()
    return {"holds": bool(days.iloc[-1]), "days": int(unchanged.sum())}
