"""The examples of market data, and those of market plug-ins, tools and agents, installed as a package of their own."""

import asyncio
import json
import shlex
import time
from datetime import date, timedelta

import pytest
from aiohttp import web

from standwatch import plugin
from standwatch.cli import build
from standwatch.intake import streams
from standwatch.llm.tools.toolset import open_tools
from standwatch.spec.faults import SpecError
from standwatch.spec.loader import loads
from tests.docs.pages import CLAIMED, ROOT, find, runs
from tests.harness.rig import Rig
from tests.markets.shared import REAL_PRICES, running, until
from tests.markets.standins import StandIn
from tests.markets.test_news import Publisher
from tests.plugins.installing import install

DATA, PLUGINS = "docs/market-data.md", "docs/market-plugins.md"
MODULES = {
    "till.py": find(PLUGINS, "class Till("),
    "desk.py": find(PLUGINS, "class Vendor("),
    "backlog.py": find("docs/plugins.md", "class BacklogTools"),
}
ENTRY_POINTS = [
    find(PLUGINS, "standwatch.brokers"),
    find(PLUGINS, "standwatch.feeds"),
    find("docs/plugins.md", "backlog:BacklogTools"),
]
CLAIMED.update([*MODULES.values(), *ENTRY_POINTS])


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path)
    yield rig
    await rig.close()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    package, site = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site")
    for name, block in MODULES.items():
        (package / name).write_text(block.text)
    (package / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "standwatch-desk"\nversion = "1.0"\n[tool.hatch.build]\ninclude = ["*.py"]\n'
        + "".join(block.text for block in ENTRY_POINTS)
    )
    install(site, package)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        plugin.installed.cache_clear()
        yield
    plugin.installed.cache_clear()


class Vendor(StandIn):
    """Ten flat days, twenty that rise by 1, and ten that fall by 2."""

    def routes(self):
        closes = [100] * 10 + list(range(101, 121)) + list(range(118, 98, -2))
        days = {str(date(2024, 5, 20) + timedelta(days=at)): close for at, close in enumerate(closes)}

        async def prices(request):
            return web.json_response(days)

        return [web.get("/", prices)]


@pytest.fixture(scope="module")
def vendor():
    with Vendor() as server:
        yield server


@runs(command=(DATA, "backtest-strategy"), figures=(DATA, "Final equity"))
def test_the_backtest_prints_what_the_page_shows(command, figures, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    build()(shlex.split(command)[1:], exit_on_error=False)
    printed = capsys.readouterr().out
    assert figures in printed
    assert printed.count("•") > 50 and printed.count("·") > 50


@runs(spec=(DATA, "name: scanner"))
async def test_the_scan_names_the_oversold_stock(spec, rig):
    await rig.serve(spec.replace("prices: prices", f"prices: {REAL_PRICES}"))
    (action,) = (await rig.run())["actions"]
    assert action["state"] == "applied" and "AAPL: rsi is 3" in json.dumps(action)


@runs(spec=(DATA, "name: newsdesk"))
async def test_each_bad_item_about_a_listed_company_is_told(spec, rig):
    with Publisher() as publisher:
        titles = ["Apple misses estimates", "Apple shares plunge", "IBM soars", "Acme files for Chapter 11"]
        publisher.rss(*((at, title, 1) for at, title in enumerate(titles)))
        await rig.serve(spec.replace("https://news.example.com/markets.rss", publisher.url))
        context = rig.engine.context(rig.spec, "wire")
        reading = asyncio.create_task(streams.consume(rig.engine.intake, rig.spec, context))
        async with asyncio.timeout(60):
            while not await context.state.get("news:seen:wire"):
                await asyncio.sleep(0.01)
        reading.cancel()
    await rig.settle()
    actions = await rig.actions()
    assert [action["state"] for action in actions] == ["applied", "applied"]
    assert [title for title in titles if title in json.dumps(actions)] == titles[:2]


@runs(command=(PLUGINS, "backtest-strategy"))
def test_a_packages_strategy_trades_on_its_feed(command, installed, vendor, capsys, monkeypatch):
    monkeypatch.setenv("VENDOR_URL", vendor.url)
    build()([*shlex.split(command)[1:], "--json"], exit_on_error=False)
    trades = json.loads(capsys.readouterr().out)["trades"]
    assert [(each["side"], each["adj_price"]) for each in trades] == [("buy", 102), ("sell", 114)]


async def test_a_spec_checks_a_feeds_keys_and_masks_its_secret(installed, vendor, rig):
    prices = {"type": "vendor", "url": vendor.url, "bearer_token": "the-vendors-token"}
    source = {"type": "prices", "prices": prices, "symbols": ["ACME"], "strategies": ["breakout"]}
    spec = {"agent": {"name": "desk"}, "observe": {"sources": {"market": source}}}
    await rig.serve(spec)
    assert "the-vendors-token" not in json.dumps([rig.spec.stored, rig.spec.shown])
    market = rig.spec.sources["market"]
    seen = await market.plugin(market.config, rig.engine.context(rig.spec, "market")).observe()
    assert [(each.name, each.value) for each in seen] == [("price", 100), ("breakout", 0)]
    prices["url"] = "nowhere"
    with pytest.raises(SpecError, match=r"url.*must be a URL"):
        loads(json.dumps(spec))


class Till(StandIn):
    def routes(self):
        self.books = {"cash": "10000", "positions": {}, "orders": []}

        async def books(request):
            return web.json_response(self.books)

        async def buy(request):
            order = await request.json() | {"price": "27.95", "at": time.time()}
            cost = float(order["qty"]) * 27.95
            self.books["orders"].append(order)
            self.books["positions"][order["symbol"]] = {"qty": order["qty"], "cost": str(cost)}
            self.books["cash"] = str(float(self.books["cash"]) - cost)
            return web.json_response(order)

        return [web.get("/", books), web.post("/", buy)]


async def test_a_packages_broker_gets_an_approved_order_once_and_within_the_limits(installed, rig):
    with Till() as till:
        broker = {"type": "till", "url": till.url, "bearer_token": "the-brokers-token"}
        order = {
            "type": "broker.order",
            "broker": broker,
            "prices": str(REAL_PRICES),
            "max_price_age": "5000w",
        }
        order |= {"symbol": "MSFT", "side": "buy", "qty": 30}
        rules = [{"name": "buy", "cooldown": "0s", "action": "buy"}]
        await rig.serve(
            {"agent": {"name": "desk"}, "decide": {"rules": rules}, "act": {"actions": {"buy": order}}}
        )
        waiting = await rig.run({"signal": "first"})
        assert till.books["orders"] == []
        (first,) = (await rig.decide(waiting))["actions"]
        (second,) = (await rig.run({"signal": "second"}))["actions"]
    assert first["state"] == "applied" and " on till" in first["summary"]
    assert second["state"] == "blocked" and "max_position_pct" in second["reason"]
    assert [(each["key"], each["qty"]) for each in till.books["orders"]] == [(first["id"], "30")]
    assert "the-brokers-token" not in json.dumps([rig.spec.stored, rig.spec.shown])


async def test_a_packages_tool_and_agent_work(installed, rig, tmp_path, model_server):
    (tmp_path / "inbox").mkdir()
    for name in ("a.csv", "b.csv", "c.txt"):
        (tmp_path / "inbox" / name).touch()
    block = {"type": "backlog", "folder": "inbox"}
    llm = model_server.llm(tools=[block])
    await rig.serve({"agent": {"name": "clerk"}, "agents": {"inbox": block}, "decide": {"llm": llm}})
    async with open_tools(rig.spec.document.decide.llm, rig.engine.context(rig.spec, "llm"), {}) as toolset:
        assert await toolset.tools["count_files"].call({"suffix": ".csv"}) == {"files": 2}
    async with running(
        tmp_path / "agents.db", plugin.load("agent", "backlog")(folder=tmp_path / "inbox")
    ) as signals:
        assert [signal["value"] for signal in await until(lambda: signals)] == [3]
