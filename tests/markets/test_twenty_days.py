"""The example and a stop-loss agent beside it, on twenty real trading days of 2005. Apple split on 28 February."""

import time
from decimal import Decimal

from standwatch.runtime.wiring import advisor_for
from tests.console.api import serve_api
from tests.harness.rig import Rig, states
from tests.markets.shared import REAL_PRICES, example_spec, real_days, write_real_days
from tests.providers.script import Reply, call
from tests.providers.server import KEY

FIRST, REBALANCE, SPLIT = "2005-02-14", "2005-03-02", "2005-02-28"
DAYS = [day for day in real_days("AAPL") if day >= FIRST][:20]
BOUGHT = {"AAPL": 100, "GOOG": 40, "IBM": 50, "MSFT": 300}
GOOGLES_STOP, MOST_LOSS = 185, 3
WEIGHTS = {"AAPL": "0.04", "IBM": "0.09"}

GUARD = """
agent: {name: guard}
observe:
  sources:
    portfolio: {type: portfolio, <<: &account {prices: "${PRICES}", shared: true}}
decide:
  rules:
    - {name: stop-loss, source: portfolio, condition: 'name == "position" && data.gain_pct < -${LOSS}', action: out}
act:
  actions:
    out: {type: broker.order, <<: *account, symbol: "${{ labels.symbol }}", side: sell, qty: "${{ data.qty }}"}
safety: {mode: auto}
"""


def by_hand():
    """Each day's cash, positions and equity, and what happened. It uses nothing of Standwatch's."""
    cash, held, paid, events = Decimal(100_000), {}, {}, []
    for day in DAYS:
        opened, _, low, close = ({s: Decimal(real_days(s)[day][n]) for s in BOUGHT} for n in range(4))
        trades = []
        if day == SPLIT:
            held["AAPL"] *= 2
        if "GOOG" in held and low["GOOG"] <= GOOGLES_STOP:
            cash += held.pop("GOOG") * min(opened["GOOG"], GOOGLES_STOP)
            events.append("GOOG's stop")
        for symbol in list(held):
            if held[symbol] * close[symbol] < paid[symbol] * (100 - MOST_LOSS) / 100:
                cash += held.pop(symbol) * close[symbol]
                events.append(f"{symbol} lost too much")
        equity = cash + sum(qty * close[symbol] for symbol, qty in held.items())
        if day == FIRST:
            trades = list(BOUGHT.items())
        if day == REBALANCE:
            trades = [
                (s, int(Decimal(weight) * equity / close[s] - held[s])) for s, weight in WEIGHTS.items()
            ]
        for symbol, qty in trades:
            each = close[symbol] if qty > 0 else paid[symbol] / held[symbol]
            held[symbol], paid[symbol] = held.get(symbol, 0) + qty, paid.get(symbol, 0) + qty * each
            cash -= qty * close[symbol]
        yield day, float(cash), {symbol: str(qty) for symbol, qty in held.items()}, float(equity), events


def suggestions(day):
    if day == REBALANCE:
        return [
            call(
                "rebalance_portfolio", weights={s: float(w) for s, w in WEIGHTS.items()}, reason="Less Apple."
            )
        ]
    orders = (
        call(
            "place_order",
            symbol=symbol,
            side="buy",
            qty=qty,
            **{"stop_loss": GOOGLES_STOP} if symbol == "GOOG" else {},
        )
        for symbol, qty in BOUGHT.items()
    )
    return [Reply(calls=[each for order in orders for each in order.calls])] if day == FIRST else []


async def test_cash_and_positions_agree_with_an_independent_sum(tmp_path, model_server, target, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    (prices := tmp_path / "prices").mkdir()
    spec = example_spec().replace(str(REAL_PRICES), str(prices)).replace("broker: paper", "shared: true")
    spec = spec.replace("      strategies: [momentum, mean_reversion]\n", "")
    rig = Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path, make_advisor=advisor_for)
    real_time, days_passed = time.time, 0
    monkeypatch.setattr(time, "time", lambda: real_time() + 86400 * days_passed)
    rig.now, expected = time.time(), list(by_hand())
    try:
        guard = (await rig.serve(GUARD, PRICES=str(prices), LOSS=str(MOST_LOSS))).spec
        address = target.url.replace("http", "json") + "/phone"
        reporter = (await rig.serve(spec, LLM_BASE_URL=model_server.url, REPORT_URL=address)).spec
        async with serve_api(rig) as api:
            for day, cash, held, equity, _ in expected:
                for symbol in BOUGHT:
                    write_real_days(prices, symbol, "2005-02-01", day)
                rig.spec = guard
                assert set(states(await rig.run())) <= {"applied"}
                rig.spec = reporter
                model_server.script(*suggestions(day), f"The report of {day}.")
                if (run := await rig.run())["actions"]:
                    assert set(states(await rig.decide(run))) == {"applied"}

                shown = (await api.http.get("/agent/portfolio?agent=markets")).json()
                (account,) = shown["accounts"]
                found = {each["symbol"]: each["qty"] for each in account["positions"]}
                assert (day, account["cash"], found, account["equity"]) == (day, cash, held, equity)
                assert shown["report"]["text"] == f"The report of {day}."
                days_passed += 1
                await rig.wait(86400)
    finally:
        await rig.close()

    assert expected[-1][-1] == ["MSFT lost too much", "GOOG's stop", "AAPL lost too much"]
    assert account["notes"] == ["2005-02-28: AAPL split 2 for 1, so 100 became 200"]
    assert account["curve"] == [{"day": day, "equity": equity} for day, _, _, equity, _ in expected]
    reports = [
        each.body["message"] for each in target.to("/phone") if each.body["title"] == "markets: report"
    ]
    assert [text.splitlines()[0] for text in reports] == [f"The report of {day}." for day in DAYS]
