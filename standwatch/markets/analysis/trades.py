"""Turns a strategy's decisions into one symbol's trades, with its stops.

A close decides, and the next day's close is the price that is paid. A stop rests from the day after the purchase.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from standwatch.markets.arguments import StrategyParams
from standwatch.markets.feeds.feed import Bar


@dataclass(frozen=True, slots=True)
class Trade:
    day: date
    symbol: str
    side: Literal["buy", "sell"]
    price: float
    """Adjusted, so that a split sets off no stop."""
    reason: str = "signal"


def trade(symbol: str, bars: Sequence[Bar], wants: Sequence[bool], params: StrategyParams) -> list[Trade]:
    """`wants[n]` was decided at the close of `bars[n]`."""
    trades: list[Trade] = []
    paid: float | None = None
    peak, stopped = 0.0, False
    for bar, wanted in zip(bars[1:], wants, strict=False):
        if paid is not None and (stop := _stop(bar, paid, peak, params)):
            trades.append(Trade(bar.day, symbol, "sell", *stop))
            paid, stopped = None, True
        elif paid is not None and not wanted:
            trades.append(Trade(bar.day, symbol, "sell", bar.adj_close))
            paid = None
        elif paid is None and wanted and not stopped:
            trades.append(Trade(bar.day, symbol, "buy", bar.adj_close))
            paid = peak = bar.adj_close
        peak = max(peak, bar.adj_close)
        stopped = stopped and wanted  # it takes a new signal to buy again
    return trades


def _stop(bar: Bar, paid: float, peak: float, params: StrategyParams) -> tuple[float, str] | None:
    """The price and the name of the stop that the day sets off."""
    floors = [
        (start * (1 - percent / 100), name)
        for start, percent, name in (
            (paid, params.stop_loss_pct, "stop_loss"),
            (peak, params.trailing_stop_pct, "trailing_stop"),
        )
        if percent
    ]
    floor, name = max(floors, default=(0.0, ""))
    target = paid * (1 + params.take_profit_pct / 100) if params.take_profit_pct else float("inf")
    # A day's prices in the order that is assumed: the low comes before the high, which is the worse case.
    path = [bar.open, bar.low, bar.high, bar.close]
    for at, price in enumerate(each * bar.adj_close / bar.close for each in path if each):
        gapped = at == 0  # past the stop at its first price, so the stop's own was never on offer
        if price <= floor:
            return price if gapped else floor, name
        if price >= target:
            return price if gapped and bar.open else target, "take_profit"
    return None
