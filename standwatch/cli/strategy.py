"""`standwatch backtest-strategy`."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from standwatch.cli import CommandError, output
from standwatch.cli.chart import Line, chart
from standwatch.cli.rehearse_test import write
from standwatch.model import Json

_TRADES_LISTED = 10
_CURVE_HEADER = b"date,strategy,buy_and_hold"
_OPTION = re.compile(r"(?:^|(?<=; ))(?:params\.(cost_bps|\w+_pct)|(start|end)): ")
_FIGURES = {
    "total_return": ("Total return", "+.1%"),
    "annualized_return": ("Return a year", "+.1%"),
    "volatility": ("Volatility", ".1%"),
    "sharpe_ratio": ("Sharpe ratio", ".2f"),
    "max_drawdown": ("Largest drawdown", ".1%"),
    "trades": ("Trades", "d"),
    "win_rate": ("Sales at a gain", ".0%"),
}


def backtest_strategy(
    strategy: str,
    /,
    *symbols: str,
    prices: str = "prices",
    start: str | None = None,
    end: str | None = None,
    with_: Annotated[str, Parameter(name="--with")] = "{}",
    cost_bps: float | None = None,
    stop_loss_pct: float | None = None,
    trailing_stop_pct: float | None = None,
    take_profit_pct: float | None = None,
    cash: float = 100_000,
    json: bool = False,
    csv: Path | None = None,
) -> None:
    """Trade a strategy on past prices, beside buy-and-hold. It needs no spec, and calls no model.

    Args:
        strategy: momentum, mean_reversion, macd, or a plug-in's.
        symbols: Each trades an equal share of the cash.
        prices: A folder of SYMBOL.csv files, or a feed, as in "{type: ccxt, exchange: kraken}". It may hold ${VAR}.
        start: YYYY-MM-DD. Default: three years before the end.
        end: YYYY-MM-DD. Default: the latest day with prices.
        with_: The strategy's keys, as in "{short_window: 10}".
        cost_bps: Commission and slippage on each purchase and sale, in basis points. Default: 10.
        stop_loss_pct: Sell this many percent below the purchase price.
        trailing_stop_pct: Sell this many percent below the highest close since the purchase.
        take_profit_pct: Sell this many percent above the purchase price.
        cash: What it starts with.
        json: Print the figures, every trade and the equity curve as JSON.
        csv: Also write the equity curve here.
    """
    from standwatch.plugin import PluginError

    if not 0 < cash < 1e15:
        raise CommandError("--cash must be a positive amount")
    if not symbols:
        raise CommandError(f"name the symbols to trade, as in: backtest-strategy {strategy} AAPL IBM")
    if csv and csv.is_file() and not _CURVE_HEADER.startswith(csv.read_bytes()[: len(_CURVE_HEADER)]):
        raise CommandError(
            f"--csv would overwrite {csv}, which is not an equity curve. To read prices, give their folder in --prices"
        )
    options = {
        "cost_bps": cost_bps,
        "stop_loss_pct": stop_loss_pct,
        "trailing_stop_pct": trailing_stop_pct,
        "take_profit_pct": take_profit_pct,
    }
    params = _mapping(with_, "--with") | {key: value for key, value in options.items() if value is not None}
    asked: dict[str, Json] = {"strategy_type": strategy, "start": start, "end": end, "params": params}
    asked["symbols"] = " ".join(symbols).replace(",", " ").split()
    feed = _mapping(prices, "--prices") if prices.lstrip().startswith("{") else prices
    try:
        found = asyncio.run(_run(feed, asked))
    except PluginError as error:
        named = _OPTION.sub(lambda key: f"--{(key[1] or key[2]).replace('_', '-')}: ", str(error))
        raise CommandError(named) from None
    except ImportError as error:
        raise CommandError(f"a backtest cannot run: {error}") from None
    for day in found["curve"]:
        day |= {key: round(day[key] * cash, 2) for key in ("strategy", "buy_and_hold")}
    if csv:
        rows = [found["curve"][0].keys(), *(day.values() for day in found["curve"])]
        write(csv, "".join(",".join(map(str, row)) + "\n" for row in rows).encode())
    if json:
        output.show_json(found)
    else:
        _show(found, ", ".join(asked["symbols"]).upper())


def _mapping(text: str, option: str) -> dict[str, Json]:
    import os

    from standwatch.spec import variables, yaml_file

    given = yaml_file.parse(text, option)
    expanded = variables.expand(given.data, os.environ, given, Path.cwd())
    given.raise_any()
    if not isinstance(expanded, dict):
        raise CommandError(f"{option} takes keys in braces, as in '{{key: value}}'")
    return expanded


async def _run(prices: Json, asked: Mapping[str, Json]) -> dict[str, Json]:
    from standwatch.markets.arguments import Backtest, parse
    from standwatch.markets.tools import MarketTools, MarketToolsConfig

    tools = MarketTools(parse(MarketToolsConfig, {"prices": prices}))
    try:
        return await tools.whole_backtest(parse(Backtest, asked))
    finally:
        await tools.context.clients.close()


def _show(found: Mapping[str, Json], symbols: str) -> None:
    out, period, curve, trades = output.console(), found["period"], found["curve"], found["trades"]
    out.print(output.text(f"{found['strategy']} on {symbols}", "bold"))
    span = f"{period['start']} to {period['end']}, {period['days']} trading days"
    out.print(output.text(f"{span}, costs of {found['cost_bps']:g} bps a trade", "dim"))
    for warning in found.get("warnings", ()):
        out.print(output.text(f"Warning: {warning}", "yellow"))
    lines = [
        Line("buy and hold", [day["buy_and_hold"] for day in curve], "·", "yellow"),
        Line(found["strategy"], [day["strategy"] for day in curve], "•", "cyan"),
    ]
    out.print("", chart(lines, [day["date"] for day in curve], min(out.width, 100)), "", sep="\n")
    figures = output.table("", "STRATEGY", "BUY AND HOLD")
    figures.add_row("Final equity", *(f"{line.values[-1]:,.0f}" for line in lines[::-1]))
    for key, (title, form) in _FIGURES.items():
        both = (found["metrics"][key], found["buy_and_hold"][key])
        figures.add_row(title, *("–" if value is None else format(value, form) for value in both))
    listing = output.table("DATE", "SYMBOL", "SIDE", "ADJ. PRICE", "REASON")
    for each in trades[-_TRADES_LISTED:]:
        price = format(each["adj_price"], ",.2f" if each["adj_price"] >= 1 else "g")
        listing.add_row(each["date"], each["symbol"], each["side"], price, each["reason"].replace("_", " "))
    for column in (*figures.columns[1:], listing.columns[3]):
        column.justify = "right"
    out.print(figures)
    out.print()
    out.print(listing if trades else "The strategy never traded.")
    if len(trades) > _TRADES_LISTED:
        out.print(output.text(f"The last {_TRADES_LISTED} of {len(trades)} trades. --json has all.", "dim"))


COMMANDS = (backtest_strategy,)
