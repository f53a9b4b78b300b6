"""When a strategy wants to hold a symbol. Backtests and today's signals both come from here."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from standwatch.fields import Config
from standwatch.plugin import C, Plugin

Closes = NDArray[np.float64]
_NOISE = 1 + 1e-12  # on a flat price, two means differ in their last digit


class Strategy(Plugin[C], ABC):
    """An entry point of `standwatch.strategies`. Each symbol gets an object of its own."""

    @property
    @abstractmethod
    def days_needed(self) -> int:
        """The fewest closes on which it can decide."""

    @abstractmethod
    def holds(self, closes: Closes, holding: bool) -> bool:
        """Asked once a day, in order, with the adjusted closes up to that day, and its last answer."""


def decisions(strategy: Strategy[Any], closes: Closes) -> list[bool]:
    """One for each day from `days_needed` on. It is handed no later close, so it cannot look ahead."""
    found = [False]
    for known in range(strategy.days_needed, len(closes) + 1):
        found.append(bool(strategy.holds(closes[:known].copy(), found[-1])))
    return found[1:]


class MomentumConfig(Config):
    short_window: int = Field(20, ge=2, le=1000)
    """momentum: days of the fast moving average."""
    long_window: int = Field(50, ge=3, le=1000)
    """momentum: days of the slow moving average."""

    @model_validator(mode="after")
    def _fast_before_slow(self) -> Self:
        if self.short_window >= self.long_window:
            raise ValueError(f"short_window {self.short_window} must be below long_window {self.long_window}")
        return self


class Momentum(Strategy[MomentumConfig]):
    """Holds while the fast average tops the slow."""

    @property
    def days_needed(self) -> int:
        return self.config.long_window

    def holds(self, closes: Closes, holding: bool) -> bool:
        fast, slow = closes[-self.config.short_window :], closes[-self.config.long_window :]
        return bool(fast.mean() > slow.mean() * _NOISE)


class MeanReversionConfig(Config):
    window: int = Field(20, ge=2, le=1000)
    """mean_reversion: days of the mean."""
    num_std: float = Field(2, gt=0, le=10)
    """mean_reversion: buy this many deviations below the mean."""


class MeanReversion(Strategy[MeanReversionConfig]):
    """Buys dips, and sells at the mean."""

    @property
    def days_needed(self) -> int:
        return self.config.window

    def holds(self, closes: Closes, holding: bool) -> bool:
        window = closes[-self.config.window :]
        bound = window.mean() - (0 if holding else self.config.num_std * window.std())
        return bool(closes[-1] < bound / _NOISE)


class Macd(Strategy[Config]):
    """Holds while the MACD line (12, 26) tops its signal line (9)."""

    @property
    def days_needed(self) -> int:
        return 26 + 9 - 1

    def holds(self, closes: Closes, holding: bool) -> bool:
        import talib  # it imports pandas, which loading a spec should not wait for

        return bool(talib.MACD(closes, 12, 26, 9)[2][-1] > closes[-1] * (_NOISE - 1))
