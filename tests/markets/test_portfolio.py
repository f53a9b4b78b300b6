"""The portfolio's route and tool, and the import. The exports have each broker's layout and made-up figures."""

import base64
import json
from decimal import Decimal
from pathlib import Path

import pytest

from standwatch.markets.holdings.reading import read_export
from standwatch.markets.portfolio import PortfolioTools
from standwatch.plugin import Permanent
from tests.console.api import serve_api
from tests.harness.rig import Rig
from tests.markets.shared import action, place, write_days, write_prices

EXPORTS = Path(__file__).parent / "exports"


@pytest.fixture
async def rig(tmp_path):
    made = Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path)
    yield made
    await made.close()


def holder(name="holder", **account):
    return {"agent": {"name": name}, "observe": {"sources": {"mine": {"type": "portfolio", **account}}}}


@pytest.fixture
async def api(rig, tmp_path):
    for symbol, price in {"AAPL": 200, "BRK.B": 400, "SAP": 200}.items():
        write_prices(tmp_path, symbol, [price])
    await rig.serve({"agent": {"name": "plain"}})
    await rig.serve(holder(prices=str(tmp_path), cash=0))
    async with serve_api(rig) as served:
        yield served.http


async def send(api, *files, agent=None, **options):
    read = [each if isinstance(each, bytes) else (EXPORTS / f"{each}.csv").read_bytes() for each in files]
    encoded = [{"name": f"{n}.csv", "content": base64.b64encode(raw).decode()} for n, raw in enumerate(read)]
    query = {"agent": agent} if agent else {}
    return await api.put("/agent/portfolio/positions", json={"files": encoded, **options}, params=query)


async def held(api, **query):
    (account,) = (await api.get("/agent/portfolio", params=query)).raise_for_status().json()["accounts"]
    positions = {each["symbol"]: (each["qty"], each["cost"]) for each in account["positions"]}
    return account["currency"], account["cash"], positions


@pytest.mark.parametrize(
    ("broker", "account", "noted"),
    [
        (
            "schwab",
            ("USD", 21_500.25, {"AAPL": ("1200", 180_300.5), "BRK.B": ("2.5", 1017)}),
            ["line 6: left out AAPL 01/17/2025", "no cost is given for BRK.B"],
        ),
        (
            "fidelity",
            ("USD", 2350, {"AAPL": ("15.125", 2418.75)}),
            ["left out -AAPL250117P180", "left out 912797AA1", "2 accounts were added up"],
        ),
        (
            "ibkr",
            ("USD", 1200.5, {"AAPL": ("100", 15_025), "BRK.B": ("3", 1200)}),
            ["TSLA, which is held short", "SAP, which is in EUR", "cash, which is in EUR"],
        ),
        (
            "ing",
            ("EUR", 0, {"SAP": ("1250", 150_000), "IE00B4L5Y983": ("5.5", 495)}),
            ["no cash is listed", "no prices for IE00B4L5Y983"],
        ),
    ],
)
async def test_an_export_is_imported_once_and_says_what_it_left_out(api, rig, broker, account, noted):
    first, second = [(await send(api, broker, symbols={"de0007164600": "SAP"})).json() for _ in range(2)]
    assert (await held(api), second["changes"]) == (account, [])
    assert all(part in note for part, note in zip(noted, first["notes"], strict=True))
    (entry,) = [each for each in await rig.audit() if each.event == "positions_imported"]
    assert (entry.agent, entry.reason, entry.diff) == ("holder", "from 0.csv", "\n".join(first["changes"]))


async def test_a_split_that_the_export_already_had_is_not_booked_again(api, tmp_path):
    done = await send(api, b"Symbol,Quantity,Cost Basis,Market Value\nAAPL,20,1900,2000\nSAP,5,900,1000")
    assert "AAPL at 100.00 against 200.00. If" in done.json()["notes"][-1]
    for symbol in ("AAPL", "SAP"):
        write_days(tmp_path, symbol, (28, 200, 200, 200, 200, 100), (29, 100, 100, 100, 100))
    assert (await held(api))[2] == {"AAPL": ("20", 1900), "SAP": ("10", 900)}


async def test_a_split_just_after_an_edited_import_is_booked(api, tmp_path):
    write_prices(tmp_path, "AAPL", [200, 200])
    for qty in (5, 6):
        await send(api, f"Symbol,Quantity,Cost Basis\nAAPL,{qty},900".encode(), replace=True)
    write_days(tmp_path, "AAPL", *[(day, 100, 100, 100, 100) for day in (27, 28, 29)])
    assert (await held(api))[2] == {"AAPL": ("12", 900)}


async def test_positions_are_replaced_only_when_that_is_asked_for(api, rig, tmp_path):
    context, config = rig.engine.context(rig.spec, ""), {"prices": tmp_path}
    await place(context, config, "key", symbol="SAP", side="buy", qty=5, stop_loss=150)
    before = await held(api)
    refused = await send(api, "fidelity", "ibkr")
    assert (refused.status_code, "SAP: 5 (cost 1,000.00) → 0" in refused.json()["detail"]) == (409, True)
    assert (await send(api, "fidelity", "ibkr", dry_run=True)).json()["positions"] == 2
    assert "counted twice" in (await send(api, "ibkr", "ibkr", replace=True)).text
    assert "the account is in USD" in (await send(api, "ing", replace=True)).text
    assert await held(api) == before

    done = (await send(api, "fidelity", "ibkr", replace=True, cash="7")).json()
    assert done["changes"][-1] == "cancelled: sell 5 SAP (stop 150, gtc)"
    assert await held(api) == ("USD", 7, {"AAPL": ("115.125", 17_443.75), "BRK.B": ("3", 1200)})


async def test_a_shared_account_shows_an_import_to_each_of_its_agents(api, rig, tmp_path):
    for name in ("one", "two"):
        await rig.serve(holder(name, prices=str(tmp_path), shared=True))
    await send(api, b"ticker,shares\naapl,3", agent="one")
    assert (await held(api, agent="two"))[2] == {"AAPL": ("3", 600)}
    assert (await held(api, agent="holder"))[2] == {}
    assert [each.agent for each in await rig.audit() if each.event == "positions_imported"] == ["one"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Close\n2024-01-02,5", "line 1: no header names a symbol and a quantity"),
        ("Date,Action,Symbol,Quantity\n01/02/2024,Sell,A,5", "line 1: this is a list of trades"),
        ("Symbol;Quantity\nA;1.250", 'line 2: the number "1.250" is ambiguous.* Give --decimal'),
        ("Symbol,Quantity\nA,1,250", "line 2: 3 values under 2 headings"),
        ("Symbol,Quantity\nA,ten", 'line 2: "ten" is not a positive number'),
        ("Symbol,Quantity\nA,", "line 2: A has no quantity"),
        ('Symbol,Quantity,Price,Value\nA,"10,125",2.00,20.25', "far from the value"),
        ("Symbol,Quantity\nA,1e30", "too large"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_line(text, message):
    with pytest.raises(Permanent, match=message):
        read_export([("mine.csv", text.encode())], {})


async def test_alpacas_account_is_shown_with_its_own_curve_and_takes_no_import(api, rig, alpaca, context):
    alpaca.positions, alpaca.costs = {"AAPL": Decimal(10)}, {"AAPL": 1600}
    alpaca.history = [(1704171600 + 86400 * n, n and 100_000 + n) for n in range(250)]
    await place(
        context, alpaca.config, "key", symbol="MSFT", side="buy", qty=1, order_type="limit", limit_price=45
    )
    await rig.serve(holder(**alpaca.config))
    (account,) = (await api.get("/agent/portfolio")).json()["accounts"]
    assert (account["equity"], account["curve"][0]) == (102_000, {"day": "2024-01-03", "equity": 100_001})
    assert [(p["price"], p["gain_pct"]) for p in account["positions"]] == [(200, 25)]
    assert [(o["open"], o["limit_price"]) for o in account["orders"]] == [(True, "45")]
    assert "gets its positions from its broker" in (await send(api, "schwab")).text

    (tool,) = await action(PortfolioTools, context, alpaca.config).tools()
    told = await tool.call({})
    assert (told["positions"], told["curve"][-1]) == (account["positions"], account["curve"][-1])
    assert len(json.dumps(told)) < 3000

    alpaca.KEYS = alpaca.KEYS | {"secret_key": "changed"}
    assert "401" in (await api.get("/agent/portfolio")).json()["accounts"][0]["error"]
    assert "has no account" in (await api.get("/agent/portfolio?agent=plain")).text
