"""Reads what brokers' CSV files say that a person holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import TypeAdapter, ValidationError

from standwatch.markets.brokers.account import ZERO
from standwatch.markets.feeds import csv_values as values
from standwatch.markets.feeds.csv_file import Row, decode
from standwatch.markets.feeds.csv_values import Cell, DecimalMark, Unreadable
from standwatch.markets.feeds.feed import Symbol
from standwatch.markets.holdings.table import find_rows
from standwatch.plugin import Permanent

_SYMBOL = TypeAdapter(Symbol)
_NUMBERS = ("qty", "cost", "unit_cost", "value", "price")
_LARGEST = 10**12
_TOTAL = re.compile(r"(?i)(\w+ )*(sub)?totals?\b.*|summe|(depot-)?gesamt.*")
_CASH = re.compile(r"(?i)(futures )?cash\b.*|pending activity|verrechnungskonto|guthaben")
_NOT_SHARES = re.compile(
    r"(?i)option|future|bond|fixed income|bill|forex|warrant|cfd|anleihe|^(opt|fut|%|eur)$"
)
_SWEEP = re.compile(r"[A-Z0-9]+\*\*")  # Fidelity's mark for the fund that holds the cash
_CUSIP = re.compile(r"\d{3}[0-9A-Z]{5}\d")
_NEGATIVE = re.compile(r"\((.*)\)|([^\d-]*)[-−](.*\d.*)|(.*\d)-")


@dataclass(frozen=True, slots=True)
class Line:
    """One row. Without a symbol it is cash, and `qty` is its amount."""

    place: str
    symbol: str | None
    qty: Decimal
    currency: str | None
    cost: Decimal | None = None
    value: Decimal | None = None


@dataclass
class Export:
    lines: list[Line] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""


def read_export(
    files: Sequence[tuple[str, bytes]], renamed: Mapping[str, str], decimal: DecimalMark | None = None
) -> Export:
    """`renamed` maps what a file calls a security, such as its ISIN, to the feed's symbol."""
    export = Export()
    for name, raw in files:
        try:
            delimiter, rows = find_rows(decode(raw))
            mark = decimal or _mark(rows, delimiter)
            for row in rows:
                found = _line(row, f"{name}, line {row['qty'].line}", renamed, mark)
                if isinstance(found, str):
                    export.notes.append(f"{name}, line {row['qty'].line}: left out {found}")
                elif found:
                    export.lines.append(found)
        except Unreadable as error:
            problem = re.sub(r"Set prices.*", 'Give --decimal "." or ","', str(error))
            raise Permanent(f"{name}, line {error.line}: {problem}") from None
        if len(accounts := {row["account"].text for row in rows if row["symbol"].text} - {""}) > 1:
            export.notes.append(f"{name}: its {len(accounts)} accounts were added up")
    return export


def _line(row: Row, place: str, renamed: Mapping[str, str], mark: DecimalMark | None) -> Line | str | None:
    """Text says what was left out. None is for a title, a note or a total."""
    name, kind, counted = row["symbol"].text, row["kind"].text, not values.is_missing(row["qty"].text)
    if _TOTAL.fullmatch(name) or not (name or values.is_number(row["qty"].text)):
        return None
    currency = _currency(row)
    if _SWEEP.fullmatch(name) or "money market" in kind.lower() or (_CASH.fullmatch(name) and not counted):
        amount = _number(row["value"], mark) or _number(row["qty"], mark)
        return Line(place, None, amount or ZERO, currency)
    symbol = _symbol(renamed.get(name.upper(), name))
    if not counted and not (symbol and name.isupper()):
        return None
    if symbol is None or _NOT_SHARES.search(kind) or _CUSIP.fullmatch(symbol):
        return f"{name[:40] or 'a row without a symbol'}, which is not a share, a fund or a coin"
    if (qty := _number(row["qty"], mark)) is None:
        raise Unreadable(row["qty"].line, f"{symbol} has no quantity")
    if qty <= 0:
        return f"{symbol}, which is held short" if qty else None
    cost, unit_cost, value, price = (_figure(row[each], mark) for each in _NUMBERS[1:])
    if value and price and not value / 500 < qty * price < value * 500:  # a price may be in pence or yen
        raise Unreadable(
            row["qty"].line,
            f'"{row["qty"].text}" times the price is far from the value. Check its decimal mark',
        )
    if cost is None and unit_cost is not None:
        cost = unit_cost * qty
    return Line(place, symbol, qty, currency, cost, value or (price and price * qty))


def _symbol(name: str) -> str | None:
    try:
        return _SYMBOL.validate_python(re.sub(r"^([A-Z]{1,5})[/ ]([A-Z])$", r"\1.\2", name.upper()))  # BRK/B
    except ValidationError:
        return None


def _currency(row: Row) -> str | None:
    figures = "".join(row[name].text for name in _NUMBERS)
    signs = (code for sign, code in (("€", "EUR"), ("£", "GBP"), ("$", "$")) if sign in figures)
    return row["currency"].text.upper() or next(signs, None)


def _unsigned(cell: Cell) -> Cell:
    found = _NEGATIVE.fullmatch(cell.text)
    return Cell(cell.line, "".join(filter(None, found.groups()))) if found else cell


def _mark(rows: Sequence[Row], delimiter: str) -> DecimalMark | None:
    cells = [_unsigned(row[name]) for row in rows for name in _NUMBERS]
    plain = delimiter == "," and not any("," in cell.text for cell in cells)
    return values.decimal_mark(cells) or ("." if plain else None)


def _number(cell: Cell, mark: DecimalMark | None) -> Decimal | None:
    unsigned = _unsigned(cell)
    if (number := values.read_number(unsigned, mark)) is None:
        return None
    if number > _LARGEST:
        raise Unreadable(cell.line, f'"{cell.text[:40]}" is too large')
    return round(Decimal(repr(number)), 9).normalize() * (1 if unsigned == cell else -1)


def _figure(cell: Cell, mark: DecimalMark | None) -> Decimal | None:
    """Brokers write a word, such as Incomplete, for a cost that they do not know."""
    return _number(cell, mark) if re.search(r"\d", cell.text) else None
