"""Long-only backtests beside buy-and-hold. `trades.py` finds the trades, and bt keeps the books."""

import math
from collections.abc import Sequence
from itertools import pairwise

import bt
import ffn
import pandas as pd

from standwatch.markets.analysis.series import History, closes, days_a_year, figure, period, precise
from standwatch.markets.analysis.trades import Trade, trade
from standwatch.markets.arguments import StrategyParams
from standwatch.markets.strategies import decisions
from standwatch.model import Json
from standwatch.plugin import Permanent, describe

_CAPITAL = 1_000_000.0
_SHORTEST_TEST = 20


def backtest(history: History, name: str, params: StrategyParams) -> Json:
    """`curve` has what 1 grew to on each day. Each symbol trades its own equal share of the capital."""
    warm_up = params.strategy(name).days_needed
    prices = closes(history, warm_up + _SHORTEST_TEST, f"a {name} backtest")
    tested, cost = prices.iloc[warm_up - 1 :], params.cost_bps / 10_000
    days = set(tested.index.date)
    equity, held, trades, purchases = 0.0, 0.0, [], []
    for symbol in prices:
        try:
            wants = decisions(params.strategy(name), prices[symbol].to_numpy(dtype=float))
        except Exception as error:
            raise Permanent(f"the strategy {name} failed on {symbol}: {describe(error)}") from error
        bars = [bar for bar in history[symbol] if bar.day in days]
        own = trade(symbol, bars, wants, params)
        # On the first day on which the strategy could have bought.
        purchase = Trade(bars[1].day, symbol, "buy", bars[1].adj_close)
        equity += _worth(tested[symbol], own, cost) / len(history)
        held += _worth(tested[symbol], [purchase], cost) / len(history)
        trades += own
        purchases.append(purchase)
    year = days_a_year(prices)
    return {
        "strategy": name,
        "period": period(tested),
        "cost_bps": params.cost_bps,
        "metrics": _metrics(equity, trades, cost, year),
        "buy_and_hold": _metrics(held, purchases, cost, year),
        "trades": [
            {
                "date": str(t.day),
                "symbol": t.symbol,
                "side": t.side,
                "adj_price": precise(t.price, t.price),
                "reason": t.reason,
            }
            for t in sorted(trades, key=lambda each: each.day)
        ],
        "curve": [
            {"date": str(day.date()), "strategy": float(ours), "buy_and_hold": float(theirs)}
            for day, ours, theirs in pd.concat([equity, held], axis=1).itertuples()
        ],
    }


def _worth(closes: pd.Series, trades: Sequence[Trade], cost: float) -> pd.Series:
    days = pd.to_datetime([each.day for each in trades])
    # bt has one price a day. A stop's can stand in for the close, since nothing is held at that close.
    prices = closes.astype(float)
    prices[days] = [each.price for each in trades]
    weights = pd.DataFrame({closes.name: [float(each.side == "buy") for each in trades]}, days)
    test = bt.Backtest(
        bt.Strategy("strategy of one symbol", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()]),
        prices.to_frame(),
        initial_capital=_CAPITAL,
        commissions=lambda quantity, price: abs(quantity) * price * cost,
        integer_positions=False,
        progress_bar=False,
    )
    test.run()
    return test.strategy.values.loc[prices.index] / _CAPITAL


def _metrics(equity: pd.Series, trades: Sequence[Trade], cost: float, year: int) -> Json:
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
