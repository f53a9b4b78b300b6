"""The monitor's alerts and scans. Each is a measure with bounds; one that lacks data never fires."""

import statistics
from typing import Literal, Self

from pydantic import Field, model_validator

from standwatch.fields import Config, Duration
from standwatch.markets.feeds.feed import Symbol
from standwatch.markets.watch.tape import Tape

Indicator = Literal[
    "rsi",
    "zscore",
    "percent_b",
    "band_width",
    "atr_stretch",
    "vwap_gap",
    "relative_volume",
    "adx",
    "macd",
    "macd_signal",
    "macd_histogram",
]
_VOLATILITY_CLOSES = 14


class Bounds(Config):
    above: float | None = None
    """Holds over this value."""
    below: float | None = None
    """Holds under this value. With both bounds, passing either is enough."""

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give above, below or both")
        if self.above is not None and self.below is not None and self.above < self.below:
            raise ValueError(f"every value is above {self.above:g} or below {self.below:g}")
        return self

    def passed(self, value: float | None) -> str | None:
        """The bound that `value` is past, in words."""
        if value is not None and self.above is not None and value > self.above:
            return f"{value:.6g} is above {self.above:g}"
        if value is not None and self.below is not None and value < self.below:
            return f"{value:.6g} is below {self.below:g}"
        return None


class Watch(Config):
    name: str
    """The name of the signal that it emits."""
    symbols: list[Symbol] | None = None
    """Default: all of the monitor's."""
    cooldown: Duration = 300
    """Between two signals for one symbol."""


class Alert(Watch, Bounds):
    type: Literal["price_level", "percentage_change", "volatility", "cvd_change", "cvd_ratio", "cvd_level"]
    """What is measured after each trade."""
    lookback: Duration = Field(300, gt=0)
    """For percentage_change, cvd_change and cvd_ratio; counted in whole candles."""

    def measure(self, tape: Tape) -> float | None:
        match self.type:
            case "price_level":
                return tape.price
            case "percentage_change":
                then = tape.close_before(self.lookback)
                return (tape.price / then - 1) * 100 if then else None
            case "volatility":
                closes = [candle.close for candle in tape.candles[-_VOLATILITY_CLOSES:]]
                enough = len(closes) == _VOLATILITY_CLOSES
                return statistics.pstdev(closes) / tape.price * 100 if enough else None
            case "cvd_level":
                return tape.cvd
        if not (flow := tape.flow_within(self.lookback)):
            return None
        bought, sold = flow
        if self.type == "cvd_change":
            return bought - sold
        return (bought - sold) / (bought + sold) if bought + sold else None


class Condition(Bounds):
    indicator: Indicator
    """Computed on closed candles."""


class Scan(Watch):
    conditions: list[Condition] = Field(min_length=1)
    """Evaluated each time a candle closes."""
    at_least: int | None = Field(None, ge=1)
    """How many must hold. Default: all."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.at_least and self.at_least > len(self.conditions):
            raise ValueError(f"at_least is {self.at_least}, and there are {len(self.conditions)} conditions")
        return self
