"""Reads SEC EDGAR within its rules: a User-Agent that names the caller, and under 10 requests a second."""

import asyncio
import re
from dataclasses import dataclass
from urllib.parse import quote, urljoin
from weakref import WeakKeyDictionary

from standwatch.adapters.http.client import Http, HttpConfig, Reply
from standwatch.model import Json
from standwatch.plugin import Context, Permanent, PluginError

BLOCKED_FOR = 600.0
_GAP = 0.125
# The limit is on the caller, so all scrapers take turns, whichever sandbox they are in.
_TURNS: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class Blocked(PluginError):
    """EDGAR is rate-limiting us. A further request within ten minutes extends the block."""


@dataclass(frozen=True, slots=True)
class Filing:
    cik: int
    accession: str
    form: str
    date: str
    accepted: str
    document: str
    items: str
    """Of an 8-K, as in "2.02,9.01"."""

    @property
    def url(self) -> str:
        return f"https://www.sec.gov{self.path(self.document)}"

    def path(self, document: str) -> str:
        folder = quote(self.accession.replace("-", ""), safe="")
        return f"/Archives/edgar/data/{self.cik}/{folder}/{quote(document)}"


@dataclass(frozen=True, slots=True)
class Company:
    name: str
    ticker: str
    recent: list[Filing]
    older: list[tuple[str, str]]
    """The further pages: each one's name and its last filing date."""


class Edgar:
    def __init__(self, url: str, tickers_url: str, user_agent: str, context: Context) -> None:
        self._url, self._tickers_url = url.rstrip("/"), tickers_url
        self._http = Http(HttpConfig(headers={"User-Agent": user_agent}), context)
        self._turn = _TURNS.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        self._ciks: dict[str, int] = {}

    async def cik(self, company: str) -> int:
        if number := re.fullmatch(r"(?:CIK)?(\d+)", company):
            return int(number[1])
        ticker = company.replace(".", "-")
        if ticker not in self._ciks:
            listed = (await self._get(self._tickers_url)).values()
            self._ciks = {entry["ticker"]: int(entry["cik_str"]) for entry in listed}
        if ticker not in self._ciks:
            raise Permanent(f"EDGAR lists no ticker {company}. Give the company's CIK")
        return self._ciks[ticker]

    async def company(self, cik: int) -> Company:
        reply = await self._get(f"{self._url}/submissions/CIK{cik:010d}.json")
        older = [(page["name"], page["filingTo"]) for page in reply["filings"].get("files", ())]
        ticker = next(iter(reply.get("tickers") or ()), None) or ""
        return Company(reply["name"], ticker, _filings(cik, reply["filings"]["recent"]), older)

    async def page(self, cik: int, name: str) -> list[Filing]:
        return _filings(cik, await self._get(f"{self._url}/submissions/{quote(name, safe='')}"))

    async def document(self, filing: Filing, name: str) -> bytes:
        """The archive is on the same host as the list of tickers."""
        return (await self._read(urljoin(self._tickers_url, filing.path(name)))).body

    async def _get(self, url: str) -> Json:
        return (await self._read(url)).json()

    async def _read(self, url: str) -> Reply:
        async with self._turn:
            await asyncio.sleep(_GAP)
            reply = await self._http.read(url, check=False)
        if reply.status in (403, 429):
            raise Blocked(
                f"{reply.request} answered {reply.status}: too many requests, or a refused user_agent"
            )
        return reply.check_read()


def _filings(cik: int, columns: Json) -> list[Filing]:
    names = ("accessionNumber", "form", "filingDate", "acceptanceDateTime", "primaryDocument", "items")
    return [Filing(cik, *row) for row in zip(*(columns[name] for name in names), strict=True)]
