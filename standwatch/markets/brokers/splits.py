"""Finds splits in daily prices. A ratio is the new shares for one old one."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from fractions import Fraction

from standwatch.markets.feeds.feed import Bar

_SMALLEST = 1.15  # a smaller adjustment is taken for a dividend
_NEAR = 0.015  # rounded prices, or a dividend on the same day


def between(before: Bar, after: Bar) -> Fraction | None:
    """By the step in the adjustment, if the traded price made it too. Files that were joined have one by itself."""
    step = (before.close / before.adj_close) / (after.close / after.adj_close)
    move = after.close / before.close
    return _ratio(step) if abs(math.log(move * step)) < abs(math.log(move)) else None


def restated(closes: Mapping[date, float], bars: Sequence[Bar]) -> Fraction | None:
    """Yahoo and others divide all earlier closes after a split. One changed close is only a correction."""
    steps = [closes[bar.day] / bar.close for bar in bars if bar.day in closes]
    if len(steps) < 2 or not math.isclose(steps[0], steps[1], rel_tol=0.002):
        return None
    return None if _ratio(steps[-1] / steps[0]) else _ratio(steps[0])  # the last day may not have been over


def _ratio(step: float) -> Fraction | None:
    if step < 1:
        inverse = _ratio(1 / step)
        return inverse and 1 / inverse
    if step < _SMALLEST:
        return None
    simple = (Fraction(round(step * old), old) for old in range(1, 6))
    # Any other step is a spin-off or the like, whose value is kept as if it were reinvested.
    return next((each for each in simple if abs(each / step - 1) < _NEAR), Fraction(round(step * 1000), 1000))
