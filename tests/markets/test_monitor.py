import itertools
import random
import statistics

import pytest
from pydantic import ValidationError

from standwatch.markets.analysis.indicators import indicators
from standwatch.markets.feeds.ccxt_client import connect
from standwatch.markets.monitor import MonitorAgent
from standwatch.markets.watch.rules import Alert
from standwatch.markets.watch.tape import Candle, Tape
from standwatch.plugin import Context
from standwatch.watchers.file_state import FileState
from tests.markets.shared import running, until

T0 = 1_700_000_040  # the start of a minute
HIGH = {"name": "high", "type": "price_level", "above": 105, "cooldown": "10m"}


def minutes(closes):
    return [[(T0 - 60 * (len(closes) - n)) * 1000, c, c + 1, c - 1, c, 1] for n, c in enumerate(closes)]


def monitor(exchange, **keys):
    return MonitorAgent(**exchange.config, symbols=["BTC/EUR"], **keys)


async def trade(exchange, agent, price, at, **terms):
    await until(lambda: exchange.sockets)
    exchange.trade(price, at, **terms)
    await until(lambda: agent.memory.get("markets", {}).get("BTC/EUR", {}).get("at") == at)


async def test_an_alert_fires_once_a_cooldown_also_across_a_restart(exchange, tmp_path):
    fired = []
    for trades in ([(100, 0), (106, 1), (107, 2)], [(108, 500), (109, 601)]):
        async with running(tmp_path / "db", agent := monitor(exchange, alerts=[HIGH])) as signals:
            for price, second in trades:
                await trade(exchange, agent, price, T0 + second)
            await until(lambda signals=signals: signals)
        await until(lambda: not exchange.sockets)
        fired += signals
    assert [signal["value"] for signal in fired] == [106, 109]
    assert fired[0]["annotations"] == {"summary": "BTC/EUR: price_level 106 is above 105"}
    assert agent.memory["markets"]["BTC/EUR"]["cvd"] == 5


async def test_it_streams_again_after_the_exchange_hangs_up(exchange, tmp_path):
    async with running(tmp_path / "db", agent := monitor(exchange, alerts=[HIGH])) as signals:
        await trade(exchange, agent, 100, T0)
        exchange.hang_up()
        await trade(exchange, agent, 110, T0 + 1)
        assert (await until(lambda: signals))[0]["value"] == 110


async def test_a_silent_stream_is_opened_again(exchange, tmp_path):
    async with running(tmp_path / "db", monitor(exchange, reconnect_after="200ms")):
        await until(lambda: sum(path == "/ws" for _, _, path in exchange.requests) >= 2)


async def test_an_exchange_without_a_stream_is_polled_and_no_trade_counts_twice(exchange, tmp_path):
    agent, context = monitor(exchange, poll_every="10ms"), Context(state=FileState(tmp_path / "db"))
    (await connect(agent.config, context)).has["watchTrades"] = False
    exchange.trade(100, T0, amount=2)
    exchange.trade(100, T0, side="sell", amount=5)
    async with running(None, agent, context=context):
        await until(lambda: sum(path.endswith("/trades") for _, _, path in exchange.requests) >= 4)
    assert agent.memory["markets"]["BTC/EUR"]["cvd"] == -3


async def test_a_scan_passes_on_a_closed_candle_when_enough_conditions_hold(exchange, tmp_path):
    exchange.candles["1m"] = minutes([200 - n for n in range(60)])
    conditions = [{"indicator": "rsi", "below": 30}, {"indicator": "zscore", "below": -1}]
    conditions.append({"indicator": "relative_volume", "above": 3})
    scans = [
        {"name": "all", "conditions": conditions},
        {"name": "two", "conditions": conditions, "at_least": 2},
    ]
    async with running(tmp_path / "db", agent := monitor(exchange, scans=scans)) as signals:
        await trade(exchange, agent, 140, T0)
        await until(lambda: signals)
    assert [(signal["signal"], signal["value"]) for signal in signals] == [("two", 2)]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("price_level", 120),
        ("percentage_change", (120 / 102 - 1) * 100),
        ("volatility", statistics.pstdev([100] * 10 + [101, 102, 110, 120]) / 120 * 100),
        ("cvd_level", 5 - 1 + 6 - 2),
        ("cvd_change", 6 - 2),
        ("cvd_ratio", (6 - 2) / (6 + 2)),
    ],
)
def test_each_alert_measures_what_it_says_and_nothing_without_data(kind, expected):
    alert, tape = Alert(name="a", type=kind, above=0, lookback="2m"), Tape(60, minutes([100] * 20), {})
    for n, (price, amount, side) in enumerate(
        [(101, 5, "buy"), (102, 1, "sell"), (110, 6, "buy"), (120, 2, "sell")]
    ):
        tape.add(T0 + 60 * n, price, amount, side, str(n))
    assert alert.measure(tape) == pytest.approx(expected)
    young = Tape(60, [], {})
    young.add(T0, 100, 1, "buy", "1")
    assert (alert.measure(young) is None) == (not kind.endswith("level"))


def wilder(values, period=14):
    return list(
        itertools.accumulate(
            values[period:], lambda mean, x: mean + (x - mean) / period, initial=sum(values[:period]) / period
        )
    )


def test_indicators_match_their_textbook_definitions():
    dice = random.Random(3)
    closes = list(itertools.accumulate((dice.gauss(0, 1) for _ in range(299)), initial=100))
    bars = [
        Candle(n, c + dice.random(), c - dice.random(), c, dice.uniform(1, 9)) for n, c in enumerate(closes)
    ]
    pairs, last = list(itertools.pairwise(bars)), closes[-1]
    gain, loss = (wilder([max(sign * (b.close - a.close), 0) for a, b in pairs])[-1] for sign in (1, -1))
    atr = wilder([max(b.high, a.close) - min(b.low, a.close) for a, b in pairs])[-1]
    moves = [(b.high - a.high, a.low - b.low) for a, b in pairs]
    up = wilder([u if u > max(d, 0) else 0 for u, d in moves])
    down = wilder([d if d > max(u, 0) else 0 for u, d in moves])
    mean, deviation = statistics.fmean(closes[-20:]), statistics.pstdev(closes[-20:])
    vwap = statistics.fmean(
        [(b.high + b.low + b.close) / 3 for b in bars[-50:]], [b.volume for b in bars[-50:]]
    )
    found = indicators(bars)
    for name in ("macd", "macd_signal", "macd_histogram"):  # test_indicators.py checks their values
        del found[name]
    assert found == pytest.approx(
        {
            "rsi": 100 * gain / (gain + loss),
            "zscore": (last - statistics.fmean(closes[-50:])) / statistics.pstdev(closes[-50:]),
            "percent_b": (last - mean + 2 * deviation) / (4 * deviation),
            "band_width": 400 * deviation / mean,
            "atr_stretch": (last - mean) / atr,
            "vwap_gap": (last / vwap - 1) * 100,
            "relative_volume": bars[-1].volume / statistics.fmean(b.volume for b in bars[-21:-1]),
            "adx": wilder([100 * abs(u - d) / (u + d) for u, d in zip(up, down, strict=True)])[-1],
        }
    )
    assert indicators(bars[:10]) == {}
    assert "rsi" not in indicators([Candle(n, 5, 5, 5, 1) for n in range(60)])


@pytest.mark.parametrize(
    ("alert", "message"),
    [
        ({"above": None}, "give above, below or both"),
        ({"below": 200}, "every value is above 105 or below 200"),
        ({"symbols": ["ETH/EUR"]}, "ETH/EUR, which symbols lacks"),
        ({"type": "percentage_change", "lookback": "1d"}, "Use a longer timeframe"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(alert, message):
    with pytest.raises(ValidationError, match=message):
        MonitorAgent(exchange="kraken", symbols=["BTC/EUR"], alerts=[HIGH | alert])
