"""The source `news`: polls an RSS or Atom feed, and gives each item once, as a signal with its sentiment."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urljoin, urlsplit

from pydantic import Field

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import Duration, HttpUrl
from standwatch.markets import headlines, news_feed
from standwatch.markets.alpaca import rfc3339
from standwatch.markets.analysis import sentiment
from standwatch.markets.feeds.feed import DAY, Symbol
from standwatch.model import Json
from standwatch.plugin import Context, Entry, PluginError, Stream, Transient
from standwatch.spec import limits, secrets

_TITLE, _TEXT = 300, 1_000  # characters
_EXCHANGE = r"(?i:NYSE(?: American| Arca)?|NASDAQ\w{0,2}|AMEX|CBOE|OTC\w{0,4}|TSXV?|LSE|ASX|XETRA)"
_SENT_BACK = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class NewsConfig(HttpConfig):
    url: HttpUrl
    """An RSS or Atom feed."""
    every: Duration = Field(300, gt=0)
    """The pause between two requests."""
    max_age: Duration = Field(DAY, gt=0)
    """An item that was published longer ago is passed over. One with no date never is."""
    symbols: dict[Symbol, list[str]] = Field(default_factory=dict)
    """The symbols to look for, each with its other names, as in `{AAPL: [Apple]}`."""
    symbol: Symbol | None = None
    """For a feed about one company: every item is about this symbol."""


class NewsSource(Stream[NewsConfig]):
    """Gives each new item of an RSS or Atom feed once, as `news`. Its value is its sentiment, from -1 to 1."""

    def __init__(self, config: NewsConfig, context: Context | None = None) -> None:
        super().__init__(config, context)
        self._key = f"news:seen:{self.context.name}"
        self._due = 0.0
        self._failure: PluginError | None = None
        self._conditions: dict[str, str] = {}
        self._listed: dict[str, Any] = {}
        self._waiting: list[str] = []

    async def read(self) -> list[Entry]:
        if not self._waiting:
            await asyncio.sleep(min(max(self._due - time.monotonic(), 0), 1))
            if time.monotonic() >= self._due:
                await self._poll()
        if self._failure:  # until the next request, so that health shows it and the site is left alone
            raise self._failure.with_traceback(None)
        batch = self._waiting[: limits.SIGNALS_PER_RUN]
        return await asyncio.to_thread(lambda: [Entry(id, self._signal(id)) for id in batch])

    async def acknowledge(self, entries: Sequence[Entry]) -> None:
        done = [entry.id for entry in entries]

        def with_these(seen: Json) -> Json:
            # What the feed still lists is forgotten last.
            ids = sorted(dict.fromkeys([*(seen or ()), *done]), key=self._listed.__contains__)
            return ids[-news_feed.MOST_ITEMS :]

        await headlines.keep(self.context.state, [secrets.mask(entry.body) for entry in entries])
        await self.context.state.update(self._key, with_these)
        self._waiting = [id for id in self._waiting if id not in done]

    async def _poll(self) -> None:
        self._due, self._failure = time.monotonic() + self.config.every, None
        try:
            http = Http(self.config, self.context)
            headers = {"User-Agent": "Standwatch", **self._conditions}
            reply = await http.read(self.config.url, check=False, headers=headers)
            if reply.status == 304:
                return
            self._listed = await asyncio.to_thread(news_feed.items, reply.check_read())
        except PluginError as error:
            self._failure = error
            if isinstance(error, Transient) and error.retry_after:
                self._due = max(self._due, time.monotonic() + error.retry_after)
            return
        seen, now = set(await self.context.state.get(self._key) or ()), time.time()
        dated = {
            id: news_feed.published(item) or now
            for id, item in reversed(self._listed.items())
            if id not in seen
        }
        self._waiting = sorted(
            (id for id in dated if now - dated[id] <= self.config.max_age), key=dated.__getitem__
        )
        self._conditions = {
            ask: reply.headers[told] for told, ask in _SENT_BACK.items() if told in reply.headers
        }

    def _signal(self, id: str) -> dict[str, Json]:
        item = self._listed[id]
        text = news_feed.plain(item.get("summary_detail") or next(iter(item.get("content", ())), None), _TEXT)
        title = news_feed.plain(item.get("title_detail"), _TITLE) or text[:_TITLE]
        # The title is about the news. The text often adds background, so it only speaks if the title does not.
        tone = sentiment.labelled(sentiment.score(title) or sentiment.score(text))
        symbols = self._symbols(f"{title} {text}")
        return {
            "signal": "news",
            "value": tone["score"],
            "labels": {
                "item": id,
                "sentiment": tone["label"],
                "symbol": symbols[0] if len(symbols) == 1 else "",
            },
            "annotations": {
                "summary": title,
                "text": text,
                "url": _address(item.get("link", ""), self.config.url),
            },
            "data": {
                "symbols": symbols,
                "published": rfc3339(min(news_feed.published(item) or time.time(), time.time())),
            },
        }

    def _symbols(self, text: str) -> list[str]:
        if self.config.symbol:
            return [self.config.symbol]
        return [symbol for symbol, names in self.config.symbols.items() if _names(text, symbol, names)]


def _names(text: str, symbol: str, names: Sequence[str]) -> bool:
    """Case counts, as Apple is no apple. A short symbol is also a word, so it needs a mark: $A, (A) or NYSE: A."""
    ticker = re.escape(symbol)
    if len(symbol) <= 2:
        ticker = rf"(?:\$|{_EXCHANGE}: ?){ticker}|(?<=\(){ticker}(?=(?:\.[A-Z]{{1,2}})?\))"
    spellings = [ticker, *(re.escape(name) for name in names if name)]
    return bool(re.search(rf"(?<!\w)(?:{'|'.join(spellings)})(?!\w)", text))


def _address(link: str, feed_url: str) -> str:
    """A relative link is completed from the feed's host alone, since the rest of its address may hold a token."""
    feed = urlsplit(feed_url)
    try:
        whole = link and urljoin(f"{feed.scheme}://{feed.netloc.rpartition('@')[2]}/", link)
    except ValueError:
        return ""
    return whole[:2000] if re.match("https?://", whole) else ""
