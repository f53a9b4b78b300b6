"""An agent's trading accounts, through the API."""

import base64
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from rich.table import Table
from rich.text import Text

from standwatch.cli import CommandError, client, output
from standwatch.model import Json

portfolio = App(
    name="portfolio", help="Show positions, cash, orders and the latest report, or import positions."
)
_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 40
_FILE_BYTES = 2 * 1024 * 1024


@portfolio.default
def show(*, agent: str | None = None, json: bool = False) -> int:
    found = client.call("GET", "/agent/portfolio", agent=agent)
    if json:
        output.show_json(found)
    else:
        for index, account in enumerate(found["accounts"]):
            output.console().print(
                output.text("\n" * bool(index) + f"{found['agent']}  {account['name']}", "bold")
            )
            _show_account(account)
        if report := found["report"]:
            when = datetime.fromtimestamp(report["at"], UTC).astimezone()
            title = (f"\nReport of {when:%Y-%m-%d %H:%M}\n", "bold")
            output.console().print(Text.assemble(title, output.text(report["text"])))
    return int(any(account["error"] for account in found["accounts"]))


@portfolio.command(name="import")
def import_(
    *files: Path,
    cash: str | None = None,
    symbol: tuple[str, ...] = (),
    decimal: Literal[".", ","] | None = None,
    replace: bool = False,
    dry_run: bool = False,
    account: str | None = None,
    agent: Annotated[str | None, Parameter(help="Needed if several have an account.")] = None,
) -> None:
    """Make a paper account hold what a broker's CSV export lists.

    Args:
        files: Exports of positions. Several are added up.
        cash: The account's cash, in place of what the files say.
        symbol: THEIRS=OURS, where the prices have another name for it, as for an ISIN.
        decimal: The decimal mark, for a file whose numbers do not tell.
        replace: Let it change or remove positions that the account has.
        dry_run: Only show what would change.
        account: Needed if the agent has several.
    """
    if not files or not all("=" in each for each in symbol):
        raise CommandError("give a CSV file of positions, and each --symbol as THEIRS=OURS")
    body = {
        "files": [{"name": path.name, "content": _encoded(path)} for path in files],
        "symbols": dict(each.split("=", 1) for each in symbol),
        "cash": cash,
        "decimal": decimal,
        "replace": replace,
        "dry_run": dry_run,
        "account": account,
    }
    done = client.call("PUT", "/agent/portfolio/positions", body, agent=agent)
    for change in done["changes"]:
        output.console().print(output.text(change))
    verb = "already holds" if not done["changes"] else "would hold" if dry_run else "now holds"
    count = f"{done['positions']} position{'s' * (done['positions'] != 1)}"
    output.console().print(output.text(f"The account {done['account']} {verb} {count}."))
    for note in done["notes"]:
        output.console(stderr=True).print(output.text(f"Note: {note}", "yellow"))


def _encoded(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(_FILE_BYTES + 1)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}") from None
    if len(raw) > _FILE_BYTES:
        raise CommandError(f"{path} is larger than 2 MiB, which no list of positions is")
    return base64.b64encode(raw).decode()


def _show_account(account: Json) -> None:
    out = output.console()
    if account["error"]:
        return out.print(output.text(f"It cannot be read: {account['error']}", "red"))
    out.print(
        output.text(
            f"Equity {_money(account['equity'])} {account['currency']}, cash {_money(account['cash'])}"
        )
    )
    if len(curve := account["curve"]) > 1:
        change = (curve[-1]["equity"] / curve[0]["equity"] - 1) * 100 if curve[0]["equity"] else None
        line = _sparkline([each["equity"] for each in curve])
        out.print(
            Text.assemble(
                (line, "cyan"), "  ", _gain(change), f" from {curve[0]['day']} to {curve[-1]['day']}"
            )
        )
    out.print()
    out.print(_positions(account["positions"]) if account["positions"] else "No positions.")
    out.print()
    out.print(_orders(account["orders"]) if account["orders"] else "No open orders.")
    for note in account["notes"]:
        out.print(output.text(note, "dim"))
    return None


def _positions(positions: Json) -> Table:
    listing = output.table("SYMBOL", "QUANTITY", "PRICE", "VALUE", "COST", "GAIN", "WEIGHT")
    for column in listing.columns:
        column.justify, column.overflow = "left" if column.header == "SYMBOL" else "right", "fold"
    for each in positions:
        amounts = (_money(each[key]) for key in ("price", "market_value", "cost"))
        weight = "?" if each["weight_pct"] is None else f"{each['weight_pct']:.1f}%"
        listing.add_row(output.text(each["symbol"]), each["qty"], *amounts, _gain(each["gain_pct"]), weight)
    return listing


def _orders(orders: Json) -> Table:
    listing = output.table("ORDER", "TERMS", "STATUS", "ID")
    listing.columns[-1].overflow = "fold"
    for each in sorted(orders, key=lambda order: not order["open"]):
        prices = (f"{word} {each[f'{word}_price']}" for word in ("stop", "limit") if each[f"{word}_price"])
        fill = f" at {_money(float(each['filled_price']))}" if each["filled_price"] else ""
        cells = (
            f"{each['side']} {each['qty']} {each['symbol']}",
            f"{', '.join(prices) or each['order_type']}, {each['time_in_force']}",
            ("open" if each["status"] == "new" else each["status"]) + fill,
            each["client_order_id"] if each["open"] else "",
        )
        listing.add_row(*map(output.text, cells))
    return listing


def _money(amount: float | None) -> str:
    return (
        "?" if amount is None else f"{amount:.4g}" if 0 < abs(amount) < 1 else f"{Decimal(repr(amount)):,.2f}"
    )


def _gain(percent: float | None) -> Text:
    return Text("?") if percent is None else Text(f"{percent:+.2f}%", "red" if percent < 0 else "green")


def _sparkline(values: list[float]) -> str:
    shown = values[:: -(len(values) // _WIDTH + 1)][::-1]
    low, span = min(shown), max(shown) - min(shown) or 1
    return "".join(_BARS[round((each - low) / span * (len(_BARS) - 1))] for each in shown)


COMMANDS = (portfolio,)
