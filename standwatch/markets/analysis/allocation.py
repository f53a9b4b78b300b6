"""Portfolio weights and historical risk, on skfolio."""

import math
from collections.abc import Mapping

import pandas as pd
from skfolio import measures
from skfolio.exceptions import OptimizationError
from skfolio.optimization import MeanRisk, ObjectiveFunction, RiskBudgeting

from standwatch.markets.analysis.series import History, closes, days_a_year, figure, period
from standwatch.model import Json
from standwatch.plugin import Permanent, describe

_FEWEST_RETURNS = 30


def optimize(history: History, method: str, max_weight: float) -> Json:
    # With fewer returns than symbols the covariance is singular, and any answer is noise.
    prices = closes(history, max(_FEWEST_RETURNS, 2 * len(history)) + 1, "optimize_portfolio")
    returns = prices.pct_change().dropna()
    if flat := [symbol for symbol in returns if not returns[symbol].std()]:
        raise Permanent(f"the price of {', '.join(flat)} never moves in this range, so its risk is not known")
    # With too few symbols to invest everything, the best mix is scaled down: cash changes no Sharpe ratio.
    cap = max_weight if max_weight * len(history) > 1 + 1e-9 else 1.0
    best = (min(cap, max(1 - cap * rank, 0)) * mean for rank, mean in enumerate(sorted(returns.mean())[::-1]))
    if method == "risk_parity":
        objective, model = "equal risk contributions", RiskBudgeting()
    elif sum(best) > 0:
        objective = "highest Sharpe ratio"
        model = MeanRisk(objective_function=ObjectiveFunction.MAXIMIZE_RATIO, max_weights=cap)
    else:
        objective = "lowest variance, since every allowed mix lost money in this range"
        model = MeanRisk(max_weights=cap)
    try:
        solved = model.fit(returns).weights_ if len(history) > 1 else [1.0]
    except (OptimizationError, ValueError) as error:
        raise Permanent(f"no {method} weights were found: {describe(error)}") from error
    weights = pd.Series(solved, returns.columns).clip(lower=0)
    weights *= min(max_weight / weights.max(), 1)
    daily, year = returns @ weights, days_a_year(prices)
    return {
        "weights": {symbol: figure(weight) for symbol, weight in weights.items()},
        "cash": figure(max(1 - weights.sum(), 0)),
        "max_weight": max_weight,
        "method": method,
        "objective": objective,
        "past_annual_return": figure(daily.mean() * year),
        "volatility": figure(daily.std() * math.sqrt(year)),
        "period": period(prices),
    }


def risk(history: History, weights: Mapping[str, float], confidence: float) -> Json:
    needed = max(_FEWEST_RETURNS, math.ceil(round(1 / (1 - confidence), 6))) + 1
    prices = closes(history, needed, f"check_risk at {confidence:.1%}")
    held = pd.Series(weights)
    daily = (prices.pct_change().dropna() @ held).to_numpy()
    shares = held.abs() / held.abs().sum()
    wealth = pd.Series([1.0, *(1 + daily).cumprod()])
    return {
        "risk": {
            "confidence": confidence,
            "value_at_risk": figure(measures.value_at_risk(daily, beta=confidence)),
            "expected_shortfall": figure(measures.cvar(daily, beta=confidence)),
            "max_drawdown": figure((1 - wealth / wealth.cummax()).max()),
            "volatility": figure(measures.standard_deviation(daily) * math.sqrt(days_a_year(prices))),
            "concentration": figure((shares**2).sum()),
            "largest_weight": figure(held.abs().max()),
        },
        "period": period(prices),
    }
