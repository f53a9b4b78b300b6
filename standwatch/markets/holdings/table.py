"""Finds the rows of positions in a broker's CSV file, among its titles, totals and other tables."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from standwatch.markets.feeds.csv_file import Row, read_records
from standwatch.markets.feeds.csv_values import Cell, Unreadable

_HEADERS = {  # best first; lower case, with accents, brackets and punctuation taken out
    "symbol": "symbol ticker tickersymbol financialinstrument instrument isin",
    "qty": "quantity qty shares position units stucknominale stucknom stuck stueck stuckzahl anzahl bestand menge",
    "cost": "costbasistotal costbasis costbasismoney totalcost cost bookvalue einstandswert kaufwert",
    "unit_cost": "averagecostbasis averagecost avgcost costshare costpershare costprice costbasisprice "
    "averageprice avgprice einstandskurs kaufkurs",
    "value": "marketvalue mktval currentvalue positionvalue totalvalue value kurswert marktwert wert",
    "price": "lastprice price closeprice markprice bewertungskurs kurs",
    "currency": "currency currencyprimary wahrung waehrung",
    "kind": "assettype securitytype assetcategory assetclass einheitskennzeichen gattung",
    "account": "accountnumber clientaccountid depotnummer",
    "level": "datadiscriminator levelofdetail",
    "trade": "action buysell transactiontype transcode orderart transaktion umsatzart",
}
_SECTION = re.compile(r"(?i)(long |short )?open positions")


def find_rows(text: str) -> tuple[str, list[Row]]:
    """Also gives the delimiter. Each row has every column, blank where the file has none."""
    for delimiter in ",;\t|":
        records = list(read_records(text, delimiter))
        if any(_row_kind(record) == "header" for _, record in records):
            records = list(_of_statement(records))
        if any(_columns(record) for _, record in records):
            return delimiter, list(_rows(records))
    raise Unreadable(1, "no header names a symbol and a quantity, as in Symbol,Quantity,Cost Basis")


def _columns(header: Sequence[str]) -> dict[str, int]:
    plain = (re.sub(r"\(.*?\)|\b(in )?(usd|eur|gbp)$", "", title.lower()) for title in header)
    names = [re.sub(r"[^a-z]", "", unicodedata.normalize("NFKD", title)) for title in plain]
    found = {
        column: [names.index(name) for name in spellings.split() if name in names]
        for column, spellings in _HEADERS.items()
    }
    return {column: at[0] for column, at in found.items() if at} if found["symbol"] and found["qty"] else {}


def _rows(records: Sequence[tuple[int, list[str]]]) -> Iterator[Row]:
    columns, width = dict[str, int](), 0
    for line, record in records:
        if found := _columns(record):
            if "trade" in found:
                raise Unreadable(line, "this is a list of trades. Export the positions instead")
            columns, width = found, len(record)
        elif columns and any(record):
            cells = {name: record[at] for name, at in columns.items() if at < len(record)}
            if any(record[width:]) and re.search(r"\d", cells["qty"]):
                raise Unreadable(
                    line,
                    f"{len(record)} values under {width} headings. Quote a number that holds a separator",
                )
            if cells.get("level", "").lower() != "lot":  # the lots repeat their summary
                yield {name: Cell(line, cells.get(name, "")) for name in _HEADERS}


def _of_statement(records: Sequence[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """An activity statement of Interactive Brokers is many tables, and each row starts with its table's name."""
    for line, record in records:
        if _row_kind(record) in ("header", "data") and _SECTION.fullmatch(record[0]):
            yield line, record
    cash = {
        r[3]: (line, r[4]) for line, r in records if r[4:] and r[:3] == ["Cash Report", "Data", "Ending Cash"]
    }
    base = next((r[3] for _, r in records if r[3:] and r[2] == "Base Currency"), "")
    if (summary := cash.pop("Base Currency Summary", None)) and not cash:  # it has only the one currency
        cash[base] = summary
    for currency, (line, amount) in cash.items():
        yield line, ["Symbol", "Quantity", "Value", "Currency"]
        yield line, ["Cash", "", amount, currency]


def _row_kind(record: Sequence[str]) -> str:
    return "".join(record[1:2]).lower()
