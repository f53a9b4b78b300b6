"""A stand-in for Alpaca. It follows its OpenAPI files, and test_alpaca.py reads it with Alpaca's own SDK."""

import time
import uuid
from datetime import datetime
from decimal import Decimal

from aiohttp import web

from tests.markets.standins import StandIn, iso


class Alpaca(StandIn):
    KEYS = {"key_id": "PKTESTKEYID", "secret_key": "test-secret-key"}  # noqa: RUF012

    def __init__(self):
        self.cash, self.positions, self.orders = Decimal(100_000), {}, []
        self.prices, self.price_age = {"AAPL": 200.0, "MSFT": 50.0, "BTC/USD": 40_000.0}, 1
        self.costs = {}
        self.bars = {}  # symbol: [(day, close, adjusted close)]
        self.fills = True
        self.after_order = None  # may return another answer for an order that was taken
        self.before_order = None
        self.before_cancel = None
        self.history = []  # (time, equity)

    @property
    def config(self):
        feed = {"type": "alpaca", "url": self.url, **self.KEYS}
        return {"broker": "alpaca", "alpaca": {"url": self.url, **self.KEYS}, "prices": feed}

    def refusal(self, request):
        sent = [request.headers.get(name) for name in ("APCA-API-KEY-ID", "APCA-API-SECRET-KEY")]
        if sent != list(self.KEYS.values()):
            return web.json_response({"message": "unauthorized."}, status=401)

    def routes(self):
        return [
            web.get("/v2/account", self._account),
            web.get("/v2/positions", self._positions),
            web.get("/v2/orders", self._list),
            web.post("/v2/orders", self._submit),
            web.delete("/v2/orders/{id}", self._cancel),
            web.get("/v2/account/portfolio/history", self._history),
            web.get("/v2/orders:by_client_order_id", self._by_client_id),
            web.get("/v2/stocks/bars", self._bars),
            web.get("/v1beta3/crypto/us/bars", self._bars),
            web.get("/v2/stocks/trades/latest", self._latest),
            web.get("/v1beta3/crypto/us/latest/trades", self._latest),
        ]

    def take(self, body):
        now = iso(time.time())
        order = {
            **dict.fromkeys(
                ("limit_price", "stop_price", "notional", "qty", "filled_avg_price", "filled_at")
            ),
            **dict.fromkeys(("created_at", "updated_at", "submitted_at"), now),
            "id": str(uuid.uuid4()),
            "client_order_id": str(uuid.uuid4()),
            "asset_class": "crypto" if "/" in body["symbol"] else "us_equity",
            "order_class": "",
            "extended_hours": False,
            "filled_qty": "0",
            "status": "accepted",
            **body,
        }
        self.orders.append(order)
        return order

    def fill(self, order):
        price = Decimal(str(self.prices[order["symbol"]]))
        qty = Decimal(order["qty"]) * (1 if order["side"] == "buy" else -1)
        self.cash -= qty * price
        self.positions[order["symbol"]] = self.positions.get(order["symbol"], 0) + qty
        order.update(status="filled", filled_qty=order["qty"], filled_avg_price=str(price))
        if not self.positions[order["symbol"]]:
            del self.positions[order["symbol"]]
        for leg in order.get("legs") or ():
            leg["status"] = "new"

    def _open(self, symbol, side):
        mine = (o for o in self.orders if (o["symbol"], o["side"]) == (symbol, side))
        return [order for order in mine if order["status"] in ("accepted", "new")]

    def _objection(self, body):
        """The rules of Alpaca's manual, with the messages that its users have reported."""
        symbol, qty, tif, simple = (
            body["symbol"],
            Decimal(body["qty"]),
            body["time_in_force"],
            "stop_loss" not in body,
        )
        if "/" in symbol:
            if tif not in ("gtc", "ioc"):
                return 422, "invalid crypto time_in_force"
            if body["type"] == "stop":
                return 422, "invalid order type for crypto order"
            if not simple:
                return 422, "crypto orders not allowed for advanced order_class: oto"
        elif qty % 1 and (tif != "day" or not simple):
            return 422, f"fractional orders must be {'simple' if tif == 'day' else 'DAY'} orders"
        elif any(Decimal(body.get(key, 0)) % Decimal("0.01") for key in ("limit_price", "stop_price")):
            return 422, "sub-penny increment does not fulfill minimum pricing criteria"
        opposite = self._open(symbol, "sell" if body["side"] == "buy" else "buy")
        if simple and any({body["type"], each["type"]} & {"market", "stop"} for each in opposite):
            return 403, "potential wash trade detected. use complex orders"
        offered = sum(Decimal(each["qty"]) for each in self._open(symbol, "sell"))
        if body["side"] == "sell" and qty > self.positions.get(symbol, 0) - offered:
            return 403, "insufficient qty available for order"
        if (
            body["side"] == "buy"
            and qty * Decimal(str(body.get("limit_price") or self.prices[symbol])) > self.cash
        ):
            return 403, "insufficient buying power"

    def _value(self, symbol):
        return self.positions[symbol] * Decimal(str(self.prices[symbol]))

    async def _account(self, request):
        equity = self.cash + sum(map(self._value, self.positions))
        fixed = {"id": str(uuid.uuid4()), "account_number": "PA0", "status": "ACTIVE"}
        return web.json_response({**fixed, "cash": str(self.cash), "equity": str(equity)})

    async def _positions(self, request):
        held = [
            {
                "asset_id": str(uuid.uuid4()),
                "symbol": symbol.replace("/", ""),
                "exchange": "CRYPTO" if "/" in symbol else "NASDAQ",
                "asset_class": "crypto" if "/" in symbol else "us_equity",
                "side": "long",
                "qty": str(qty),
                "avg_entry_price": str(self.prices[symbol]),
                "cost_basis": str(self.costs.get(symbol) or self._value(symbol)),
                "market_value": str(self._value(symbol)),
            }
            for symbol, qty in self.positions.items()
        ]
        return web.json_response(held)

    async def _list(self, request):
        query, ended = request.query, ("filled", "canceled", "expired", "rejected")
        after = datetime.fromisoformat(query.get("after", "1970-01-01T00:00:00Z"))
        found = [
            order
            for order in reversed(self.orders)
            if (query.get("status") == "all" or order["status"] not in ended)
            and datetime.fromisoformat(order["submitted_at"]) > after
            and order["submitted_at"] < query.get("until", "9")
        ]
        return web.json_response(found[: min(int(query.get("limit", 50)), 500)])

    async def _submit(self, request):
        body = await request.json()
        if self.before_order and (answer := self.before_order(body)) is not None:
            return answer
        known = {
            "symbol",
            "qty",
            "side",
            "type",
            "time_in_force",
            "limit_price",
            "stop_price",
            "client_order_id",
            "order_class",
            "stop_loss",
        }
        well_formed = {"type", "time_in_force"} <= body.keys() <= known and len(
            body["client_order_id"]
        ) <= 128
        if not well_formed:
            return web.json_response(
                {"code": 40010000, "message": "request body format is invalid"}, status=422
            )
        if any(order["client_order_id"] == body["client_order_id"] for order in self.orders):
            return web.json_response(
                {"code": 40010001, "message": "client_order_id must be unique"}, status=422
            )
        if objection := self._objection(body):
            status, message = objection
            return web.json_response({"code": status * 100_000 + 10_000, "message": message}, status=status)
        stop = body.pop("stop_loss", None)
        order = self.take({key: str(value) for key, value in body.items()})
        if stop and body["order_class"] == "oto":
            same = {key: order[key] for key in ("symbol", "qty", "time_in_force", "order_class")}
            order["legs"] = [self.take(same | stop | {"side": "sell", "type": "stop", "status": "held"})]
        accepted = web.json_response(order)
        if self.fills and body["type"] == "market":
            self.fill(order)
        other = self.after_order and self.after_order(order)
        return accepted if other is None else other

    async def _cancel(self, request):
        order = next(order for order in self.orders if order["id"] == request.match_info["id"])
        if self.before_cancel:
            self.before_cancel(order)
        if order["status"] not in ("accepted", "new", "held"):
            return web.json_response({"code": 42210000, "message": "order is not cancelable"}, status=422)
        order["status"] = "pending_cancel"
        for each in (order, *(order.get("legs") or ())):
            self.loop.call_later(0.02, each.update, {"status": "canceled"})
        return web.Response(status=204)

    async def _history(self, request):
        times, equity = zip(*self.history, strict=True) if self.history else ((), ())
        zeros = [0] * len(times)
        return web.json_response(
            {
                "timestamp": times,
                "equity": equity,
                "profit_loss": zeros,
                "profit_loss_pct": zeros,
                "timeframe": "1D",
            }
        )

    async def _by_client_id(self, request):
        for order in self.orders:
            if order["client_order_id"] == request.query["client_order_id"]:
                return web.json_response(order)
        return web.json_response({"code": 40410000, "message": "order not found"}, status=404)

    async def _bars(self, request):
        query, symbol = request.query, request.query["symbols"]
        rows = [
            {"t": f"{day}T05:00:00Z", **dict.fromkeys("ohlc", closes[query.get("adjustment") == "all"])}
            | {"v": 1000, "n": 10, "vw": closes[0]}
            for day, *closes in self.bars.get(symbol, ())
            if query["start"] <= f"{day}T05:00:00Z" <= query.get("end", "9")
        ]
        start = int(query.get("page_token", 0))  # a page may hold fewer than `limit`
        more = str(start + 2) if start + 2 < len(rows) else None
        return web.json_response(
            {"bars": {symbol: rows[start : start + 2]} if rows else {}, "next_page_token": more}
        )

    async def _latest(self, request):
        symbol = request.query["symbols"]
        trade = {"t": iso(time.time() - self.price_age), "s": 1, "i": 1, "x": "V", "c": ["@"], "z": "C"}
        known = {symbol: trade | {"p": self.prices[symbol]}} if symbol in self.prices else {}
        return web.json_response({"trades": known})
