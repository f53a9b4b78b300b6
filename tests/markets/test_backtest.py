"""`standwatch backtest-strategy`, against sums that use nothing of the product."""

import csv
import json
import statistics

import pytest

from standwatch.cli import CommandError, build
from tests.markets.shared import REAL_PRICES, call, write_prices
from tests.markets.test_tools import drawdown


@pytest.fixture
def backtest(capsys):
    def run(*words, prices=REAL_PRICES):
        build()(["backtest-strategy", *map(str, words), "--prices", str(prices)], exit_on_error=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return run


def by_hand(symbol, cash, cost):
    """Momentum (10, 30) with a stop 4% under the purchase and one 7% under the peak, and a target of 12%."""
    with open(REAL_PRICES / f"{symbol}.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["Date"] >= "2011-01-03"]
    first, high, low, close = (
        [float(row[name]) * float(row["Adj Close"]) / float(row["Close"]) for row in rows]
        for name in ("Open", "High", "Low", "Close")
    )
    held = [cash, *(cash / (close[30] * (1 + cost)) * price for price in close[30:])]
    worth, shares, paid, peak, may_buy = [cash], 0, 0, 0, True
    for day in range(30, len(rows)):
        signal = statistics.fmean(close[day - 10 : day]) > statistics.fmean(close[day - 30 : day])
        if shares:
            stop, target, price = max(paid * 0.96, peak * 0.93), paid * 1.12, None
            if not stop < first[day] < target:
                price = first[day]
            elif low[day] <= stop or high[day] >= target:
                price = stop if low[day] <= stop else target
            may_buy = price is None
            if price or not signal:
                cash, shares = shares * (price or close[day]) * (1 - cost), 0
            peak = max(peak, close[day])
        elif signal and may_buy:
            cash, shares, paid, peak = 0, cash / (close[day] * (1 + cost)), close[day], close[day]
        may_buy = may_buy or not signal
        worth.append(cash + shares * close[day])
    return worth, held


def test_both_curves_agree_with_a_sum_by_hand(backtest, tmp_path):
    options = ["--stop-loss-pct", 4, "--trailing-stop-pct", 7, "--take-profit-pct", 12, "--cost-bps", 25]
    options += ["--with", "{short_window: 10, long_window: 30}", "--start", "2011-01-03", "--cash", 50_000]
    found = backtest("momentum", "aapl,", "MSFT", *options, "--json", "--csv", tmp_path / "curve.csv")
    with open(tmp_path / "curve.csv") as file:
        written = list(csv.DictReader(file))
    sleeves = [by_hand(symbol, 25_000, 0.0025) for symbol in ("AAPL", "MSFT")]
    for at, (column, figures) in enumerate([("strategy", "metrics"), ("buy_and_hold", "buy_and_hold")]):
        expected = [a + b for a, b in zip(sleeves[0][at], sleeves[1][at], strict=True)]
        assert [day[column] for day in found["curve"]] == pytest.approx(expected, abs=0.01)
        assert [float(day[column]) for day in written] == pytest.approx(expected, abs=0.01)
        assert found[figures]["max_drawdown"] == pytest.approx(drawdown(expected), abs=2e-6)
    assert {t["reason"] for t in found["trades"]} == {"signal", "stop_loss", "trailing_stop", "take_profit"}


@pytest.mark.parametrize(
    ("day", "sale"),
    [
        ("100,101,85,99,99", (90, "stop_loss")),
        ("80,101,75,99,99", (80, "stop_loss")),
        ("100,130,85,99,99", (90, "stop_loss")),
        ("125,130,85,99,99", (125, "take_profit")),
        (",,,85,85", (85, "stop_loss")),
        ("50,51,49,50,100", None),  # a split
    ],
)
def test_a_stop_fills_at_a_price_that_was_on_offer(backtest, tmp_path, day, sale):
    days = [f",,,{close},{close}" for close in [90] * 20 + [99, 100]] + [day]
    rows = "".join(f"2024-01-{at:02d},{prices}\n" for at, prices in enumerate(days, 1))
    (tmp_path / "X.csv").write_text("Date,Open,High,Low,Close,Adj Close\n" + rows)
    options = ["--with", "{short_window: 2, long_window: 3}", "--stop-loss-pct", 10, "--take-profit-pct", 20]
    trades = backtest("momentum", "X", *options, "--json", prices=tmp_path)["trades"]
    assert [(t["adj_price"], t["reason"]) for t in trades] == [(100, "signal"), *filter(None, [sale])]


def test_later_prices_change_nothing_of_the_curve_so_far(backtest):
    options = ["macd", "AAPL", "--start", "2012-01-03", "--trailing-stop-pct", 5, "--json"]
    whole = backtest(*options)
    sale = [t for t in whole["trades"] if t["reason"] == "trailing_stop"][-1]
    part = backtest(*options, "--end", sale["date"])
    assert part["trades"][-1] == sale
    assert part["curve"] == whole["curve"][: len(part["curve"])] != whole["curve"]


async def test_a_young_stock_is_said_to_shorten_the_test(tmp_path):
    write_prices(tmp_path, "OLD", [100 + day % 7 for day in range(1100)])
    write_prices(tmp_path, "YOUNG", [20 + day / 10 for day in range(147)])
    found = await call("run_backtest", tmp_path, strategy_type="momentum", symbols=["OLD", "YOUNG"])
    (warning,) = found["warnings"]
    assert "YOUNG has prices only from 2024-02-03 to 2024-06-28: 147 trading days" in warning
    assert next(iter(found)) == "warnings" and found["buy_and_hold"]["total_return"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["momentun", "IBM"], 'Did you mean "momentum"'),
        (["momentum"], "name the symbols"),
        (["momentum", "IBM", "--with", "{short_window:10}"], "no such key.*a space after the colon"),
        (["momentum", "IBM", "--start", "01/02/2012"], "^--start: write a date as YYYY-MM-DD"),
        (["momentum", "NOPE"], "no prices for NOPE. The folder has: AAPL"),
        (["momentum", "IBM", "--with", "{windw: 3}"], "windw: "),
        (["macd", "IBM", "--with", "{window: 3}"], "window: "),
        (["momentum", "IBM", "--stop-loss-pct", "100"], "^--stop-loss-pct: "),
        (["momentum", "IBM", "--start", "2013-02-01"], "too little data"),
    ],
)
def test_bad_input_is_one_line_that_names_it(backtest, words, message):
    with pytest.raises(CommandError, match=message):
        backtest(*words)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda rows: rows[:10] + rows[-10:], "X has no prices between 2013-01-15 and 2013-02-15"),
        (lambda rows: rows[:20], "X has prices only from 2013-01-02 to 2013-01-30"),
        (lambda rows: [*rows[:-1], "2013-03-01,200,203,2.0,202,202,1"], "not fit its close, on 2013-03-01"),
    ],
    ids=["a gap", "an early end", "a bad tick"],
)
async def test_prices_that_would_mislead_are_named(tmp_path, change, warning):
    header, *rows = (REAL_PRICES / "IBM.csv").read_text().splitlines()
    (tmp_path / "X.csv").write_text("\n".join([header, *change([row for row in rows if row > "2013"])]))
    found = await call("get_market_data", tmp_path, symbol="X", start="2013-01-02", end="2013-03-01")
    (said,) = found["warnings"]
    assert warning in said


def test_the_curve_overwrites_only_a_curve(backtest, tmp_path):
    write_prices(tmp_path, "X", range(10, 90))
    before = (tmp_path / "X.csv").read_text()
    with pytest.raises(CommandError, match="not an equity curve"):
        backtest("momentum", "X", "--csv", tmp_path / "X.csv", prices=tmp_path)
    assert (tmp_path / "X.csv").read_text() == before
    (tmp_path / "curve.txt").write_text("date,strategy,buy_and_hold\n")
    backtest("momentum", "X", "--csv", tmp_path / "curve.txt", prices=tmp_path)
    assert "2024-06-28" in (tmp_path / "curve.txt").read_text()
