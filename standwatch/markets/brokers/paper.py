"""A broker that only keeps books: cash, positions and orders, as one value in the agent's state.

An order fills whole, at the feed's latest price, without costs. One that cannot fill yet rests until
the `portfolio` source is read or another order is placed.
"""

import contextlib
from collections.abc import Callable, Mapping
from decimal import Decimal

from pydantic import BaseModel, Field

from standwatch.markets.brokers.account import ZERO, Account, Broker, Placed, Position, Ticket
from standwatch.markets.feeds.feed import Feed, NoPrices
from standwatch.model import Json
from standwatch.plugin import State

_CLOSED_ORDERS_KEPT = 2000  # far more than can be placed between a crash and its recovery
Marks = Mapping[str, Decimal]


class _Holding(BaseModel):
    qty: Decimal = ZERO
    cost: Decimal = ZERO


class _Order(BaseModel):
    key: str
    ticket: Ticket
    at: float
    reserved: Decimal
    status: str = "new"
    stopped: bool = False
    price: Decimal | None = None

    def placed(self) -> Placed:
        ticket, resting = self.ticket, self.status == "new"
        filled = ticket.qty if self.price else ZERO
        return Placed(
            self.key, ticket.symbol, ticket.side, ticket.qty, self.status, resting, self.at,
            filled_qty=filled, filled_price=self.price, reserved=self.reserved if resting else ZERO,
        )  # fmt: skip


class _Books(BaseModel):
    cash: Decimal
    positions: dict[str, _Holding] = Field(default_factory=dict)
    orders: list[_Order] = Field(default_factory=list)

    @property
    def resting(self) -> list[_Order]:
        return [order for order in self.orders if order.status == "new"]

    def find(self, key: str) -> Placed | None:
        return next((order.placed() for order in self.orders if order.key == key), None)

    def account(self, marks: Marks, day_began: float) -> Account:
        positions = {
            symbol: Position(held.qty, held.cost, held.qty * marks[symbol] if symbol in marks else None)
            for symbol, held in self.positions.items()
        }
        values = [position.value for position in positions.values()]
        equity = None if None in values else sum(filter(None, values), self.cash)
        orders = [order.placed() for order in self.orders if order.status == "new" or order.at >= day_began]
        return Account(self.cash, equity, positions, orders, day_began)

    def match(self, marks: Marks) -> None:
        for order in self.resting:
            ticket, price = order.ticket, marks.get(order.ticket.symbol)
            if price is None:
                continue
            sign = 1 if ticket.side == "buy" else -1
            order.stopped = order.stopped or not ticket.stop_price or sign * (price - ticket.stop_price) >= 0
            if order.stopped and (not ticket.limit_price or sign * (ticket.limit_price - price) >= 0):
                self._fill(order, price)
            elif ticket.time_in_force in ("ioc", "fok"):
                order.status = "canceled"

    def _fill(self, order: _Order, price: Decimal) -> None:
        symbol, qty = order.ticket.symbol, order.ticket.signed_qty
        if qty * price > self.cash:  # the price jumped past a stop
            order.status = "rejected"
            return
        held = self.positions.setdefault(symbol, _Holding())
        held.cost += qty * price if qty > 0 else held.cost * qty / held.qty
        held.qty += qty
        self.cash -= qty * price
        order.status, order.price = "filled", price
        if not held.qty:
            del self.positions[symbol]


class PaperBroker(Broker):
    def __init__(
        self, state: State, name: str, cash: Decimal, feed: Feed, now: float, day_began: float
    ) -> None:
        self._state, self._key, self._opening_cash = state, f"paper-account:{name}", cash
        self._feed, self._now, self._day_began = feed, now, day_began

    async def account(self) -> Account:
        books = self._open(await self._state.get(self._key))
        return books.account(await self._marks(books), self._day_began)

    async def find(self, key: str) -> Placed | None:
        return self._open(await self._state.get(self._key)).find(key)

    async def place(
        self, ticket: Ticket, key: str, price: Decimal, check: Callable[[Account], None]
    ) -> Placed:
        marks = {ticket.symbol: price}

        def book(stored: Json) -> Json:
            books = self._open(stored)
            if books.find(key):
                return stored
            if books.positions.keys() - marks.keys() - unpriced:
                raise _BoughtMeanwhile
            books.match(marks)
            check(books.account(marks, self._day_began))
            reserved = ticket.qty * ticket.unit_price(marks[ticket.symbol])
            books.orders.append(_Order(key=key, ticket=ticket, at=self._now, reserved=reserved))
            books.match(marks)
            old = len(books.orders) - _CLOSED_ORDERS_KEPT
            books.orders = [
                order
                for index, order in enumerate(books.orders)
                if index >= old or order.status == "new" or order.at >= self._day_began
            ]
            return books.model_dump(mode="json")

        while True:
            before = self._open(await self._state.get(self._key))
            marks = await self._marks(before) | marks
            unpriced = before.positions.keys() - marks.keys()
            with contextlib.suppress(_BoughtMeanwhile):
                placed = self._open(await self._state.update(self._key, book)).find(key)
                assert placed
                return placed

    async def advance(self) -> None:
        books = self._open(await self._state.get(self._key))
        if not books.resting:
            return
        marks = await self._marks(books)

        def fill(stored: Json) -> Json:
            current = self._open(stored)
            current.match(marks)
            return current.model_dump(mode="json")

        await self._state.update(self._key, fill)

    def _open(self, stored: Json) -> _Books:
        books = _Books.model_validate(stored or {"cash": self._opening_cash})
        for order in books.resting:
            if order.ticket.time_in_force == "day" and order.at < self._day_began:
                order.status = "expired"
        return books

    async def _marks(self, books: _Books) -> dict[str, Decimal]:
        marks = {}
        for symbol in {*books.positions, *(order.ticket.symbol for order in books.resting)}:
            with contextlib.suppress(NoPrices):  # a delisted holding must not stop the sale of another
                marks[symbol] = (await self._feed.quote(symbol)).price
        return marks


class _BoughtMeanwhile(Exception):
    """Another worker opened a position after the prices were read, so equity needs one more."""
