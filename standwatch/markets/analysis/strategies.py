"""What a strategy makes of a symbol today."""

from itertools import takewhile

from standwatch.markets.analysis.series import History, closes
from standwatch.markets.arguments import StrategyParams
from standwatch.markets.strategies import decisions
from standwatch.model import Json


def stance(history: History, name: str) -> Json:
    """Whether it holds the one symbol after the last close, and for how many days that has been so."""
    strategy = StrategyParams().strategy(name)
    prices = closes(history, strategy.days_needed, name).iloc[:, 0].to_numpy(dtype=float)
    days = decisions(strategy, prices)
    return {"holds": days[-1], "days": len(list(takewhile(lambda day: day == days[-1], reversed(days))))}
