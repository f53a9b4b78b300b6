"""The portfolio in Chromium and on a terminal."""

import pytest
from playwright.sync_api import expect

from standwatch.cli import build
from standwatch.engine.advice import Advice
from tests.console.pages import check_page
from tests.docs.pages import find
from tests.markets.shared import EXAMPLE, place, portfolio, real_days, write_real_days

REPORT = "## Market\nApple split two for one. <img src=x onerror=alert(1)> [bold]IBM[/bold] was flat."


class Reporter:
    async def advise(self, spec, run_id, readings, messages):
        return Advice(
            {"text": REPORT, "tool_calls": [], "api_calls": 1, "tokens": 9, "budget_exhausted": False}
        )

    async def remember(self, spec, run):
        pass


@pytest.fixture
def trading(site, tmp_path):
    """Gives the call that serves an agent whose account has three weeks behind it."""
    account = {"prices": str(tmp_path)}

    async def serve():
        sources = {"mine": {"type": "portfolio", **account}}
        decide = {"llm": {"provider": "anthropic", "model": "any"}}
        site.rig.engine.advisor = Reporter()
        await site.rig.serve(
            {"agent": {"name": "markets"}, "observe": {"sources": sources}, "decide": decide}
        )
        context = site.rig.engine.context(site.rig.spec, "")
        for day in (day for day in real_days("IBM") if "2005-02-14" <= day <= "2005-03-04"):
            for symbol, qty, stop in (("AAPL", 100, 70), ("IBM", 50.5, None), ("MSFT", 300, None)):
                write_real_days(tmp_path, symbol, "2005-02-01", day)
                if day == "2005-02-14":
                    await place(context, account, symbol, symbol=symbol, side="buy", qty=qty, stop_loss=stop)
            await portfolio(context, account)
        await site.rig.start()

    return lambda: site.do(serve())


def test_the_page_appears_with_an_account_and_works_by_keyboard(console, site, trading, tmp_path):
    site.do(site.rig.serve({"agent": {"name": "plain"}}))
    console.goto(f"{site.url}/portfolio")
    link = console.get_by_role("navigation", name="Main").get_by_role("link", name="Portfolio")
    expect(console.get_by_text("No agent has an account")).to_be_visible()
    expect(link).to_have_count(0)

    trading()
    console.goto(site.url)
    link.press("Enter")
    expect(console.get_by_role("row", name="AAPL")).to_contain_text("42.818,463.008.6%8,562.00")
    expect(console.get_by_text("Sell 200 AAPL stop 35.00, until cancelled")).to_be_visible()
    expect(console.get_by_text("Apple split two for one")).to_be_visible()
    console.keyboard.press("Tab")
    console.keyboard.press("Home")
    expect(console.get_by_role("slider")).to_have_attribute("aria-valuetext", "Feb 14, 2005: 100,000.00")
    check_page(console, "portfolio")

    (tmp_path / "MSFT.csv").unlink()
    site.do(site.rig.start())
    expect(console.get_by_text("There is no price for MSFT")).to_be_visible()


def test_the_commands_of_the_manual_show_and_import(site, trading, monkeypatch, capsys):
    monkeypatch.setenv("STANDWATCH_URL", site.url.removesuffix("/console"))
    monkeypatch.chdir(EXAMPLE.parents[1])
    trading()
    capsys.readouterr()
    build()(["portfolio"])
    shown = capsys.readouterr().out
    assert "AAPL 200 42.81 8,562.00 8,463.00 +1.17% 8.6%" in " ".join(shown.split())
    assert "AAPL split 2 for 1" in shown and REPORT in shown

    for line in find("docs/trading.md", "portfolio import").text.splitlines():
        build()(line.partition("#")[0].split()[1:])
    shown = capsys.readouterr().out
    assert (
        "would hold 3 positions" in shown and "now holds 3 positions" in shown and "cash 76,000.00" in shown
    )
