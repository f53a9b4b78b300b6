from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standwatch.markets.feeds.csv_file import read_bars
from standwatch.plugin import Permanent
from tests.markets.shared import call, write_prices

TWO_DAYS = [(date(2024, 1, 12), 1234.5), (date(2024, 1, 15), 1250.0)]


def read(tmp_path, content, **options):
    path = tmp_path / "ACME.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_bars(path, "ACME", **options)


EXPORTS = {
    "plain": "Date,Close\n2024-01-12,1234.5\n2024-01-15,1250\n",
    "german": "Datum;Eröffnung;Schlusskurs\r\n15.01.2024;1;1.250,00 €\r\n12.01.2024;1;1.234,50 €\r\n".encode(
        "cp1252"
    ),
    "nasdaq": 'Date,Close/Last,Volume\n01/15/2024,"$1,250.00","1,000"\n01/12/2024,"$1,234.50","2,000"\n',
    "day first": "DATE\tCLOSE\n12/01/2024\t1234.5\n15/01/2024\t1250\n".encode("utf-16"),
    "title and footer": "\ufeffACME Inc.; daily\n\n date ; close \n\n"
    "2024-01-12;1 234,5\n;\n2024-01-15;1250\nTotal;2484,5\n",
    "excel's hint": "sep=;\nDate;Close (USD)\n12-Jan-24;1'234.50\n15-Jan-24;1'250.00\n",
    "month names": '"Date","Price","Vol."\n"Jan 15, 2024","1,250.00","1.2M"\n'
    '"Jan 12, 2024","1,234.50","900K"\n',
    "french months": "Date;Clôture\n12 janv. 2024;1234,5\n15 janv. 2024;1250\n",
    "yfinance": "Price,Close,High\nTicker,ACME,ACME\nDate,,\n2024-01-12,1234.5,1\n2024-01-15,1250,1\n",
    "yahoo's gaps": "Date,Open,Close\n2024-01-12,1,1234.5\n2024-01-13,null,null\n"
    "2024-01-14,0.2 Dividend\n2024-01-15,1,1250\n",
    "stooq": "<TICKER>,<DATE>,<TIME>,<CLOSE>\nACME.US,20240112,000000,1234.5\nACME.US,20240115,000000,1250\n",
    "stooq in polish": "Data,Otwarcie,Zamkniecie\n2024-01-12,1,1234.5\n2024-01-15,1,1250\n",
    "yahoo's web table": "Date\tOpen\tClose Close price adjusted for splits.\nJan 15, 2024\t1\t1,250.00\n"
    "Jan 15, 2024\t0.24 Dividend\t0.24 Dividend\nJan 12, 2024\t4:1 Stock Splits\nJan 12, 2024\t1\t1,234.50\n"
    "*Close price adjusted for splits.\n",
    "zones": "Date,Close\n2024-01-12 00:00:00+09:00,1234.5\n2024-01-15T23:00:00-05:00,1250\n",
    "epoch": "time,close\n1705017600,1234.5\n1705276800000,1250\n",
    "spreadsheet days": "Date,Close\n45303,1234.5\n45306,1250\n",
    "short years": "Date,Close\n1/12/24,1234.5\n1/15/24,1250\n",
    "hours": "Date,Close\n1/15/2024 4:00 PM,1250\n1/15/2024 10:00 AM,7\n1/12/2024 4:00 PM,1234.5\n",
    "time apart": "Date;Time;Close\n2024.01.15;4:00 PM;1250\n2024.01.15;11:30 AM;7\n2024.01.12;9:30 AM;1234.5\n",
    "time as digits": "Symbol,Day,Time,Last\nNYSE:ACME,20240115,160000,1250\n,20240115,93000,7\n,20240112,930,1234.5\n",
    "repeated row": "Date,Close\n2024-01-12,1234.5\nDate,Close\n2024-01-12,1234.5\n2024-01-15,1250\n",
    "many symbols": "Ticker,Date,Close\nACME,2024-01-12,1234.5\nZED,2024-01-12,3\nACME,2024-01-15,1250\n",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports_give_the_same_prices(tmp_path, export):
    assert [(bar.day, bar.close) for bar in read(tmp_path, EXPORTS[export])] == TWO_DAYS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Prices\nDate,Close\n01/02/2024,1\n01/03/2024,2\n",
            r'ACME.csv, line 3: the date "01/02/2024" is ambiguous',
        ),
        ("Date,Close\n13-03-01,1\n13-03-04,2\n", "line 2: the date .* is ambiguous"),
        ("Date,Close\n13/01/2024,1\n01/14/2024,2\n", "line 3: .* another order"),
        ("Date,Close\n2024-02-30,1\n", "line 2: .* is not a date"),
        ("Date,Close\nJan 2024,1\n", "line 2: .* is not a date"),
        ("Date,Close\n,12\n", "line 2: .* is not a date"),
        ("Date;Close\n2024-01-12;1.234\n", 'line 2: the number "1.234" is ambiguous'),
        ("Date;Close\n2024-01-12;1,5\n2024-01-15;1.5\n", 'line 3: "1.5" is not a positive number with ","'),
        ("Date,Close\n2024-01-12,1,234.50\n", "line 2: 3 values under 2 headings"),
        ("Date,Close\n2024-01-12,-3\n", "line 2: .* not a positive number"),
        ("Date,Close\n2024-01-12,0\n", "line 2: the close is zero"),
        (
            "Date,Close,Adj Close\n2024-01-12,2,1\n2024-01-15,2,\n",
            "line 3: the adjusted close is zero or missing",
        ),
        ("Date,Close\n2024-01-12,1\n2024-01-12,2\n", "line 3: 2024-01-12 is also on line 2"),
        ("Date,Close,Close\n2024-01-12,1,2\n", 'line 1: there are 2 "Close" columns'),
        ("Ticker,Date,Close\nACMEX,2024-01-12,1\n", "line 2: the file holds ACMEX, not ACME"),
        ("When,What\n1,2\n", "no header names a date and a close"),
        (b"PK\x03\x04", "Save it as CSV"),
    ],
)
def test_what_cannot_be_read_for_sure_is_an_error_with_the_line(tmp_path, content, message):
    with pytest.raises(Permanent, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "title",
    [
        "Adj. Schluss**",
        "Schlusskurs (bereinigt)",
        "Berichtigter Kurs",
        "Clôture ajustée",
        "Cierre ajus.",
        "Chiusura aggiustata",
        "Close (adj.)",
        "Adjusted",
        "Adj Close Adjusted close price adjusted for splits and dividend and/or capital gain distributions.",
    ],
)
def test_the_adjusted_close_is_found_under_its_other_names(tmp_path, title):
    (bar,) = read(tmp_path, f"Date,Adj. Open,Close,{title},Adj. Volume\n2024-01-12,7,100,50,9\n")
    assert (bar.close, bar.adj_close) == (100, 50)


async def test_stooqs_files_are_found_by_their_symbols(tmp_path):
    for close, name in enumerate(["aapl_us_d", "brk-b_us_d", "vod_uk_d", "btcusd_d", "ibm_us_d", "IBM"], 1):
        write_prices(tmp_path, name, [close])
    for symbol, close in {"AAPL": 1, "AAPL_US_D": 1, "BRK.B": 2, "VOD.UK": 3, "BTC/USD": 4, "IBM": 6}.items():
        assert (await call("get_market_data", tmp_path, symbol=symbol))["data"][0]["close"] == close


def test_options_settle_what_the_file_leaves_open(tmp_path):
    (bar,) = read(tmp_path, "Date;Close\n01/02/2024;1.234\n", date_order="dmy", decimal=",")
    assert (bar.day, bar.close) == (date(2024, 2, 1), 1234)


async def test_an_edited_file_is_read_again(tmp_path):
    for closes in ([1, 2], [1, 2, 30]):
        write_prices(tmp_path, "btc-usd", closes)
        found = await call("get_market_data", tmp_path, symbol="btc/usd")
        assert [row["close"] for row in found["data"]] == closes


@pytest.mark.parametrize("symbol", ["../OUTSIDE", "/OUTSIDE", "A/../../OUTSIDE", "OUT*", "A\0", ""])
async def test_a_symbol_is_never_a_path(tmp_path, symbol):
    (tmp_path / "prices").mkdir()
    write_prices(tmp_path, "OUTSIDE", [1, 2])
    with pytest.raises(Permanent, match="is not a symbol"):
        await call("get_market_data", tmp_path / "prices", symbol=symbol)


CELLS = st.one_of(
    st.sampled_from(
        ["2024-01-12", "13/01/24", "1.2.2024 99:99", "5 Jan 2024", "1,5", "1.234", "1e999", "²", '"']
    ),
    st.text("0123456789.,/-: eM$", max_size=14),
    st.text(max_size=6),
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(",;"), st.lists(st.lists(CELLS, max_size=4), max_size=4))
def test_any_rows_give_prices_or_an_error_with_the_line(tmp_path_factory, delimiter, rows):
    lines = map(delimiter.join, [["Date", "Close", "Volume"], *rows])
    try:
        bars = read(tmp_path_factory.getbasetemp(), "\n".join(lines))
    except Permanent as error:
        assert str(error).startswith("ACME.csv, line ")
    else:
        assert all(0 < bar.close < float("inf") for bar in bars)
