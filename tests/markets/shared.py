"""Steps that several of the markets tests take."""

import asyncio
import contextlib
import dataclasses
from datetime import date, timedelta
from pathlib import Path

from standwatch.markets.order import Order, OrderConfig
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


async def call(name, prices=REAL_PRICES, context=None, **arguments):
    tools = await MarketTools(MarketToolsConfig(prices=prices), context).tools()
    return await next(tool for tool in tools if tool.name == name).call(arguments)


def order(context, config, earlier=(), **params):
    async def earlier_plans():
        return earlier

    return Order(
        OrderConfig(**config), dataclasses.replace(context, params=params, earlier_plans=earlier_plans)
    )


async def place(context, config, key, **params):
    action = order(context, config, **params)
    return await action.apply((await action.plan()).change, key)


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
