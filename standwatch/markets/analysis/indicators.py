"""The indicators that a scan can use, on TA-Lib."""

import math
from collections.abc import Sequence

import numpy as np
import talib

from standwatch.markets.analysis.series import precise
from standwatch.markets.feeds.feed import Bar
from standwatch.markets.watch.rules import Indicator
from standwatch.markets.watch.tape import Candle

_VWAP_CANDLES = 50


def indicators(candles: Sequence[Candle]) -> dict[Indicator, float]:
    """At the last candle. One that needs more candles, or would divide by zero, is left out."""
    if not candles:
        return {}
    high, low, close, volume = np.array([(c.high, c.low, c.close, c.volume) for c in candles], float).T.copy()
    upper, middle, lower = talib.BBANDS(close, 20, 2, 2)
    typical = talib.TYPPRICE(high, low, close)
    macd, macd_signal, macd_histogram = talib.MACD(close, 12, 26, 9)
    with np.errstate(all="ignore"):
        vwap = talib.SUM(typical * volume, _VWAP_CANDLES) / talib.SUM(volume, _VWAP_CANDLES)
        series: dict[Indicator, Sequence[float] | np.ndarray] = {
            "rsi": talib.RSI(close, 14) if np.ptp(close) else [math.nan],  # TA-Lib calls a flat line 0
            "zscore": (close - talib.SMA(close, 50)) / talib.STDDEV(close, 50),
            "percent_b": (close - lower) / (upper - lower),
            "band_width": (upper - lower) / middle * 100,
            "atr_stretch": (close - middle) / talib.ATR(high, low, close, 14),
            "vwap_gap": (close / vwap - 1) * 100,
            "relative_volume": volume[-1:] / (volume[-21:-1].mean() if len(volume) > 20 else math.nan),
            "adx": talib.ADX(high, low, close, 14),
            "macd": macd,
            "macd_signal": macd_signal,
            "macd_histogram": macd_histogram,
        }
    return {name: float(values[-1]) for name, values in series.items() if math.isfinite(values[-1])}


def of_days(bars: Sequence[Bar]) -> dict[Indicator, float]:
    """On adjusted prices, scaled to end at the last close. One that needs a column which the bars lack is left out."""
    candles = []
    for bar in bars:
        scale = bar.adj_close / bar.close * bars[-1].close / bars[-1].adj_close
        high, low, close = ((price or bar.close) * scale for price in (bar.high, bar.low, bar.close))
        candles.append(Candle(0, high, low, close, bar.volume or 0))
    ranged = any(bar.high and bar.low for bar in bars)
    found = indicators(candles).items()
    return {
        name: precise(value, bars[-1].close)
        for name, value in found
        if ranged or name not in ("adx", "atr_stretch")
    }
