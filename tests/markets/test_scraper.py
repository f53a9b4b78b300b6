import itertools
import time

from standwatch.markets.scraper import ScraperAgent
from standwatch.watchers.sandbox import Sandbox
from tests.markets.shared import running, until


def scraper(edgar, **keys):
    return ScraperAgent(**{**edgar.config, "companies": ["aapl"], "every": "10ms", **keys})


async def reported(edgar, path, **keys):
    """What one start of the agent reports in two whole rounds."""
    edgar.requests.clear()
    async with running(path, scraper(edgar, **keys)) as signals:
        await until(lambda: sum(url.endswith("320193.json") for _, _, url in edgar.requests) >= 3)
    return [signal["labels"]["accession"] for signal in signals]


async def test_each_new_filing_is_reported_once_across_restarts(edgar, tmp_path):
    for day in range(10, 18):
        edgar.file("8-K", f"2024-01-{day}")
    assert await reported(edgar, tmp_path / "db") == []
    new = [edgar.file("CORRESP", "2024-01-16"), edgar.file("10-Q", "2024-02-01")]  # the first is backdated
    assert await reported(edgar, tmp_path / "db") == new
    assert await reported(edgar, tmp_path / "db") == []


async def test_filings_that_left_the_first_page_during_an_outage_are_found(edgar, tmp_path):
    edgar.file("8-K", "2024-01-02")
    await reported(edgar, tmp_path / "db")
    new = [edgar.file("4", f"2024-02-{10 + n // 4}") for n in range(12)]
    assert sorted(await reported(edgar, tmp_path / "db")) == new
    # Its own memory must be enough: the sandbox keeps only the latest findings.
    await Sandbox(tmp_path / "db").context.state.update("agents:findings", lambda _: [])
    assert await reported(edgar, tmp_path / "db") == []
    assert not any("-001" in url for _, _, url in edgar.requests)


async def test_since_and_forms_choose_filings_and_a_bad_company_stops_no_other(edgar, tmp_path):
    filed = [
        edgar.file(*each) for each in [("8-K", "2023-12-29"), ("4", "2024-01-03"), ("8-K/A", "2024-01-04")]
    ]
    keys = {"companies": ["NOPE", 999, 320193], "since": "2024-01-01", "forms": ["8-k"]}
    async with running(tmp_path / "db", scraper(edgar, **keys)) as signals:
        (signal,) = await until(lambda: signals)
    assert signal["labels"]["accession"] == filed[2]
    assert "404" in signal["annotations"].pop("error")
    assert signal["annotations"] == {
        "summary": "Apple Inc. filed form 8-K/A on 2024-01-04",
        "url": "https://www.sec.gov/Archives/edgar/data/320193/000032019324000002/report.htm",
    }


REPORT = """<html><head><title>8-K</title></head><body><ix:header>false 0000320193</ix:header>
<div>Check the appropriate box below</div>
<table><tr><td><b>Item&#160;2.02</b></td><td>Results of
Operations.</td></tr></table><p>Apple issued a <span>pre</span><span>ss release.</span></p>
<table><tr><td>99.0</td><td><a href="//127.0.0.1:1/other.htm">Elsewhere</a></td></tr>
<tr><td>10.1</td><td><a href="lease.htm">Lease</a></td></tr>
<tr><td>99.1</td><td><a href="ex991.htm">Press release</a></td></tr></table>
<div>SIGNATURE</div><div>Pursuant to the requirements</div></body></html>"""


async def test_an_8k_comes_with_its_items_its_text_and_its_press_release(edgar, tmp_path):
    release = "<p>Revenue rose 2%.</p>" + "<p>More.</p>" * 100
    edgar.file("8-K", "2024-02-01", "2.02,9.01", report=REPORT, ex991=release)
    async with running(tmp_path / "db", scraper(edgar, since="2024-01-01", max_text_chars=200)) as signals:
        (signal,) = await until(lambda: signals)
    told = signal["annotations"]
    assert signal["data"]["items"] == ["2.02", "9.01"]
    assert "2024-02-01: Results of operations and financial condition; Financial" in told["summary"]
    assert told["text"].startswith("Item 2.02 Results of Operations.\nApple issued a press release.\n")
    assert told["text"].endswith("99.1 Press release")
    assert told["press_release"].startswith("Revenue rose 2%.\nMore.") and len(told["press_release"]) == 200


async def test_all_scrapers_together_stay_under_ten_requests_a_second(edgar, tmp_path):
    class Second(ScraperAgent): ...

    async with running(tmp_path / "db", scraper(edgar), Second(scraper(edgar).config)):
        await until(lambda: len(edgar.requests) >= 8)
    assert min(b[0] - a[0] for a, b in itertools.pairwise(edgar.requests)) >= 0.1


async def test_a_block_is_waited_out_also_across_a_restart(edgar, tmp_path):
    edgar.blocks = True
    async with running(tmp_path / "db", agent := scraper(edgar)):
        await until(lambda: agent.memory.get("blocked_until", 0) > time.time() + 500)
    sandbox = Sandbox(tmp_path / "db")
    sandbox.add(scraper(edgar))
    await sandbox.run(seconds=0.5)
    assert len(edgar.requests) == 1
