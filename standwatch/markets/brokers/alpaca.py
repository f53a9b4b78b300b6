"""Orders through Alpaca's Trading API.

Alpaca rejects a client order id that it has seen, and does not replay the answer. That makes sending
again safe, and means that the first answer has to be fetched by the id.
"""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from standwatch.adapters.http.client import GATEWAY_ERRORS, OutcomeUnknown
from standwatch.fields import HttpUrl
from standwatch.markets.alpaca import AlpacaKeys, instant, rfc3339
from standwatch.markets.brokers import alpaca_rules
from standwatch.markets.brokers.account import ZERO, Account, Broker, Placed, Position, Ticket
from standwatch.markets.brokers.sending import Sending
from standwatch.markets.feeds.feed import Feed
from standwatch.model import Json, digest
from standwatch.plugin import Context, Permanent, Transient

_PAGE = 500
_LONGEST_ID = 128
_ENDED = {"filled", "canceled", "expired", "replaced", "rejected"}  # any other status may still fill


class AlpacaAccount(AlpacaKeys):
    live: bool = False
    """True trades real money. False uses Alpaca's paper account."""
    url: HttpUrl | None = None
    """The Trading API, if it is not Alpaca's own."""

    @property
    def address(self) -> str:
        return (self.url or f"https://{'api' if self.live else 'paper-api'}.alpaca.markets").rstrip("/")

    @property
    def label(self) -> str:
        """By where the orders go. Behind another address there may be real money, whatever `live` says."""
        host = (urlsplit(self.address).hostname or "").rstrip(".")
        if host == "paper-api.alpaca.markets":
            return "alpaca paper"
        return (
            "alpaca LIVE" if self.live or host == "api.alpaca.markets" else f"alpaca at {host} (may be LIVE)"
        )


class AlpacaBroker(Broker):
    def __init__(self, config: AlpacaAccount, context: Context, feed: Feed, day_began: float) -> None:
        self._url = config.address.removesuffix("/v2") + "/v2"
        self._http, self._feed, self._day_began = config.http(context), feed, day_began
        self._sending = Sending(context.shared_state, digest([self._url, config.key_id]))

    async def account(self) -> Account:
        # Orders are read first: one that fills meanwhile is then counted twice, and never missed.
        today, still_open = await asyncio.gather(
            self._orders(status="all", after=rfc3339(self._day_began - 1)), self._orders(status="open")
        )
        account, held = await asyncio.gather(self._get("/account"), self._get("/positions"))
        orders = [await self._valued(order) for order in (today | still_open).values()]
        positions = {
            _symbol(one): Position(
                Decimal(one["qty"]), Decimal(one["cost_basis"]), _number(one, "market_value")
            )
            for one in held
        }
        orders.sort(key=lambda order: order.at)
        return Account(
            Decimal(account["cash"]), _number(account, "equity"), positions, orders, self._day_began
        )

    async def find(self, key: str) -> Placed | None:
        order = await self._order(key)
        return _placed(order) if order else None

    def fit(self, ticket: Ticket) -> Ticket:
        return alpaca_rules.fit(ticket)

    async def cancel(self, key: str) -> None:
        if (order := await self._order(key)) and order["status"] not in _ENDED:
            url = f"{self._url}/orders/{quote(order['id'], safe='')}"
            reply = await self._http.write(url, "DELETE", check=False)
            if reply.status >= 500:
                raise OutcomeUnknown(reply.problem())
            if reply.status != 422:  # it has ended meanwhile, or is being cancelled
                reply.check_write()

    async def curve(self) -> Mapping[date, Decimal]:
        history = await self._get("/account/portfolio/history", period="1A", timeframe="1D")
        days = (
            datetime.fromtimestamp(at, ZoneInfo("America/New_York")).date() for at in history["timestamp"]
        )
        # Before the account was funded, equity is zero or null.
        return {
            day: Decimal(str(equity)) for day, equity in zip(days, history["equity"], strict=True) if equity
        }

    async def _order(self, key: str) -> Json:
        query = {"client_order_id": _client_id(key)}
        reply = await self._http.read(f"{self._url}/orders:by_client_order_id", params=query, check=False)
        return None if reply.status == 404 else reply.check_read().json()

    async def place(
        self, ticket: Ticket, key: str, price: Decimal, check: Callable[[Account], None]
    ) -> Placed:
        ahead = await self._sending.enter(ticket, _client_id(key), price)
        try:
            placed = await self._checked_and_sent(ticket, key, ahead, check)
        except (Permanent, Transient):
            await self._sending.leave(_client_id(key))
            raise
        await self._sending.leave(_client_id(key))
        return placed

    async def _checked_and_sent(
        self, ticket: Ticket, key: str, ahead: Sequence[Placed], check: Callable[[Account], None]
    ) -> Placed:
        account = await self.account()
        # checked after the account is read, so that the limits never count this order itself
        if earlier := await self.find(key):
            return earlier
        arrived = {order.key for order in account.orders}
        check(replace(account, orders=[*account.orders, *(o for o in ahead if o.key not in arrived)]))
        body = ticket.to_json() | {"client_order_id": _client_id(key)}
        body["type"] = body.pop("order_type")
        if ticket.stop_loss:
            body |= {"order_class": "oto", "stop_loss": {"stop_price": body["stop_loss"]}}
        reply = await self._http.write(f"{self._url}/orders", json=body, check=False)
        if reply.status >= 500 and reply.status not in GATEWAY_ERRORS:  # `check_write` sorts those
            raise OutcomeUnknown(reply.problem())
        if reply.status in (403, 422):  # the refusal may only mean that an earlier try has just arrived
            try:
                earlier = await self.find(key)
            except Permanent as error:
                raise OutcomeUnknown(f"{reply.problem()}; then {error}") from error
            if earlier:
                return earlier
        return _placed(reply.check_write().json())

    async def _orders(self, **query: str) -> dict[str, Json]:
        orders: dict[str, Json] = {}
        while True:
            page = await self._get("/orders", limit=str(_PAGE), direction="desc", **query)
            known = len(orders)
            orders |= {order["id"]: order for order in page}
            if len(page) < _PAGE or len(orders) == known:
                return orders
            query["until"] = page[-1]["submitted_at"]

    async def _valued(self, order: Json) -> Placed:
        """With the cash that an open purchase still needs."""
        if order["status"] in _ENDED or order["side"] != "buy" or order.get("asset_class") == "us_option":
            return _placed(order)
        price = _number(order, "limit_price") or _number(order, "stop_price")
        return _placed(order, price or (await self._feed.quote(_symbol(order))).price)

    async def _get(self, path: str, **query: str) -> Json:
        return (await self._http.read(self._url + path, params=query)).json()


def _placed(order: Json, price: Decimal = ZERO) -> Placed:
    filled = _number(order, "filled_qty") or ZERO
    # An order from elsewhere may give an amount of money in place of a quantity.
    notional = _number(order, "notional") or ZERO
    qty = _number(order, "qty") or max(notional / price if price else ZERO, filled)
    return Placed(
        key=order["client_order_id"],
        symbol=_symbol(order),
        side=order["side"],
        qty=qty,
        status=order["status"],
        open=order["status"] not in _ENDED,
        at=instant(order.get("submitted_at") or order["created_at"]),
        filled_qty=filled,
        filled_price=_number(order, "filled_avg_price"),
        reserved=(qty - filled) * price,
        order_type=order.get("type") or "market",
        limit_price=_number(order, "limit_price"),
        stop_price=_number(order, "stop_price"),
        time_in_force=order.get("time_in_force") or "day",
        attached=order.get("order_class") in ("oto", "bracket") and order["side"] == "sell",
    )


def _number(entry: Json, name: str) -> Decimal | None:
    return Decimal(str(entry[name])) if entry.get(name) not in (None, "") else None


def _symbol(entry: Json) -> str:
    """Alpaca writes BTC/USD in an order and BTCUSD in a position."""
    symbol = str(entry.get("symbol") or "")
    return re.sub(r"(?<!/)USD$", "/USD", symbol) if entry.get("asset_class") == "crypto" else symbol


def _client_id(key: str) -> str:
    return key if len(key) <= _LONGEST_ID else digest(key)
