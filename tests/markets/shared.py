"""Steps that several of the markets tests take."""

import asyncio
import contextlib
import csv
import dataclasses
import functools
import gzip
from datetime import date, timedelta
from importlib import resources
from pathlib import Path

from standwatch.markets.order import Order
from standwatch.markets.portfolio import PortfolioSource
from standwatch.markets.tools import MarketTools, MarketToolsConfig
from standwatch.watchers.sandbox import Sandbox

EXAMPLE = Path(__file__).parents[2] / "examples" / "markets"
REAL_PRICES = EXAMPLE / "prices"


def example_spec():
    """The example's text, but with no embedding model to download."""
    text = (EXAMPLE / "agentspec.yaml").read_text().replace("${PRICES:-prices}", str(REAL_PRICES))
    return text.replace("    may_propose:", "    memory: {embeddings: {provider: none}}\n    may_propose:")


def write_prices(folder, symbol, closes, last=date(2024, 6, 28)):
    days = [last - timedelta(days=back) for back in range(len(closes))][::-1]
    rows = "".join(f"{day},{close}\n" for day, close in zip(days, closes, strict=True))
    (folder / f"{symbol}.csv").write_text("Date,Close\n" + rows)


def write_days(folder, symbol, *days):
    """Each day is its number in June 2024, then open, high, low, close and perhaps the adjusted close."""
    rows = [",".join(map(str, (f"2024-06-{day:02}", *prices, prices[-1])[:6])) for day, *prices in days]
    (folder / f"{symbol}.csv").write_text("\n".join(["Date,Open,High,Low,Close,Adj Close", *rows]))


@functools.cache
def real_days(symbol):
    """Public-domain prices from 2000 to 2013, by date: open, high, low, close and the adjusted close, as text."""
    with gzip.open(resources.files("bokeh_sampledata") / "_data" / "stocks.csv.gz", "rt") as file:
        return {
            day: (*prices, adjusted) for name, day, *prices, _, adjusted in csv.reader(file) if name == symbol
        }


def write_real_days(folder, symbol, first, last):
    rows = [",".join((day, *prices)) for day, prices in real_days(symbol).items() if first <= day <= last]
    (folder / f"{symbol}.csv").write_text("\n".join(["Date,Open,High,Low,Close,Adj Close", *rows]))


async def call(name, prices=REAL_PRICES, context=None, **arguments):
    tools = await MarketTools(MarketToolsConfig(prices=prices), context).tools()
    return await next(tool for tool in tools if tool.name == name).call(arguments)


def action(kind, context, config, earlier=(), last_plan=None, **params):
    async def earlier_plans():
        return earlier

    keys = {key: value for key, value in config.items() if key in kind.config_model.model_fields}
    lent = dataclasses.replace(context, params=params, earlier_plans=earlier_plans, last_plan=last_plan)
    return kind(kind.config_model(**keys), lent)


order = functools.partial(action, Order)


async def apply(made, key="key"):
    return await made.apply((await made.plan()).change, key)


async def place(context, config, key, **params):
    return await apply(order(context, config, **params), key)


async def portfolio(context, config):
    keys = {key: value for key, value in config.items() if key in PortfolioSource.config_model.model_fields}
    seen = await PortfolioSource(PortfolioSource.config_model(**keys), context).observe()
    return {
        "cash": seen[0].data["cash"],
        "equity": seen[0].value,
        "held": {o.labels["symbol"]: o.data["qty"] for o in seen if o.name == "position"},
        "orders": [o.data["status"] for o in seen if o.name == "order"],
    }


async def until(condition, timeout=60):
    async with asyncio.timeout(timeout):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


@contextlib.asynccontextmanager
async def running(path, *agents, **options):
    """Yields the list that the signals' bodies go to."""
    signals = []
    sandbox = Sandbox(path, on_signal=lambda finding: signals.append(finding.body), backoff=0.01, **options)
    for agent in agents:
        sandbox.add(agent)
    task = asyncio.create_task(sandbox.run())
    try:
        yield signals
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
