"""examples/markets on its own real prices, with the real engine and a scripted model."""

import json
import re
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa

from standwatch.runtime.wiring import advisor_for
from standwatch.spec.loader import load, loads
from standwatch.store.database import Store
from tests.harness.rig import Rig, states
from tests.harness.served import cli, environment
from tests.markets.shared import EXAMPLE, example_spec
from tests.providers.script import Reply, call
from tests.providers.server import KEY

SPEC = EXAMPLE / "agentspec.yaml"
FOUR = ["AAPL", "GOOG", "IBM", "MSFT"]


def together(*replies):
    return Reply(calls=[each for reply in replies for each in reply.calls])


def buy(symbol, qty):
    return call("place_order", symbol=symbol, side="buy", qty=qty)


@pytest.fixture
async def example(database_url, tmp_path, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    rig = Rig(database_url, tmp_path, make_advisor=advisor_for)
    rig.now = time.time()  # sources go by the real clock

    async def serve(**env):
        return await rig.serve(example_spec(), LLM_BASE_URL=model_server.url, **env)

    yield serve
    await rig.close()


async def books(rig):
    return await rig.engine.context(rig.spec, "").state.get("paper-account:default")


def sql(store, query):
    return store.read_now(lambda tx: tx.connection.execute(sa.text(query)).all())


async def test_it_reports_and_suggests_and_buys_nothing_until_approved(example, model_server):
    analysis = together(
        call("get_market_data", symbol="MSFT"),
        call("get_portfolio"),
        call("compute_factors", symbols=FOUR),
        call("run_backtest", strategy_type="momentum", symbols=FOUR),
        call("optimize_portfolio", symbols=FOUR, method="risk_parity"),
        call("check_risk", symbols=FOUR, weights=[0.1] * 4),
        call("analyze_sentiment", text="Microsoft beats estimates"),
    )
    model_server.script(analysis, buy("MSFT", 10), "Market: steady. Suggestions: buy 10 MSFT.")
    rig = await example()
    assert (await rig.submit({"signal": "breakout", "labels": {"symbol": "MSFT"}})).run_ids == []
    run = await rig.run()

    assert run["report"]["text"] == "Market: steady. Suggestions: buy 10 MSFT."
    assert [each["status"] for each in run["report"]["tool_calls"]] == ["ok"] * 7 + ["proposed"]
    for gathered in ('"cash": 100000', "27.95", '"momentum"', '"breakout"'):
        assert gathered in model_server.requests[0].prompt
    assert (states(run), await books(rig)) == (["awaiting_approval"], None)
    assert "buy 10 MSFT (market, day) on paper: position 0 → 10, about 279.50" in run["actions"][0]["summary"]

    await rig.restart()
    assert states(await rig.decide(run)) == ["applied"]
    assert (await books(rig))["cash"] == "99720.50"


async def test_auto_trade_fills_once_holds_a_large_order_and_refuses_an_oversized_one(example, model_server):
    model_server.script(together(buy("MSFT", 10), buy("IBM", 10), buy("GOOG", 100)), "Three ideas.")
    rig = await example(TRADING="auto")
    run = await rig.run()
    by_symbol = {action["target"]: action for action in run["actions"]}
    assert [by_symbol[symbol]["state"] for symbol in ("MSFT", "IBM", "GOOG")] == [
        "applied",
        "awaiting_approval",
        "blocked",
    ]
    assert "80.6% of equity, and the limit is 10%" in by_symbol["GOOG"]["reason"]

    model_server.script(buy("MSFT", 10), "The same again.")
    assert states(await rig.run()) == ["blocked"]  # by the cooldown
    stored = await books(rig)
    assert (stored["positions"]["MSFT"]["qty"], len(stored["orders"])) == ("10", 1)

    newest, oldest = sql(rig.store, "SELECT report, actions, ts, created_at FROM agent_logs")
    assert (newest.report, oldest.report) == ("The same again.", "Three ideas.")
    actions = json.loads(oldest.actions) if isinstance(oldest.actions, str) else oldest.actions
    assert [action["receipt"] for action in actions] == ["buy 10 MSFT: filled, 10 at 27.95", None, None]
    assert oldest.ts == pytest.approx(rig.now, abs=1) and oldest.created_at


def test_an_agent_logs_table_of_someone_elses_is_left_alone(database_url):
    theirs = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with theirs.begin() as connection:
        connection.execute(sa.text("CREATE TABLE Agent_Logs AS SELECT 'theirs' AS note"))
    theirs.dispose()
    store = Store(database_url)
    try:
        assert sql(store, "SELECT * FROM agent_logs") == [("theirs",)]
        assert sql(store, "SELECT * FROM standwatch_agent_logs") == []
    finally:
        store.close()


def documented_specs(page):
    return re.findall(r"```yaml\n(.*?)```", (EXAMPLE.parents[1] / "docs" / page).read_text(), re.DOTALL)


async def test_the_documented_stop_loss_rule_sells_through_alpaca(tmp_path, alpaca):
    (text,) = documented_specs("trading.md")
    feed = json.dumps(alpaca.config["prices"])
    text = text.replace("alpaca: {", f"prices: {feed}\n        alpaca: {{url: '{alpaca.url}', ")
    alpaca.positions, alpaca.costs = {"AAPL": 3, "MSFT": 4, "BTC/USD": 2}, {"AAPL": 700, "BTC/USD": 99_000}
    alpaca.take({"symbol": "AAPL", "side": "sell", "qty": "3", "type": "stop", "stop_price": "90"})
    rig = Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path)
    try:
        await rig.serve(
            text, APCA_API_KEY_ID=alpaca.KEYS["key_id"], APCA_API_SECRET_KEY=alpaca.KEYS["secret_key"]
        )
        run = await rig.decide(await rig.run())
    finally:
        await rig.close()
    assert states(run) == ["applied"] * 2
    sold = {(o["side"], o["qty"], o["symbol"]) for o in alpaca.orders if o["status"] == "filled"}
    assert alpaca.orders[0]["status"] == "canceled"
    assert sold == {("sell", "3", "AAPL"), ("sell", "2", "BTC/USD")}
    assert alpaca.KEYS["secret_key"] not in json.dumps([rig.spec.stored, rig.spec.shown, run])


def test_the_other_specs_load():
    (text,) = documented_specs("background-agents.md")
    assert list(loads(text).document.agents) == ["btc"]
    watchers = load(EXAMPLE / "watchers.yaml", {"SEC_API_USER_AGENT": "Example Fund ops@example.com"})
    assert [block.type for block in watchers.document.agents.values()] == ["monitor", "scraper", "synthesis"]


def python(*arguments, cwd):
    argv = [sys.executable, *map(str, arguments)]
    return subprocess.run(argv, cwd=cwd, env=environment(), capture_output=True, text=True, timeout=240)


def test_the_script_remembers_between_runs(tmp_path):
    printed = [python(EXAMPLE / "experiment.py", cwd=tmp_path).stdout for _ in range(2)]
    assert "'value': 1" in printed[0] and "'value': 2" in printed[1]
    guide = (EXAMPLE.parents[1] / "docs" / "background-agents.md").read_text()
    assert (EXAMPLE / "experiment.py").read_text() in guide


WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys("bt ccxt exchange_calendars feedparser pandas skfolio talib".split()))
import standwatch.watchers.synthesis, standwatch.watchers.serving
from standwatch.cli import main
main()
"""


def test_without_the_extra_a_spec_that_needs_it_prints_the_install_command(tmp_path):
    (tmp_path / "core.yaml").write_text("agent: {name: core}\nobserve: {sources: {here: {type: host}}}")
    assert python("-c", WITHOUT_THE_EXTRA, "validate", "core.yaml", cwd=tmp_path).returncode == 0
    refused = python("-c", WITHOUT_THE_EXTRA, "validate", SPEC, cwd=tmp_path)
    assert refused.returncode == 2
    assert 'pip install ".[markets]"' in refused.stderr + refused.stdout
    assert "Traceback" not in refused.stderr


def test_the_examples_spec_tests_pass():
    done = cli("test", EXAMPLE / "agentspec.test.yaml")
    assert done.returncode == 0, done.stdout + done.stderr
