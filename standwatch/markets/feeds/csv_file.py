"""Reads one file of prices as people export it, into daily bars."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path

from bs4 import UnicodeDammit

from standwatch.markets.feeds import csv_values as values
from standwatch.markets.feeds.csv_values import Cell, DateOrder, DecimalMark, Unreadable
from standwatch.markets.feeds.feed import Bar
from standwatch.plugin import Permanent

Row = dict[str, Cell]

_HEADERS = {  # best first; lower case, with accents, units and punctuation taken out
    "date": "date tradedate tradingdate datetime timestamp day datum fecha data time opentime",
    "open": "open openprice opening opens otwarcie eroffnung eroffnungskurs erster ouverture ouv apertura abertura",
    "high": "high highprice highs najwyzszy hoch tageshoch haut plushaut maximo massimo max",
    "low": "low lowprice lows najnizszy tief tagestief bas plusbas minimo min",
    "close": "close closelast closeprice closingprice closing closes last lastprice schluss schlusskurs "
    "zuletzt cloture coursdecloture zamkniecie dernier cierre ultimo chiusura fechamento slot price kurs",
    "volume": "volume vol volumes volumen wolumen stuecke stucke",
    "symbol": "symbol ticker",
    "time": "time zeit uhrzeit heure hora ora",
}
_ADJUSTED = re.compile(
    r"adj(?:usted|ustiert(?:er)?)?|be(?:reinig|richtig)t(?:er)?|ajus(?:tee?|tado)?|(?:aggiust|rettific)at[ao]"
)
_EXPLANATION = re.compile(r"(?<=close) *(?:adjusted )?close price adjusted for.*")  # Yahoo's web table
_ANNOUNCEMENT = re.compile(r"(?i)dividend|split|capital gain")
_NUMBERS = ("open", "high", "low", "close", "adj_close", "volume")
_TIME = re.compile(r"(?i)(\d\d??)[:.]?([0-5]\d)(?:[:.]?([0-5]\d)(?:[.,]\d+)?)?(?: ?([ap])\.?m\.?)?")
_HEADER_WITHIN = 60
_FOOTER = re.compile(r"(?i)(grand |sub)?total|sum|gesamt|average|mean|highest|lowest|#")


def read_bars(
    path: Path, symbol: str, date_order: DateOrder | None = None, decimal: DecimalMark | None = None
) -> list[Bar]:
    try:
        delimiter, rows = _table(decode(path.read_bytes()))
        rows = _of_symbol(rows, symbol)
        moments = values.read_dates([row["date"] for row in rows], date_order)
        moments = list(map(_at_its_time, moments, rows))
        return _daily(moments, rows, _marks(rows, delimiter, decimal))
    except Unreadable as error:
        raise Permanent(f"{path.name}, line {error.line}: {error}") from None
    except OSError as error:
        raise Permanent(f"{path.name} cannot be read: {error.strerror}") from None


def decode(raw: bytes) -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise Unreadable(1, "this is a workbook or an archive. Save it as CSV")
    if not raw:  # UnicodeDammit would log that it replaced characters
        return ""
    return (
        UnicodeDammit(
            raw, user_encodings=[json.detect_encoding(raw), "windows-1252", "latin-1"]
        ).unicode_markup
        or ""
    )


def read_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    text = text.replace("\ufeff", "").rstrip("\x1a")  # the BOMs of joined files, and DOS's end-of-file mark
    text = unicodedata.normalize("NFKC", text)  # full-width digits, no-break spaces
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            yield reader.line_num, [re.sub(r'^="(.*)"$|^\'', r"\1", cell.strip()) for cell in record]
    except csv.Error as error:
        raise Unreadable(reader.line_num, f"{error}. Is a quotation mark left open?") from None


def _columns(header: Sequence[str]) -> dict[str, int]:
    names = []
    for title in header:
        plain = _EXPLANATION.sub("", unicodedata.normalize("NFKD", " ".join(title.lower().split())))
        plain = re.sub(rf"[(\[](?!{_ADJUSTED.pattern}).*?[)\]]|\b(in )?(usd|eur|gbp)$", "", plain)
        names.append(re.sub(r"[^a-z]", "", plain))
    columns = {}
    for column, spellings in _HEADERS.items():
        if found := [names.index(name) for name in spellings.split() if name in names]:
            columns[column] = found[0]
    closes = [*_HEADERS["close"].split(), ""]
    adjusted = {_ADJUSTED.sub("", name): at for at, name in enumerate(names) if _ADJUSTED.search(name)}
    if found := [adjusted[name] for name in closes if name in adjusted]:
        columns["adj_close"] = found[0]
    if names[:1] in (["price"], [""]) and "date" not in columns and columns.get("close", 0) > 0:
        columns["date"] = 0  # yfinance and pandas leave the index without a title
    if columns.get("time") == columns.get("date"):
        columns.pop("time", None)
    if "adj_close" in columns:
        columns.setdefault("close", columns["adj_close"])
    return columns if {"date", "close"} <= columns.keys() else {}


def _table(text: str) -> tuple[str, list[Row]]:
    for delimiter in ",;\t|":
        records = read_records(text, delimiter)
        for line, header in records:
            if columns := _columns(header):
                closes = [title for title in header if title.lower() == header[columns["close"]].lower()]
                if len(closes) > 1:
                    raise Unreadable(
                        line, f'there are {len(closes)} "{closes[0]}" columns. Keep one symbol a file'
                    )
                return delimiter, list(_rows(records, columns, len(header)))
            if line > _HEADER_WITHIN:
                break
    raise Unreadable(1, "no header names a date and a close, as in Date,Open,High,Low,Close,Adj Close,Volume")


def _rows(records: Iterator[tuple[int, list[str]]], columns: Mapping[str, int], width: int) -> Iterator[Row]:
    for line, record in records:
        row = {name: Cell(line, record[at] if at < len(record) else "") for name, at in columns.items()}
        day, close = row["date"].text, row["close"].text
        dated = re.search(r"\d", day) and len(day) < 40 and not _FOOTER.match(day)
        if not dated and (_FOOTER.match("".join(record)) or not values.is_number(close)):
            continue  # an empty row, a note, a total or the header again
        if values.is_missing(close) or _ANNOUNCEMENT.search(close):
            continue  # a holiday, or a row that announces a dividend or a split
        if any(record[width:]):
            raise Unreadable(
                line, f"{len(record)} values under {width} headings. Quote a number that holds a separator"
            )
        yield row


def _of_symbol(rows: list[Row], symbol: str) -> list[Row]:
    named = {row["symbol"].text.upper() for row in rows if "symbol" in row} - {""}
    if len(named) < 2 and all(_may_be(name, symbol) for name in named):
        return rows
    if symbol not in named:
        holds = (
            f"{min(named)}, not {symbol}" if len(named) == 1 else f"several symbols, and {symbol} is not one"
        )
        raise Unreadable(rows[0]["date"].line, f"the file holds {holds}")
    return [row for row in rows if row["symbol"].text.upper() == symbol]


def _may_be(name: str, symbol: str) -> bool:
    """Vendors add an exchange or a currency, and part a pair or a share class differently: NYSE:BRK.B, BTCUSDT."""
    ours, theirs = (re.findall(r"[A-Z0-9]+", each) for each in (symbol, name))
    joined = ["".join(theirs[start:end]) for end in range(len(theirs) + 1) for start in range(end)]
    wanted = "".join(ours)
    return not ours or ours[0] in joined or any(each in (wanted, f"{wanted}T") for each in joined)


def _at_its_time(day: datetime, row: Row) -> datetime:
    """With the time of day, where that has a column of its own."""
    found = _TIME.fullmatch(row["time"].text) if "time" in row else None
    if found is None:
        return day
    hour = int(found[1]) % 12 + 12 * (found[4].lower() == "p") if found[4] else int(found[1])
    if hour > 23:
        return day.replace(hour=23, minute=59, second=59)
    return day.replace(hour=hour, minute=int(found[2]), second=int(found[3] or 0))


def _marks(rows: Sequence[Row], delimiter: str, given: DecimalMark | None) -> dict[str, DecimalMark | None]:
    cells = {name: [row[name] for row in rows if name in row] for name in _NUMBERS}
    own = {name: given or values.decimal_mark(column) for name, column in cells.items()}
    shared = next(filter(None, own.values()), None)
    if delimiter == "," and not any("," in cell.text for column in cells.values() for cell in column):
        shared = shared or "."
    return {name: mark or shared for name, mark in own.items()}


def _daily(
    moments: Sequence[datetime], rows: Sequence[Row], marks: Mapping[str, DecimalMark | None]
) -> list[Bar]:
    adjusted = any("adj_close" in row and not values.is_missing(row["adj_close"].text) for row in rows)
    seen: dict[datetime, tuple[int, Bar]] = {}
    for moment, row in zip(moments, rows, strict=True):
        line = row["date"].line
        read = {
            name: values.read_number(row[name], marks[name]) if name in row else None for name in _NUMBERS
        }
        close, adj_close = read["close"], read["adj_close" if adjusted else "close"]
        if not close or not adj_close:
            raise Unreadable(line, f"the {'adjusted ' if close else ''}close is zero or missing")
        bar = Bar(moment.date(), read["open"], read["high"], read["low"], close, adj_close, read["volume"])
        first, earlier = seen.setdefault(moment, (line, bar))
        if earlier != bar:
            raise Unreadable(line, f"{row['date'].text} is also on line {first}, with other prices")
    days: dict[date, Bar] = {}
    for _, (_, bar) in sorted(seen.items()):
        days[bar.day] = _joined(days[bar.day], bar) if bar.day in days else bar
    return list(days.values())


def _joined(early: Bar, late: Bar) -> Bar:
    """Two bars from within one day, as one."""
    high = max(filter(None, (early.high, late.high)), default=None)
    low = min(filter(None, (early.low, late.low)), default=None)
    volume = None if early.volume is None or late.volume is None else early.volume + late.volume
    return Bar(late.day, early.open, high, low, late.close, late.adj_close, volume)
