import itertools
from datetime import date

import pytest

from standwatch.markets.technicals import IndicatorsConfig, IndicatorsSource
from tests.markets.shared import call, write_prices
from tests.markets.test_tools import adjusted


def smoothed(values, weight):
    return list(itertools.accumulate(values, lambda mean, value: mean + weight * (value - mean)))


def by_hand(closes):
    moves = [after - before for before, after in itertools.pairwise(closes)]
    gain, loss = (smoothed([max(sign * move, 0) for move in moves], 1 / 14)[-1] for sign in (1, -1))
    macd = [a - b for a, b in zip(smoothed(closes, 2 / 13), smoothed(closes, 2 / 27), strict=True)]
    signal = smoothed(macd, 2 / 10)[-1]
    return {
        "rsi": 100 * gain / (gain + loss),
        "macd": macd[-1],
        "macd_signal": signal,
        "macd_histogram": macd[-1] - signal,
    }


async def test_rsi_and_macd_match_their_definitions_and_what_cannot_be_measured_is_a_warning(tmp_path):
    closes = adjusted("IBM")
    write_prices(tmp_path, "IBM", closes)
    write_prices(tmp_path, "NEW", [10])
    config = IndicatorsConfig(
        prices=tmp_path, symbols=["IBM", "NEW", "GONE"], indicators=["rsi", "macd", "adx"]
    )
    source = IndicatorsSource(config)
    seen = await source.observe()
    assert [(each.name, each.labels["symbol"]) for each in seen] == [("rsi", "IBM"), ("macd", "IBM")]
    for each in seen:
        expected = [by_hand(days)[each.name] for days in (closes, closes[:-1])]
        assert [each.value, each.data["previous"]] == pytest.approx(expected, abs=1e-5)
    assert sorted(warning[:27] for warning in source.warnings) == [
        "IBM has too little data for",
        "NEW has too little data for",
        "no prices for GONE. The fol",
    ]
    found = await call("compute_factors", tmp_path, symbols=["IBM"])
    assert found["factors"]["IBM"]["indicators"] == pytest.approx(by_hand(closes), abs=1e-5)


async def test_a_cheap_coin_keeps_its_digits_and_old_or_weekly_prices_give_nothing(tmp_path):
    closes = adjusted("IBM")[-200:]
    write_prices(tmp_path, "IBM", closes)
    write_prices(tmp_path, "COIN", [f"{close / 1e8:.14f}" for close in closes])
    write_prices(tmp_path, "OLD", closes, last=date(2024, 3, 1))
    header, *rows = (tmp_path / "IBM.csv").read_text().splitlines()
    (tmp_path / "WEEKLY.csv").write_text("\n".join([header, *rows[::7]]))
    source = IndicatorsSource(IndicatorsConfig(prices=tmp_path, indicators=["macd"]))
    coin, stock = await source.observe()
    assert coin.value * 1e8 == pytest.approx(stock.value, abs=1e-3) != 0
    assert source.warnings == [
        "indicators need daily prices, and those of WEEKLY are 7 days apart",
        "OLD has no prices after 2024-03-01, and is left out",
    ]
