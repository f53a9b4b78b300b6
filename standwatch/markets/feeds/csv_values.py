"""Reads a CSV column of dates or numbers, however they are spelled.

A spelling is decided for a whole column, since one `13/01/2024` tells how `02/01/2024` is meant. Where
nothing tells, the answer is an error and never a guess.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

from dateutil import parser as dateutil

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]


class Cell(NamedTuple):
    line: int
    text: str


class Unreadable(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})\.?(?:[T ,]+(\d.*))?")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?(?:[.,]\d+)? ?([ap]m)?", re.IGNORECASE)
_MONTHS = {  # German, French, Spanish, Italian, Dutch and Portuguese, where they differ from English
    "jan": "januar|janv|janvier|ene|enero|gen",
    "feb": "februar|févr|février|fév|febrero|fev",
    "mar": "mär|märz|mrz|mars|marzo|mrt",
    "apr": "avr|avril|abr|abril",
    "may": "mai|mayo|mag|mei",
    "jun": "juni|juin|junio|giu",
    "jul": "juli|juil|juillet|julio|lug",
    "aug": "août|ago|agosto",
    "sep": "septembre|septiembre|set",
    "oct": "okt|oktober|octobre|octubre|ott|out",
    "nov": "novembre|noviembre",
    "dec": "dez|dezember|déc|décembre|dic|diciembre",
}
_ENGLISH = {name: english for english, names in _MONTHS.items() for name in names.split("|")}


def read_dates(cells: Sequence[Cell], order: DateOrder | None) -> list[datetime]:
    """In the writer's local time, so that a bar keeps its day."""
    matches = [_NUMERIC_DATE.fullmatch(cell.text) for cell in cells]
    unsure = [
        (cell, found) for cell, found in zip(cells, matches, strict=True) if found and len(found[1]) < 3
    ]
    order = order or (_date_order(unsure) if unsure else "ymd")
    dates = []
    for cell, found in zip(cells, matches, strict=True):
        moment = _numeric(found, "ymd" if len(found[1]) > 2 else order) if found else _spelled(cell.text)
        if moment is None or not 1800 < moment.year < 2200:
            raise Unreadable(cell.line, f'"{cell.text[:40]}" is not a date. Write it like 2024-01-31')
        dates.append(moment)
    return dates


def _date_order(unsure: Sequence[tuple[Cell, re.Match[str]]]) -> DateOrder:
    shape = unsure[0][1]
    orders: list[DateOrder] = ["dmy", "mdy", "ymd"] if len(shape[4]) < 3 else ["dmy", "mdy"]
    for cell, found in unsure:
        fitting = [order for order in orders if _numeric(found, order)]
        if not fitting:
            mixed = any(_numeric(found, order) for order in ("dmy", "mdy"))
            problem = "has day and month in another order than the lines above" if mixed else "is not a date"
            raise Unreadable(cell.line, f'"{cell.text[:40]}" {problem}')
        orders = fitting
    if shape[2] == "." and "dmy" in orders and "mdy" in orders:
        orders.remove("mdy")  # no locale writes the month first with dots
    readings = {order: [d for _, found in unsure if (d := _numeric(found, order))] for order in orders}
    spans = {order: max(days) - min(days) for order, days in readings.items()}
    if "ymd" in orders and spans["ymd"] > 12 * min(spans.values()):
        orders.remove("ymd")  # it would put consecutive rows a year apart
    for row, (cell, _) in enumerate(unsure):
        meanings = sorted({str(readings[order][row].date()) for order in orders})
        if len(meanings) > 1:
            raise Unreadable(
                cell.line,
                f'the date "{cell.text}" is ambiguous: it could be {" or ".join(meanings)}. Write dates as '
                f"YYYY-MM-DD, or set prices: {{type: csv, folder: …, date_order: {' or '.join(orders)}}}",
            )
    return orders[0]


def _numeric(found: re.Match[str], order: DateOrder) -> datetime | None:
    parts = dict(zip(order, (found[1], found[3], found[4]), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        return datetime(year, int(parts["m"]), int(parts["d"]), tzinfo=UTC) + _time_of_day(found[5] or "")
    except (ValueError, OverflowError):
        return None


def _time_of_day(text: str) -> timedelta:
    if not (clock := _CLOCK.match(text)):
        return timedelta()
    hour = int(clock[1])
    if clock[4]:
        hour = hour % 12 + (12 if clock[4].lower() == "pm" else 0)
    return timedelta(hours=hour, minutes=int(clock[2]), seconds=int(clock[3] or 0))


def _spelled(text: str) -> datetime | None:
    try:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
            return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(days=float(text.replace(",", ".")))
        if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        if found := re.fullmatch(r"(\d{4})年?(\d\d?)月(\d\d?)日|(\d{4})(\d\d)(\d\d)", text):
            year, month, day = (int(part) for part in found.groups() if part)
            return datetime(year, month, day, tzinfo=UTC)
        text = re.sub(r"[^\W\d]+", lambda word: _ENGLISH.get(word[0].lower(), word[0]), text)
        if not re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d{8}T", text):
            return None
        # dateutil fills what is missing from its default, so two defaults show whether anything is.
        one, other = (
            dateutil.parse(text, default=datetime.combine(day, datetime.min.time()), ignoretz=True)
            for day in (date(2000, 1, 1), date(2004, 3, 2))
        )
    except (ValueError, OverflowError):
        return None
    return one.replace(tzinfo=UTC) if one == other else None


_NOTHING = re.compile(r"(?i)|null|none|nan|#?n/?a|n\.a\.|[-–—.?]+")
_CURRENCY = re.compile(r"\b(US|[ACR])\$|[$€£¥₹₩]|USD|EUR|GBP|CHF|JPY|CAD|AUD|[\s'’]")
_NUMBER = re.compile(r"\+?([\d.,]*\d[.,]?)([eE][+-]?\d{1,3})?([KkMB]?)")
_SCALE = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}


def is_missing(text: str) -> bool:
    return bool(_NOTHING.fullmatch(text))


def _digits(text: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(_CURRENCY.sub("", text))


def is_number(text: str) -> bool:
    return _digits(text) is not None


def decimal_mark(cells: Sequence[Cell]) -> DecimalMark | None:
    """The decimal mark, taken from the first number that is unambiguous."""
    for cell in cells:
        if found := _digits(cell.text):
            marks: list[DecimalMark] = [".", ","]
            if len(fitting := [mark for mark in marks if _plain(found[1], mark) is not None]) == 1:
                return fitting[0]
    return None


def _plain(digits: str, mark: str) -> str | None:
    whole, _, fraction = digits.partition(mark)
    group = "," if mark == "." else r"\."
    if re.fullmatch(rf"\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}", whole) and re.fullmatch(
        r"\d*", fraction
    ):
        return f"{re.sub(group, '', whole)}.{fraction}"
    return None


def read_number(cell: Cell, mark: DecimalMark | None) -> float | None:
    if is_missing(cell.text):
        return None
    found = _digits(cell.text)
    if found and mark is None and not found[1].isdigit() and _plain(found[1], "."):
        raise Unreadable(
            cell.line,
            f'the number "{cell.text}" is ambiguous: its mark could set off decimals or thousands. '
            'Set prices: {type: csv, folder: …, decimal: "." or ","}',
        )
    if found and (plain := _plain(found[1], mark or ".")):
        number = float(plain + (found[2] or "")) * _SCALE[found[3].upper()]
        if math.isfinite(number):
            return number
    unlike = f' with "{mark}" before its decimals, like the others' if found and mark else ""
    raise Unreadable(cell.line, f'"{cell.text[:40]}" is not a positive number{unlike}')
