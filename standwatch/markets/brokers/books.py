"""A paper account as it is stored, and what the market does to it. Pure: prices and the time are arguments."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

from pydantic import BaseModel, Field

from standwatch.markets.brokers import splits
from standwatch.markets.brokers.account import ZERO, Account, Placed, Position, plain
from standwatch.markets.brokers.currency import opened_by
from standwatch.markets.brokers.paper_order import PaperOrder, times
from standwatch.markets.feeds.feed import Bar, utc_day

_CLOSED_ORDERS_KEPT = 2000  # far more than can be placed between a crash and its recovery
_DAYS_KEPT, _NOTES_KEPT = 3660, 5
_FEED_LAG = timedelta(days=7)  # for so long after an import, a split may be one that the export already had
_SAME_RATIO = 0.1


@dataclass(frozen=True, slots=True)
class Market:
    """One symbol's latest price, and the days that lead up to it. None are given if nothing can have happened."""

    price: Decimal
    day: date
    bars: Sequence[Bar] = ()


@dataclass(frozen=True, slots=True)
class Moment:
    now: float
    day_began: float
    markets: Mapping[str, Market]
    warnings: Sequence[str] = ()
    """Which prices are missing or old, and why."""


class Holding(BaseModel):
    qty: Decimal = ZERO
    cost: Decimal = ZERO


class Imported(BaseModel):
    """An export whose price was far from the feed's. It may be from after a split that the feed does not show yet."""

    day: date
    ratio: float
    """The feed's price, over the export's."""

    def includes(self, split: Fraction, day: date) -> bool:
        return day <= self.day + _FEED_LAG and abs(math.log(self.ratio / split)) < _SAME_RATIO


class Seen(BaseModel):
    """How far a symbol's prices have been booked."""

    day: date
    price: Decimal
    settled: date
    """The day of its last order or split. A feed may show a later split some days late."""
    closes: dict[date, float] = Field(default_factory=dict)


class Books(BaseModel):
    cash: Decimal
    positions: dict[str, Holding] = Field(default_factory=dict)
    orders: list[PaperOrder] = Field(default_factory=list)
    currency: str | None = None
    seen: dict[str, Seen] = Field(default_factory=dict)
    imported: dict[str, Imported] = Field(default_factory=dict)
    curve: dict[date, Decimal] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)

    def resting(self, symbol: str | None = None) -> list[PaperOrder]:
        return [o for o in self.orders if o.status == "new" and symbol in (None, o.ticket.symbol)]

    @property
    def symbols(self) -> set[str]:
        return {*self.positions, *(order.ticket.symbol for order in self.resting())}

    def find(self, key: str) -> Placed | None:
        return next((order.placed() for order in self.orders if order.key == key), None)

    def account(self, at: Moment) -> Account:
        positions = {
            symbol: Position(
                held.qty, held.cost, held.qty * m.price if (m := at.markets.get(symbol)) else None
            )
            for symbol, held in self.positions.items()
        }
        values = [position.value for position in positions.values()]
        equity = None if None in values else sum(filter(None, values), self.cash)
        orders = [o.placed() for o in self.orders if o.status == "new" or max(o.at, o.ended) >= at.day_began]
        currency = self.currency or (opened_by(self.orders[0].ticket.symbol) if self.orders else None)
        notes = (*self.notes, *at.warnings)
        return Account(self.cash, equity, positions, orders, at.day_began, currency, notes)

    def catch_up(self, at: Moment) -> None:
        """Book the splits, fills and expiries of the days since the last look. Doing it again changes nothing."""
        days = [each for symbol in sorted(self.symbols) for each in self._days_to_book(symbol, at)]
        for symbol, bar, ratio in sorted(days, key=lambda each: each[1].day):
            if ratio:
                self._split(symbol, ratio, bar.day)
            for order in self.resting(symbol):
                if price := order.fill_within(bar):
                    stop = self._fill(order, price, bar.day, at)
                    if stop and (stopped_at := order.stop_loss_within(bar)):
                        self._fill(stop, stopped_at, bar.day, at)
        for order in self.resting():
            if order.ticket.time_in_force == "day" and order.at < at.day_began:
                self.end(order, "expired", at)

    def add(self, order: PaperOrder, at: Moment) -> None:
        order.since = at.markets[order.ticket.symbol].day
        self.settle(order.ticket.symbol, order.since)
        self.orders.append(order)
        self._match(order, at)

    def match(self, at: Moment) -> None:
        """Fill what the latest prices allow."""
        for order in self.resting():
            market, seen = at.markets.get(order.ticket.symbol), self.seen.get(order.ticket.symbol)
            if market and not (seen and market.day < seen.day):  # an older price may be from before a split
                self._match(order, at)

    def _match(self, order: PaperOrder, at: Moment) -> None:
        market = at.markets[order.ticket.symbol]
        if order.fills_at(market.price, market.day):
            self._fill(order, market.price, market.day, at)
        elif order.ticket.time_in_force in ("ioc", "fok"):
            self.end(order, "canceled", at)

    def end(self, order: PaperOrder, status: str, at: Moment) -> None:
        order.status, order.ended = status, at.now

    def close(self, at: Moment, day: date) -> None:
        """Before the books are stored: note the day's equity and the prices seen, and drop what is old."""
        account = self.account(at)
        if account.equity is not None:
            self.curve = dict(sorted((self.curve | {day: account.equity}).items())[-_DAYS_KEPT:])
        self.currency, self.notes = account.currency, self.notes[-_NOTES_KEPT:]
        self.seen = {symbol: seen for symbol in self.symbols if (seen := self._seen_now(symbol, at))}
        self.imported = {symbol: each for symbol, each in self.imported.items() if symbol in self.positions}
        old, recent = len(self.orders) - _CLOSED_ORDERS_KEPT, {order.key for order in account.orders}
        self.orders = [o for index, o in enumerate(self.orders) if index >= old or o.key in recent]

    def _seen_now(self, symbol: str, at: Moment) -> Seen | None:
        seen, market = self.seen.get(symbol), at.markets.get(symbol)
        if market is None or (seen and market.day < seen.day):
            return seen
        closes = {bar.day: bar.close for bar in market.bars[-3:]} or (seen.closes if seen else {})
        return Seen(
            day=market.day, price=market.price, settled=seen.settled if seen else market.day, closes=closes
        )

    def _days_to_book(self, symbol: str, at: Moment) -> list[tuple[str, Bar, Fraction | None]]:
        if (market := at.markets.get(symbol)) is None:
            return []
        if symbol not in self.seen:
            day = self._last_traded(symbol, market)
            self.seen[symbol] = Seen(day=day, price=market.price, settled=day)
        seen = self.seen[symbol]
        if market.day < seen.day:  # another worker has booked later prices
            return []
        for order in self.resting(symbol):
            order.since = order.since or market.day
        if ratio := splits.restated(seen.closes, market.bars):
            self._split(symbol, ratio, market.day)
        found = {
            after.day: splits.between(before, after)
            for before, after in itertools.pairwise(market.bars)
            if after.day > seen.settled
        }
        self.seen[symbol] = self._seen_now(symbol, at) or seen
        return [
            (symbol, bar, found.get(bar.day))
            for bar in market.bars
            if bar.day >= seen.day or found.get(bar.day)
        ]

    def _last_traded(self, symbol: str, market: Market) -> date:
        """For books of a release that noted no market days. On a file, an order filled at a close."""
        last = next((o for o in reversed(self.orders) if o.ticket.symbol == symbol and o.price), None)
        latest = min(utc_day(last.at), market.day) if last else market.day
        price = float(last.price) if last and last.price else None
        return max((b.day for b in market.bars if b.close == price and b.day <= latest), default=latest)

    def settle(self, symbol: str, day: date) -> None:
        if seen := self.seen.get(symbol):
            seen.settled = max(seen.settled, day)

    def _split(self, symbol: str, ratio: Fraction, day: date) -> None:
        self.settle(symbol, day)
        for order in self.resting(symbol):
            order.split(ratio)
        imported = self.imported.pop(symbol, None)
        if imported and imported.includes(ratio, day):
            self.notes.append(
                f"{day}: {symbol} split {ratio.numerator} for {ratio.denominator}, which the import already had"
            )
        elif held := self.positions.get(symbol):
            before, held.qty = held.qty, times(held.qty, ratio)
            self.notes.append(
                f"{day}: {symbol} split {ratio.numerator} for {ratio.denominator}, "
                f"so {plain(before)} became {plain(held.qty)}"
            )

    def _fill(self, order: PaperOrder, price: Decimal, day: date, at: Moment) -> PaperOrder | None:
        """Gives the stop-loss that it placed."""
        symbol, qty = order.ticket.symbol, order.ticket.signed_qty
        held = self.positions.get(symbol, Holding())
        if qty * price > max(self.cash, ZERO) or held.qty + qty < 0:  # the price jumped past a stop
            self.end(order, "rejected", at)
            return None
        held.cost += qty * price if qty > 0 else held.cost * qty / held.qty
        held.qty += qty
        self.cash -= qty * price
        self.positions[symbol], order.price = held, price
        if not held.qty:
            del self.positions[symbol]
        self.settle(symbol, day)
        if stop := order.its_stop(day):
            self.orders.append(stop)
        self.end(order, "filled", at)
        return stop
