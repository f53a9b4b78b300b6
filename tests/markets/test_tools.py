"""Each figure is checked against plain Python on the same real prices, without the tool's library."""

import csv
import itertools
import math
import random
import statistics

import jsonschema
import numpy as np
import pytest

from standwatch.llm.text import to_text
from standwatch.markets.order import Order
from standwatch.markets.quotes import PricesConfig, PricesSource
from standwatch.markets.tools import MarketTools, MarketToolsConfig
from standwatch.plugin import Permanent
from standwatch.spec.llm import Llm
from tests.harness.rig import Rig
from tests.markets.shared import REAL_PRICES, call, write_prices

SPAN = {"start": "2011-01-03", "end": "2013-03-01"}
THREE = ["GOOG", "IBM", "MSFT"]


def adjusted(symbol):
    with open(REAL_PRICES / f"{symbol}.csv") as file:
        return [float(row["Adj Close"]) for row in csv.DictReader(file) if row["Date"] >= SPAN["start"]]


def returns(values):
    return [after / before - 1 for before, after in itertools.pairwise(values)]


def drawdown(values):
    return max(
        1 - value / peak for value, peak in zip(values, itertools.accumulate(values, max), strict=True)
    )


def near(expected, within=2e-6):
    return pytest.approx(expected, abs=within)


def wants(strategy, known, holding):
    if strategy == "momentum":
        return statistics.fmean(known[-20:]) > statistics.fmean(known[-50:])
    mean, deviation = statistics.fmean(known[-20:]), statistics.pstdev(known[-20:])
    return known[-1] < mean if holding else known[-1] < mean - 2 * deviation


def trade_by_hand(strategy, prices, cost):
    cash, shares, paid, values, wins, trades = 1.0, 0.0, 0.0, [1.0], [], 0
    for today in range(50 if strategy == "momentum" else 20, len(prices)):
        hold = wants(strategy, prices[:today], shares > 0)
        trades += hold != (shares > 0)
        if hold and not shares:
            paid, cash, shares = cash, 0.0, cash / (prices[today] * (1 + cost))
        elif shares and not hold:
            cash, shares = shares * prices[today] * (1 - cost), 0.0
            wins.append(cash > paid)
        values.append(cash + shares * prices[today])
    return values, wins, trades


async def test_there_are_six_tools_that_read_and_one_that_proposes():
    tools = await MarketTools(MarketToolsConfig(prices=REAL_PRICES)).tools()
    assert {tool.name for tool in tools if tool.read_only} | {Order.tool_name} == {
        "get_market_data",
        "run_backtest",
        "analyze_sentiment",
        "compute_factors",
        "optimize_portfolio",
        "check_risk",
        "place_order",
    }
    for schema in [Order.params, *(tool.parameters for tool in tools)]:
        jsonschema.Draft202012Validator.check_schema(schema)
        assert "$ref" not in str(schema)
    jsonschema.validate({"symbol": "IBM", "side": "buy", "qty": 0.5}, Order.params)


async def test_market_data_is_the_files_rows():
    found = await call("get_market_data", symbol="msft", start="2013-03-01", end="2013-03-09")
    prices = {"open": 27.72, "high": 27.98, "low": 27.52, "close": 27.95, "adj_close": 24.6843}
    row = {"date": "2013-03-01", **prices, "volume": 34849700}
    assert found == {"symbol": "MSFT", "interval": "1d", "data": [row]}


@pytest.mark.parametrize(
    ("start", "interval"), [("2013-01-01", "1d"), ("2012-03-01", "1w"), ("2010-03-01", "1mo")]
)
async def test_a_whole_range_reaches_the_model_at_a_step_that_fits(start, interval):
    found = await call("get_market_data", symbol="GOOG", start=start)
    assert found["interval"] == interval
    assert len(to_text(found)) <= Llm.model_fields["max_result_chars"].default
    with open(REAL_PRICES / "GOOG.csv") as file:
        left = [day for day in csv.DictReader(file) if day["Date"] >= start]
    for row in found["data"]:
        days, left = (
            [d for d in left if d["Date"] <= row["date"]],
            [d for d in left if d["Date"] > row["date"]],
        )
        first, high, low, close, volume = (
            [float(day[name]) for day in days] for name in ("Open", "High", "Low", "Close", "Volume")
        )
        joined = [first[0], max(high), min(low), close[-1], sum(volume)]
        assert [row[name] for name in ("open", "high", "low", "close", "volume")] == joined
    assert left == []


async def test_a_week_with_a_split_is_in_the_shares_of_its_last_day(tmp_path):
    rows = "2024-01-08,100,104,98,102,51,10\n2024-01-09,51,51.5,50,50,50,20\n"
    (tmp_path / "X.csv").write_text("Date,Open,High,Low,Close,Adj Close,Volume\n" + rows)
    (week,) = (await call("get_market_data", tmp_path, symbol="X", interval="1w"))["data"]
    assert list(week.values()) == ["2024-01-09", 50, 52, 49, 50, 50, 40]


async def test_a_day_that_looks_like_an_unadjusted_split_is_named(tmp_path):
    write_prices(tmp_path, "X", [100 + day % 3 for day in range(60)] + [50, 51])
    span = {"start": "2024-04-28", "symbols": ["X"]}
    (warning,) = (await call("check_risk", tmp_path, weights=[1], **span))["warnings"]
    assert "X moved -51% on 2024-06-27. If that was a split" in warning
    source = PricesSource(PricesConfig(prices=tmp_path))
    await source.observe()
    assert source.warnings == [warning]


async def test_days_that_are_asked_for_keep_the_latest_and_say_so():
    found = await call("get_market_data", symbol="IBM", interval="1d", **SPAN)
    assert found["data"][-1]["date"] == "2013-03-01"
    assert f"of {len(adjusted('IBM'))} rows" in found["note"]


@pytest.mark.parametrize("strategy", ["momentum", "mean_reversion"])
@pytest.mark.parametrize("cost_bps", [0, 25])
async def test_backtest_matches_trading_by_hand(strategy, cost_bps):
    sleeves = [trade_by_hand(strategy, adjusted(symbol), cost_bps / 10_000) for symbol in ("AAPL", "IBM")]
    values = [sum(day) / 2 for day in zip(*(sleeve[0] for sleeve in sleeves), strict=True)]
    daily, wins = returns(values), sleeves[0][1] + sleeves[1][1]
    found = await call(
        "run_backtest", strategy_type=strategy, symbols=["AAPL", "IBM"], params={"cost_bps": cost_bps}, **SPAN
    )
    assert len(wins) > 5
    assert found["metrics"] == near(
        {
            "total_return": values[-1] - 1,
            "annualized_return": values[-1] ** (252 / len(daily)) - 1,
            "volatility": statistics.stdev(daily) * math.sqrt(252),
            "sharpe_ratio": statistics.fmean(daily) / statistics.stdev(daily) * math.sqrt(252),
            "max_drawdown": drawdown(values),
            "win_rate": sum(wins) / len(wins),
            "trades": sleeves[0][2] + sleeves[1][2],
            "round_trips": len(wins),
        }
    )


@pytest.mark.parametrize("strategy", ["momentum", "mean_reversion"])
async def test_changing_future_prices_changes_no_past_decision(tmp_path, strategy):
    async def decisions(name, closes):
        write_prices(tmp_path, name, closes)
        found = await call("run_backtest", tmp_path, strategy_type=strategy, symbols=[name])
        return [(trade["date"], trade["side"]) for trade in found["latest_trades"]]

    prices, dice = adjusted("AAPL"), random.Random(7)
    real = await decisions("REAL", prices)
    days = [line.partition(",")[0] for line in (tmp_path / "REAL.csv").read_text().splitlines()[1:]]
    for day, _ in real[1:5]:  # from a trade's own day on: even its price must not have decided it
        cut = days.index(day)
        other = await decisions(f"CUT{cut}", prices[:cut] + [p * dice.uniform(0.3, 3) for p in prices[cut:]])
        assert [d for d in other if d[0] <= day] == [d for d in real if d[0] <= day]
        assert other != real


async def test_a_backtest_without_trades_has_no_sharpe_ratio_or_win_rate(tmp_path):
    write_prices(tmp_path, "FLAT", [10.1] * 100)
    found = await call("run_backtest", tmp_path, strategy_type="momentum", symbols=["FLAT"])
    assert [found["metrics"][key] for key in ("trades", "sharpe_ratio", "win_rate")] == [0, None, None]


async def test_factors_match_their_definitions():
    prices = adjusted("AAPL")
    found = (await call("compute_factors", symbols=["AAPL"], **SPAN))["factors"]["AAPL"]
    del found["period"], found["indicators"]
    assert found == near(
        {f"momentum_{n}d": prices[-1] / prices[-1 - n] - 1 for n in (5, 21, 63, 126, 252)}
        | {f"volatility_{n}d": statistics.stdev(returns(prices)[-n:]) * math.sqrt(252) for n in (21, 63)}
        | {"trend_strength": statistics.correlation(range(63), [math.log(p) for p in prices[-63:]])}
    )


async def test_a_factor_that_needs_more_days_is_null_and_says_why():
    found = (await call("compute_factors", symbols=["IBM"], start="2012-10-01"))["factors"]["IBM"]
    assert found["momentum_63d"] is not None and found["momentum_252d"] is None
    assert "too little data for momentum_126d, momentum_252d" in found["note"]


async def test_returns_use_the_adjusted_close(tmp_path):
    rows = "".join(f"2024-01-{day:02d},{100 if day < 31 else 50},50\n" for day in range(1, 32))
    (tmp_path / "SPLIT.csv").write_text("Date,Close,Adj Close\n" + rows)
    assert (await call("compute_factors", tmp_path, symbols=["SPLIT"]))["factors"]["SPLIT"][
        "momentum_5d"
    ] == 0
    (seen,) = await PricesSource(PricesConfig(prices=tmp_path)).observe()
    assert (seen.value, seen.data["change_pct"]) == (50, 0)


async def test_mean_variance_has_the_highest_sharpe_ratio_on_a_grid():
    daily = np.array([returns(adjusted(symbol)) for symbol in THREE])
    grid = np.array([(a, b, 200 - a - b) for a in range(201) for b in range(201 - a)]) / 200
    sharpe = grid @ daily.mean(axis=1) / np.sqrt(((grid @ np.cov(daily)) * grid).sum(axis=1))
    found = await call("optimize_portfolio", symbols=THREE, method="mean_variance", **SPAN)
    assert list(found["weights"].values()) == near(list(grid[sharpe.argmax()]), 0.006)


async def test_risk_parity_gives_each_symbol_the_same_risk():
    covariance = np.cov([returns(adjusted(symbol)) for symbol in THREE])
    found = await call("optimize_portfolio", symbols=THREE, method="risk_parity", **SPAN)
    weights = np.array(list(found["weights"].values()))
    assert weights.sum() == near(1)
    assert list(weights * (covariance @ weights) / (weights @ covariance @ weights)) == near(
        [1 / 3] * 3, 1e-3
    )


async def test_capped_weights_have_the_highest_sharpe_ratio_that_the_cap_allows():
    daily = np.array([returns(adjusted(symbol)) for symbol in THREE])
    grid = np.array([(a, b, 200 - a - b) for a in range(81) for b in range(120 - a, 81)]) / 200
    sharpe = grid @ daily.mean(axis=1) / np.sqrt(((grid @ np.cov(daily)) * grid).sum(axis=1))
    found = await call("optimize_portfolio", symbols=THREE, max_weight=0.4, **SPAN)
    assert [*found["weights"].values(), found["cash"]] == near([*grid[sharpe.argmax()], 0], 0.006)


@pytest.mark.parametrize(("keys", "limit"), [({}, 0.1), ({"max_position_pct": 25}, 0.25)])
async def test_weights_keep_the_limit_of_the_specs_orders(tmp_path, keys, limit):
    order = {"type": "broker.order", "prices": str(REAL_PRICES)}
    actions = {"order": order | keys, "stop": order | {"side": "sell"}}
    rig = await Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path).serve(
        {"agent": {"name": "a"}, "act": {"actions": actions}}
    )
    context = rig.engine.context(rig.spec, "markets")
    await rig.close()
    for method in ("mean_variance", "risk_parity"):
        asked = {"symbols": THREE, "method": method, "max_weight": 0.9, **SPAN}
        found = await call("optimize_portfolio", context=context, **asked)
        assert max(found["weights"].values()) == near(limit)
        assert sum(found["weights"].values()) + found["cash"] == near(1, 1e-5)


async def test_mean_variance_says_when_nothing_gained():
    found = await call("optimize_portfolio", symbols=["AAPL", "MSFT"], start="2012-09-20")
    assert "lowest variance" in found["objective"]
    assert sum(found["weights"].values()) == near(1)


@pytest.mark.parametrize("weights", [[0.5, 0.2, 0.1], {"msft": 0.1, "IBM": 0.2, "GOOG": 0.5}])
async def test_risk_matches_the_sorted_losses(weights):
    days = zip(*(returns(adjusted(symbol)) for symbol in THREE), strict=True)
    daily = [0.5 * a + 0.2 * b + 0.1 * c for a, b, c in days]
    losses, tail = sorted((-r for r in daily), reverse=True), 0.05 * len(daily)
    found = await call("check_risk", symbols=THREE, weights=weights, **SPAN)
    assert found["risk"] == near(
        {
            "confidence": 0.95,
            "value_at_risk": losses[int(tail)],
            "expected_shortfall": (sum(losses[: int(tail)]) + tail % 1 * losses[int(tail)]) / tail,
            "max_drawdown": drawdown(list(itertools.accumulate(daily, lambda v, r: v * (1 + r), initial=1))),
            "volatility": statistics.stdev(daily) * math.sqrt(252),
            "concentration": (0.5**2 + 0.2**2 + 0.1**2) / 0.8**2,
            "largest_weight": 0.5,
        }
    )


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("FDA approves cancer drug", "positive"),
        ("A great quarter", "positive"),
        ("Loss per share narrowed", "positive"),
        ("Acme cuts production costs", "positive"),
        ("Shares rise despite weak sales", "positive"),
        ("Costs soar as sales drop", "negative"),
        ("Acme files for Chapter 11", "negative"),
        ("Acme cuts 500 jobs", "negative"),
        ("Shares plunge after the company misses estimates", "negative"),
        ("Margins were not good", "negative"),
        ("Profit was $900m, compared with $1.2bn a year ago", "negative"),
        ("The meeting is on Tuesday", "neutral"),
        ("Acme declined to comment", "neutral"),
        ("Will Acme raise its dividend?", "neutral"),
    ],
)
async def test_sentiment_reads_what_moved_and_which_way(text, label):
    found = (await call("analyze_sentiment", text=text))["sentiment"]
    assert found["label"] == label
    assert np.sign(found["score"]) == {"positive": 1, "neutral": 0, "negative": -1}[label]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_backtest", {"strategy_type": "momentum"}),
        ("compute_factors", {}),
        ("optimize_portfolio", {}),
        ("check_risk", {"weights": [0.5, 0.5]}),
    ],
)
@pytest.mark.parametrize("span", [{"start": "2013-02-20"}, {"start": "2024-01-01", "end": "2024-12-31"}])
async def test_too_little_data_is_an_error_that_says_so(tool, arguments, span):
    with pytest.raises(Permanent, match="too little data"):
        await call(tool, symbols=["AAPL", "IBM"], **span, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [50, 50]}, "add up to 100"),
        ({"weights": [1]}, "one weight for each"),
        ({"weights": [0.5, 0.5], "start": "2013-01-02", "end": "2012-01-02"}, "is after end"),
        ({"weights": [0.5, 0.5], "start": "last year"}, "start: "),
        ({"weights": [0.5, 0.5], "symbols": ["IBM", "NOPE"]}, "no prices for NOPE. The folder has: AAPL"),
    ],
)
async def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(Permanent, match=message):
        await call("check_risk", **{"symbols": ["AAPL", "IBM"], **arguments})


async def test_weekly_prices_are_not_taken_for_daily_ones(tmp_path):
    header, *rows = (REAL_PRICES / "IBM.csv").read_text().splitlines()
    (tmp_path / "IBM.csv").write_text("\n".join([header, *rows[::5]]))
    with pytest.raises(Permanent, match="needs daily prices, and these are 7 days apart"):
        await call("compute_factors", tmp_path, symbols=["IBM"])


async def test_the_prices_source_gives_each_strategys_stance_and_survives_a_missing_symbol():
    config = PricesConfig(prices=REAL_PRICES, symbols=["AAPL", "GOOG", "GONE"], strategies=["momentum"])
    seen = {(o.name, o.labels["symbol"]): o for o in await PricesSource(config).observe()}
    for symbol in ("AAPL", "GOOG"):
        assert seen["momentum", symbol].value == wants("momentum", adjusted(symbol), False)
    assert seen["momentum", "AAPL"].value != seen["momentum", "GOOG"].value
    assert seen["price", "AAPL"].value == 430.47
    assert seen["price", "GONE"].value is None and "no prices" in seen["price", "GONE"].annotations["error"]
