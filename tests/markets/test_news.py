import time
from email.utils import formatdate

import pytest
from aiohttp import web

from standwatch.markets.news import NewsConfig, NewsSource
from standwatch.plugin import Permanent, Transient
from tests.markets.shared import call
from tests.markets.standins import StandIn


class Publisher(StandIn):
    body, status = b"", 200

    def rss(self, *items):
        """Each is an id, a title and an age in hours."""
        listed = "".join(
            f"<item><guid>{id}</guid><title>{title}</title><link>https://news.example.com/{id}</link>"
            f"<pubDate>{formatdate(time.time() - hours * 3600)}</pubDate></item>"
            for id, title, hours in items
        )
        self.body = f'<rss version="2.0"><channel><title>Wire</title>{listed}</channel></rss>'.encode()

    def routes(self):
        async def feed(request):
            tag = f'"{hash(self.body)}"'
            self.answered = 304 if request.headers.get("If-None-Match") == tag else self.status
            return web.Response(
                status=self.answered, body=self.body, headers={"ETag": tag}, content_type="text/xml"
            )

        return [web.get("/", feed)]


@pytest.fixture
def publisher():
    with Publisher() as server:
        yield server


def source(publisher, context, **keys):
    return NewsSource(NewsConfig(**{"url": publisher.url, "every": "1ms", **keys}), context)


async def titles(news):
    entries = await news.read()
    await news.acknowledge(entries)
    return [entry.body["annotations"]["summary"] for entry in entries]


async def test_each_item_comes_once_oldest_first_also_across_restarts(publisher, context):
    publisher.rss(("b", "Second", 1), ("a", "First", 2), ("z", "Last week's", 170))
    news = source(publisher, context)
    assert await news.read() == await source(publisher, context).read() != []  # not committed yet
    assert await titles(news) == ["First", "Second"]
    assert (await titles(news), publisher.answered) == ([], 304)
    publisher.rss(("c", "Third", 0), ("b", "Second, corrected", 0))
    assert await titles(source(publisher, context)) == ["Third"]
    publisher.rss(("a", "First", 2))
    assert await titles(source(publisher, context)) == []


async def test_atom_in_another_encoding_gives_plain_text_and_the_symbols(publisher, context):
    publisher.body = """<?xml version="1.0" encoding="ISO-8859-1"?><feed xmlns="http://www.w3.org/2005/Atom">
    <entry><id>1</id><title type="html">Nestlé &amp;amp; &lt;b&gt;Ford&lt;/b&gt; (F): a statement</title>
    <link href="javascript:alert(1)"/><content type="html">&lt;p&gt;A fall in apple sales.&lt;/p&gt;
    &lt;script&gt;x()&lt;/script&gt;</content></entry></feed>""".encode("latin-1")
    symbols = {"NESN": ["Nestlé"], "F": [], "A": [], "AAPL": ["Apple"]}
    (entry,) = await source(publisher, context, symbols=symbols).read()
    told = {"summary": "Nestlé & Ford (F): a statement", "text": "A fall in apple sales.", "url": ""}
    assert entry.body["annotations"] == told
    assert (entry.body["data"]["symbols"], entry.body["labels"]["sentiment"]) == (["NESN", "F"], "negative")


@pytest.mark.parametrize(
    ("status", "body", "error", "message"),
    [
        (200, b"<html><body>Sign in</body></html>", Permanent, "did not answer with RSS or Atom: <html>"),
        (200, b"", Permanent, "did not answer with RSS or Atom"),
        (503, b"busy", Transient, "503"),
    ],
)
async def test_a_failure_stands_until_the_next_request(publisher, context, status, body, error, message):
    publisher.status, publisher.body = status, body
    news = source(publisher, context, every="1h" if status == 503 else "1ms")
    for _ in range(2):
        with pytest.raises(error, match=message):
            await news.read()
    assert len(publisher.requests) == (1 if status == 503 else 2)


async def test_the_sentiment_tool_reads_a_symbols_headlines(publisher, context):
    publisher.rss(("a", "Apple misses estimates", 3), ("b", "Apple shares fall", 2), ("c", "IBM soars", 1))
    await titles(source(publisher, context, symbols={"AAPL": ["Apple"], "IBM": []}))
    found = await call("analyze_sentiment", context=context, symbol="aapl")
    assert found["sentiment"]["label"] == "negative"
    assert [each["title"] for each in found["latest"]] == ["Apple shares fall", "Apple misses estimates"]
    with pytest.raises(Permanent, match="has named MSFT in the last 3 days"):
        await call("analyze_sentiment", context=context, symbol="MSFT")


def document(*items):
    listed = "".join(f"<item>{each}</item>" for each in items)
    return f'<rss version="2.0"><channel>{listed}</channel></rss>'.encode()


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("AT&T lifts the S&P", "AT&T lifts the S&P"),
        ("<![CDATA[AT&T's <b>Q</b>3<br>call]]>", "AT&T's Q3 call"),
        ("Up &#55357;&#56960; &#99999999999; &#x20AC;5", "Up €5"),
        ("Red \x1b\0 \u202ealert", "Red alert"),
    ],
)
async def test_a_title_in_broken_xml_is_read_as_it_was_meant(publisher, context, written, title):
    publisher.body = document(f"<title>{written}</title>", "")
    assert await titles(source(publisher, context)) == [title]


async def test_an_item_that_was_cut_off_comes_whole_with_the_next_answer(publisher, context):
    whole = document("<guid>1</guid><title>Acme falls</title><link>/a/1</link>")
    publisher.body = whole[: whole.index(b"falls")]
    news = source(publisher, context, url=f"{publisher.url}/?token=hidden")
    with pytest.raises(Transient, match="cut off"):
        await news.read()
    publisher.body = whole
    (entry,) = await news.read()
    assert entry.body["annotations"] == {"summary": "Acme falls", "text": "", "url": f"{publisher.url}/a/1"}


async def test_a_short_symbol_is_not_found_in_ordinary_words(publisher, context):
    said = ["UPDATE: A bank fails", "A jet (F-35) sale (A big one)", "Ford (F.N)", "Agilent (NYSE:A)"]
    publisher.body = document(*(f"<title>{each}</title>" for each in said))
    entries = await source(publisher, context, symbols={"A": [], "F": []}).read()
    assert [entry.body["data"]["symbols"] for entry in entries[::-1]] == [[], [], ["F"], ["A"]]
