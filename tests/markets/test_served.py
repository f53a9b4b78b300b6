"""The real `standwatch serve`, against the stand-ins."""

import time

from websockets.sync.client import connect

from standwatch.flows.cycle import FLOW_NAME
from tests.markets.shared import example_spec
from tests.providers.script import call
from tests.providers.server import KEY
from tests.servers.process import wait_until


def test_a_kill_just_after_an_order_was_sent_leaves_each_order_once_with_its_state_known(serve, alpaca):
    order = {
        "type": "broker.order",
        **alpaca.config,
        "symbol": "${{ labels.symbol }}",
        "side": "buy",
        "qty": 2,
    }
    rebalance = {"type": "broker.rebalance", **alpaca.config, "weights": {"AAPL": 0, "MSFT": 0.05}}
    rules = [{"name": name, "condition": f'name == "{name}"', "action": name} for name in ("dip", "even")]
    served = serve(
        {
            "agent": {"name": "trader"},
            "decide": {"rules": rules},
            "act": {"actions": {"dip": order, "even": rebalance}},
            "safety": {"mode": "auto"},
        }
    )

    def kill_before_it_hears_back(order):
        served.process.kill()
        served.process.wait()

    def killed_and_recovered(signal):
        alpaca.after_order = kill_before_it_hears_back
        run_id = served.run({"signal": signal, "labels": {"symbol": "AAPL"}})
        wait_until(lambda: served.process.poll() is not None, "the order to be sent", timeout=90)
        alpaca.after_order = None
        (action,) = served.start().wait(run_id)["actions"]
        return action

    action = killed_and_recovered("dip")
    assert [sent["client_order_id"] for sent in alpaca.orders] == [action["id"]]
    assert sum(method == "POST" for _, method, _ in alpaca.requests) == 1
    assert (action["state"], action["receipt"]["summary"]) == ("applied", "buy 2 AAPL: filled, 2 at 200.00")

    assert killed_and_recovered("even")["state"] == "applied"  # between its sale and its purchase
    assert [(o["side"], o["qty"]) for o in alpaca.orders[1:]] == [("sell", "2"), ("buy", "100")]
    assert sum(method == "POST" for _, method, _ in alpaca.requests) == 3
    assert alpaca.KEYS["secret_key"] not in served.log


BROKEN = """
from standwatch.background import Agent

class Broken(Agent):
    async def run(self):
        raise ValueError("out of order")
"""


def test_three_agents_run_together_and_a_price_move_becomes_a_signal_a_run_and_a_summary(
    serve, exchange, edgar, model_server, target, tmp_path
):
    minute = int(time.time()) // 60 * 60
    exchange.candles["1m"] = [[(minute - 60 * n) * 1000, 100, 100, 100, 100, 1] for n in range(10, 0, -1)]
    edgar.file("8-K", "2024-01-02")
    model_server.script(lambda asked: "BTC jumped." if "price-move" in asked.prompt else "Apple filed.")
    (tmp_path / "mine.py").write_text(BROKEN)
    move = {"name": "price-move", "type": "percentage_change", "above": 2}
    served = serve(
        {
            "agent": {"name": "watchers"},
            "agents": {
                "prices": {"type": "monitor", **exchange.config, "symbols": ["BTC/EUR"], "alerts": [move]},
                "filings": {"type": "scraper", **edgar.config, "companies": ["AAPL"], "since": "2024-01-01"},
                "digest": {"type": "synthesis", "every": "200ms"},
                "broken": {"type": f"{tmp_path / 'mine.py'}:Broken"},
            },
            "decide": {
                "rules": [{"name": "tell", "condition": "has(labels.agent)", "action": "tell"}],
                "llm": model_server.llm("anthropic", when="false"),
            },
            "act": {
                "actions": {"tell": {"type": "http", "url": target.url, "json": "${{ annotations.summary }}"}}
            },
            "safety": {"mode": "auto"},
        }
    )

    def told():
        return [request.body for request in target.calls]

    def finished():
        return all(run["status"] == "completed" for run in served.runs())

    wait_until(lambda: exchange.sockets and "Apple filed." in told(), "the first summary", timeout=120)
    exchange.trade(105, minute)
    wait_until(lambda: "BTC jumped." in told() and finished(), "the second summary", timeout=120)
    assert sorted(told()) == [
        "Apple Inc. filed form 8-K on 2024-01-02",
        "Apple filed.",
        "BTC jumped.",
        "BTC/EUR: percentage_change 5 is above 2",
    ]
    assert "agent:prices" in {run["by"] for run in served.runs()}
    checks = served.get("/health").json()["checks"]
    assert (checks["agent:prices"], checks["agent:broken"]) == ("ok", "ValueError: out of order")
    assert served.stop() == 0
    wait_until(lambda: not exchange.sockets, "the stream to be closed")
    assert "Unclosed" not in served.log


def test_the_example_runs_on_request_with_an_openai_key_and_streams_its_report(serve, model_server):
    model_server.script(
        call("compute_factors", symbols=["IBM"]),
        call("place_order", symbol="IBM", side="buy", qty=4),
        "IBM trends up. Buy 4.",
    )
    model = {"LLM_PROVIDER": "openai", "LLM_MODEL": "stand-in", "LLM_BASE_URL": f"{model_server.url}/v1"}
    served = serve(example_spec(), env={**model, "OPENAI_API_KEY": KEY, "TRADING": "auto"})
    run = served.wait(served.run(), timeout=180)
    assert run in served.runs()
    assert run["stages"]["observe"]["errors"] == {}
    assert run["report"]["text"] == "IBM trends up. Buy 4."
    assert [action["receipt"]["summary"] for action in run["actions"]] == ["buy 4 IBM: filled, 4 at 202.91"]
    with connect(served.url.replace("http", "ws") + "/ws/agent?after=0", proxy=None) as socket:
        streamed = ""
        while not all(part in streamed for part in ("compute_factors", "IBM trends up", '"applied"')):
            streamed += socket.recv(timeout=60)

    deployment = served.prefect("GET", f"/deployments/name/{FLOW_NAME}/markets").json()
    (schedule,) = [each["schedule"] for each in deployment["schedules"]]
    assert (schedule["cron"], schedule["timezone"]) == ("30 9 * * 1-5", "America/New_York")
