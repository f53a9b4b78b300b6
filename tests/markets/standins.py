"""Stand-ins on loopback for services that cannot be run here.

The exchange speaks Bitvavo's protocol to the real CCXT. EDGAR follows the SEC's description of its API.
"""

import asyncio
import threading
import time
import uuid
from datetime import UTC, datetime

from aiohttp import web


def iso(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")


class StandIn:
    """Serves on a thread of its own, so that it outlives a test's event loop and a killed client."""

    def __enter__(self):
        self.requests = []
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.call(self._start())
        return self

    def __exit__(self, *error):
        self.call(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def refusal(self, request):
        return None

    async def _start(self):
        @web.middleware
        async def record(request, handler):
            self.requests.append((time.monotonic(), request.method, request.path))
            refusal = self.refusal(request)
            return await handler(request) if refusal is None else refusal

        app = web.Application(middlewares=[record])
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"


class Exchange(StandIn):
    """One market, BTC/EUR."""

    def __init__(self):
        self.candles = {"1m": [], "1d": []}  # [start in ms, open, high, low, close, volume]
        self.sockets, self.trades, self.last = [], [], 100.0
        self.dates_its_ticker = True

    @property
    def config(self):
        api = {"public": self.url, "private": self.url, "ws": self.url.replace("http", "ws") + "/ws"}
        return {"exchange": "bitvavo", "urls": {"api": api}}

    def routes(self):
        market = {"market": "BTC-EUR", "status": "trading", "base": "BTC", "quote": "EUR", "tickSize": "0.01"}
        return [
            web.get("/v2/markets", _answers(lambda: [market | {"quantityDecimals": 8}])),
            web.get("/v2/assets", _answers(list)),
            web.get("/v2/BTC-EUR/trades", _answers(lambda: self.trades[::-1])),
            web.get("/v2/BTC-EUR/candles", self._candles),
            web.get("/v2/ticker/24h", _answers(self._ticker)),
            web.get("/ws", self._stream),
        ]

    def trade(self, price, at, side="buy", amount=1):
        trade = {"id": str(uuid.uuid4()), "timestamp": int(at * 1000), "side": side}
        self.trades.append(trade | {"price": str(price), "amount": str(amount)})
        self.call(self._send({"event": "trade", "market": "BTC-EUR", **self.trades[-1]}))

    def hang_up(self):
        for socket in list(self.sockets):
            self.sockets.remove(socket)
            asyncio.run_coroutine_threadsafe(socket.close(), self.loop)

    def _ticker(self):
        at = {"timestamp": int(time.time() * 1000)} if self.dates_its_ticker else {}
        return {"market": "BTC-EUR", "last": str(self.last), **at}

    async def _send(self, message):
        for socket in self.sockets:
            if not socket.closed:
                await socket.send_json(message)

    async def _candles(self, request):
        query = request.query
        span = range(int(query.get("start", 0)), int(query.get("end", 2**62)))
        rows = [[row[0], *map(str, row[1:])] for row in self.candles[query["interval"]] if row[0] in span]
        return web.json_response(rows[::-1][: int(query.get("limit", 1440))])

    async def _stream(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for _ in socket:
            await socket.send_json({"event": "subscribed", "subscriptions": {"trades": ["BTC-EUR"]}})
            self.sockets.append(socket)
        self.sockets = [other for other in self.sockets if other is not socket]
        return socket


class Edgar(StandIn):
    """One company. As in EDGAR, the first page holds the newest filings and the rest are on another."""

    USER_AGENT = "Example Fund ops@example.com"

    def __init__(self):
        self.filings, self.page_size, self.blocks = [], 5, False
        self.items, self.documents = {}, {}

    @property
    def config(self):
        return {"url": self.url, "tickers_url": f"{self.url}/files/company_tickers.json"} | {
            "user_agent": self.USER_AGENT
        }

    def file(self, form, day, items="", **documents):
        number = f"0000320193-24-{len(self.filings):06d}"
        self.items[number] = items
        self.documents |= {(number.replace("-", ""), f"{name}.htm"): text for name, text in documents.items()}
        self.filings = sorted([*self.filings, (day, number, form)], reverse=True)
        return number

    def refusal(self, request):
        if self.blocks or request.headers.get("User-Agent") != self.USER_AGENT:
            return web.Response(status=403, text="<html>Request Rate Threshold Exceeded</html>")

    def routes(self):
        tickers = {"0": {"cik_str": 320193, "ticker": "AAPL", "title": "Apple Inc."}}
        return [
            web.get("/files/company_tickers.json", _answers(lambda: tickers)),
            web.get("/Archives/edgar/data/320193/{folder}/{name}", self._document),
            web.get("/submissions/CIK0000320193.json", _answers(self._company)),
            web.get(
                "/submissions/CIK0000320193-submissions-001.json",
                _answers(lambda: self._columns(self.filings[self.page_size :])),
            ),
        ]

    async def _document(self, request):
        text = self.documents.get((request.match_info["folder"], request.match_info["name"]))
        return web.Response(status=200 if text else 404, text=text, content_type="text/html")

    def _company(self):
        recent, older = self.filings[: self.page_size], self.filings[self.page_size :]
        page = {"name": "CIK0000320193-submissions-001.json", "filingCount": len(older)}
        files = [page | {"filingFrom": older[-1][0], "filingTo": older[0][0]}] if older else []
        filings = {"recent": self._columns(recent), "files": files}
        return {"cik": "320193", "name": "Apple Inc.", "tickers": ["AAPL"], "filings": filings}

    def _columns(self, filings):
        return {
            "accessionNumber": [number for _, number, _ in filings],
            "filingDate": [day for day, _, _ in filings],
            "acceptanceDateTime": [f"{day}T16:30:00.000Z" for day, _, _ in filings],
            "form": [form for _, _, form in filings],
            "items": [self.items[number] for _, number, _ in filings],
            "primaryDocument": ["report.htm"] * len(filings),
        }


def _answers(body):
    async def handler(request):
        return web.json_response(body())

    return handler
