"""The background agent `scraper`: polls SEC EDGAR, and emits the signal `filing` once for each new one."""

import asyncio
import os
import re
import time
from datetime import date
from typing import Annotated

import structlog
from pydantic import Field, StringConstraints, field_validator

from standwatch.background import Agent
from standwatch.fields import Config, Duration, HttpUrl
from standwatch.markets import current_report
from standwatch.markets.edgar import BLOCKED_FOR, Blocked, Company, Edgar, Filing
from standwatch.plugin import PluginError

log = structlog.get_logger()
Upper = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1)]


class ScraperConfig(Config):
    companies: list[Upper] = Field(min_length=1)
    """Tickers or CIK numbers."""
    forms: list[Upper] | None = None
    """Such as 8-K and 10-Q, each with its amendments. Default: all."""
    user_agent: str = Field(
        default_factory=lambda: os.getenv("SEC_API_USER_AGENT", ""), validate_default=True
    )
    """Your organisation and email address, which the SEC requires. Default: SEC_API_USER_AGENT."""
    every: Duration = Field(600, gt=0)
    """The pause between rounds."""
    since: date | None = None
    """On the first start, also report what was filed from this day. Default: only what is filed later."""
    max_text_chars: int = Field(4000, ge=0, le=100_000)
    """The most that is kept of an 8-K's text, and of its press release. With 0, neither is fetched."""
    url: HttpUrl = "https://data.sec.gov"
    """The submissions API."""
    tickers_url: HttpUrl = "https://www.sec.gov/files/company_tickers.json"
    """The list that gives a ticker's CIK. Documents are read from the same host."""

    @field_validator("user_agent")
    @classmethod
    def _names_the_caller(cls, text: str) -> str:
        if not (re.search(r"\S+@\S+\.\w+", text) and len(text.split()) > 1):
            raise ValueError(
                'the SEC requires an organisation and an email address, like "Example Fund ops@example.com". '
                "Set user_agent or SEC_API_USER_AGENT"
            )
        return text


class ScraperAgent(Agent[ScraperConfig]):
    """Reports each new SEC filing of the listed companies once, also across restarts."""

    async def run(self) -> None:
        config = self.config
        edgar = Edgar(config.url, config.tickers_url, config.user_agent, self.context)
        while True:
            await asyncio.sleep(max(self.memory.get("blocked_until", 0) - time.time(), 0))
            for company in config.companies:
                try:
                    await self._poll(edgar, await edgar.cik(company))
                except Blocked as error:
                    log.error("EDGAR is left alone for ten minutes", name=self.name, error=str(error))
                    self.memory["blocked_until"] = time.time() + BLOCKED_FOR
                    await self.save()
                    break
                except PluginError as error:
                    log.error("filings were not read", name=self.name, company=company, error=str(error))
            await asyncio.sleep(config.every)

    async def _poll(self, edgar: Edgar, cik: int) -> None:
        company = await edgar.company(cik)
        # A filing is known by its number, not by a date: the SEC publishes letters weeks after theirs.
        # Numbers are kept from the first day that the first page holds whole.
        first_day = min((filing.date for filing in company.recent), default="")
        if any(last_day >= first_day for _, last_day in company.older):
            first_day += "+"  # sorts just after that day
        since = self.config.since
        start = {
            "from": str(since) if since else first_day,
            "seen": {} if since else {filing.accession: filing.date for filing in company.recent},
        }
        known = self.memory.setdefault("companies", {}).setdefault(str(cik), start)
        filings = list(company.recent)
        for name, last_day in company.older:
            if last_day >= known["from"]:
                filings += await edgar.page(cik, name)
        for filing in sorted(filings, key=lambda filing: (filing.date, filing.accepted)):
            if filing.date >= known["from"] and filing.accession not in known["seen"]:
                await self._report(edgar, company, filing)
                known["seen"][filing.accession] = filing.date
        known["from"] = max(known["from"], first_day)
        known["seen"] = {number: day for number, day in known["seen"].items() if day >= known["from"]}
        await self.save()

    async def _report(self, edgar: Edgar, company: Company, filing: Filing) -> None:
        forms = self.config.forms
        if forms and not {filing.form.upper(), filing.form.upper().removesuffix("/A")} & set(forms):
            return
        summary = f"{company.name} filed form {filing.form} on {filing.date}"
        is_8k = filing.form.upper().startswith("8-K")
        items = re.findall(r"\d\.\d\d", filing.items) if is_8k else []
        if items:
            summary += ": " + "; ".join(current_report.ITEMS.get(item, f"Item {item}") for item in items)
        texts = await self._texts(edgar, filing) if is_8k and self.config.max_text_chars else {}
        await self.emit(
            "filing",
            labels={
                "cik": str(filing.cik),
                "symbol": company.ticker,
                "form": filing.form,
                "accession": filing.accession,
            },
            annotations={"summary": summary, "url": filing.url, **texts},
            data={
                "company": company.name,
                "filing_date": filing.date,
                "accepted": filing.accepted,
                "items": items,
            },
            id=filing.accession,
        )

    async def _texts(self, edgar: Edgar, filing: Filing) -> dict[str, str]:
        """A document that cannot be read does not hold up the news that there is one."""
        texts = {}
        try:
            document = await edgar.document(filing, filing.document)
            texts["text"] = await asyncio.to_thread(current_report.body_of, document)
            if name := await asyncio.to_thread(current_report.press_release_in, document):
                release = await edgar.document(filing, name)
                texts["press_release"] = await asyncio.to_thread(current_report.text_of, release)
        except Blocked:
            raise
        except PluginError as error:
            texts["error"] = str(error)
        limit = self.config.max_text_chars
        return {key: text if len(text) <= limit else text[: limit - 1] + "…" for key, text in texts.items()}
