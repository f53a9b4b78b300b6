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
    assert signal["annotations"] == {
        "summary": "Apple Inc. filed form 8-K/A on 2024-01-04",
        "url": "https://www.sec.gov/Archives/edgar/data/320193/000032019324000002/report.htm",
    }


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
