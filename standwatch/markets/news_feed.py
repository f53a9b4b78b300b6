"""Reads an RSS or Atom document for the source `news`, also when its XML is not well formed."""

import calendar
import io
import re
from collections.abc import Mapping
from typing import Any
from xml.sax import SAXException

import feedparser
from bs4 import BeautifulSoup
from feedparser.encodings import convert_to_utf8

from standwatch.adapters.http.client import Reply
from standwatch.model import digest
from standwatch.plugin import Permanent, Transient

MOST_ITEMS = 5_000
_REFERENCE = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?:#(\d+|[xX][\da-fA-F]+);?|\w+;)?", re.DOTALL)
_END = re.compile(rb"(?i)</(?:\w+:)?(?:rss|feed|rdf)\s*>")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_INLINE = ["a", "abbr", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"]


def items(reply: Reply) -> dict[str, Any]:
    """By their ids. Given bytes or text, feedparser would try to open them as a file or an address."""
    headers = {"content-type": reply.headers.get("content-type", "application/xml")}
    document = _REFERENCE.sub(_repaired, convert_to_utf8(headers, reply.body, {}))
    feed = feedparser.parse(io.BytesIO(document), sanitize_html=False)
    if not feed.get("version"):
        raise Permanent(
            f"{reply.request} did not answer with RSS or Atom: {' '.join(reply.excerpt(100).split())}"
        )
    if isinstance(feed.get("bozo_exception"), SAXException) and not _END.search(document):
        # Half an item would count as seen, and the whole one would never be given.
        raise Transient(f"{reply.request} answered with a feed that is cut off")
    if len(feed.entries) > MOST_ITEMS:
        raise Permanent(f"{reply.request} lists {len(feed.entries):,} items, and the limit is {MOST_ITEMS:,}")
    return {
        digest(item.get("id") or [item.get("link"), item.get("title") or item.get("summary")])[:16]: item
        for item in feed.entries
        if item.get("title") or item.get("summary")
    }


def _repaired(found: re.Match[bytes]) -> bytes:
    """feedparser reads a bare AT&T as "AT&T;", and raises on a reference that is no character, as half an emoji."""
    if found[0] == b"&":
        return b"&amp;"
    if not (digits := found[1]):
        return found[0]
    code = int(digits[1:17], 16) if digits[0] in b"xX" else int(digits[:16])
    return found[0] if len(digits) <= 16 and (code < 0xD800 or 0xDFFF < code < 0x110000) else b""


def published(item: Mapping[str, Any]) -> float | None:
    moment = dict(item).get("published_parsed") or dict(item).get("updated_parsed")
    return calendar.timegm(moment) if moment else None


def plain(detail: Mapping[str, str] | None, limit: int) -> str:
    text = detail["value"][: 50 * limit] if detail else ""
    if detail and "html" in detail["type"]:
        page = BeautifulSoup(f"<p>{text}", "html.parser")
        for tag in page.find_all(_INLINE):  # these part no words
            tag.unwrap()
        page.smooth()
        text = page.get_text(" ")
    return " ".join(_CONTROL.sub(" ", text).split())[:limit]
