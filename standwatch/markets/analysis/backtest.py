"""Long-only backtests on bt. A day's close decides, and the next day's close is the price that is paid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import bt
import ffn
import pandas as pd

from standwatch.markets.analysis.series import History, closes, days_a_year, figure, period
from standwatch.markets.analysis.strategies import days_needed, wanted
from standwatch.markets.arguments import Strategy, StrategyParams
from standwatch.model import Json

_CAPITAL = 1_000_000.0
_SHORTEST_TEST = 20
_TRADES_SHOWN = 100


@dataclass(frozen=True, slots=True)
class _Trade:
    day: pd.Timestamp
    symbol: str
    side: str
    price: float


def backtest(history: History, strategy: Strategy, params: StrategyParams) -> Json:
    warm_up = days_needed(strategy, params)
    prices = closes(history, warm_up + _SHORTEST_TEST, f"a {strategy} backtest")
    cost = params.cost_bps / 10_000
    equity, trades = 0.0, []
    for symbol in prices:
        # Each symbol trades its own equal share of the capital.
        held = wanted(prices[symbol], strategy, params).shift(1, fill_value=0.0).iloc[warm_up - 1 :]
        changes = held[held != held.shift(1, fill_value=0.0)]
        equity += _simulate(prices[[symbol]].loc[held.index], changes, cost)
        trades += [
            _Trade(day, symbol, "buy" if weight else "sell", prices.at[day, symbol])
            for day, weight in changes.items()
        ]
    shown = sorted(trades, key=lambda trade: trade.day)[-_TRADES_SHOWN:]
    return {
        "strategy": strategy,
        "period": period(equity),
        "cost_bps": params.cost_bps,
        "metrics": _metrics(equity, trades, cost, days_a_year(prices)),
        "latest_trades": [
            {"date": str(t.day.date()), "symbol": t.symbol, "side": t.side, "adj_price": figure(t.price)}
            for t in shown
        ],
    }


def _simulate(prices: pd.DataFrame, changes: pd.Series, cost: float) -> pd.Series:
    algos = [bt.algos.WeighTarget(changes.to_frame(prices.columns[0])), bt.algos.Rebalance()]
    test = bt.Backtest(
        bt.Strategy("strategy of one symbol", algos),
        prices,
        initial_capital=_CAPITAL,
        commissions=lambda quantity, price: abs(quantity) * price * cost,
        integer_positions=False,
        progress_bar=False,
    )
    test.run()
    return test.strategy.values.loc[prices.index]


def _metrics(equity: pd.Series, trades: Sequence[_Trade], cost: float, year: int) -> Json:
    returns = equity.pct_change().dropna()
    growth = equity.iloc[-1] / equity.iloc[0]
    deviation = returns.std()
    won = [
        sale.price * (1 - cost) > purchase.price * (1 + cost)
        for purchase, sale in pairwise(trades)
        if sale.side == "sell"
    ]
    return {
        "total_return": figure(growth - 1),
        "annualized_return": figure(growth ** (year / len(returns)) - 1),
        "volatility": figure(deviation * math.sqrt(year)),
        "sharpe_ratio": figure(returns.mean() / deviation * math.sqrt(year)) if deviation else None,
        "max_drawdown": figure(-ffn.calc_max_drawdown(equity)),
        "win_rate": figure(sum(won) / len(won)) if won else None,
        "trades": len(trades),
        "round_trips": len(won),
    }
