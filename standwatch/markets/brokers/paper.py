"""A broker that only keeps books, as one stored value. An order fills whole and without costs.

Nothing happens between two looks. Each look reads the days since the last one, and books what they did.
"""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal

from standwatch.markets.brokers.account import Account, Broker, Placed, Ticket
from standwatch.markets.brokers.books import Books, Market, Moment
from standwatch.markets.brokers.paper_order import PaperOrder
from standwatch.markets.feeds.feed import DAY, Bar, Feed, NoPrices, utc_day
from standwatch.model import Json
from standwatch.plugin import Permanent, State

_QUIET = Decimal("0.1")  # a smaller move within a day is no split
_AHEAD = 2 * DAY  # more than any time zone explains
_BEHIND = timedelta(days=5)  # more than a long weekend explains


@dataclass(frozen=True, slots=True)
class PaperAccount:
    name: str
    cash: Decimal
    currency: str | None
    state: State
    earlier_state: State | None = None
    """For a shared account: the agent's own. If that has books of this name, they are what it starts with."""


class PaperBroker(Broker):
    def __init__(self, account: PaperAccount, feed: Feed, now: float, day_began: float, today: date) -> None:
        self._account, self._key = account, f"paper-account:{account.name}"
        self._feed, self._now, self._day_began, self._today = feed, now, day_began, today

    async def account(self) -> Account:
        books = self._open(await self._stored())
        at = await self._moment(books, books.symbols)
        books.catch_up(at)
        return books.account(at)

    async def find(self, key: str) -> Placed | None:
        return self._open(await self._stored()).find(key)

    async def curve(self) -> Mapping[date, Decimal]:
        curve, equity = self._open(await self._stored()).curve, (await self.account()).equity
        return curve if equity is None else dict(sorted((curve | {await self._day(): equity}).items()))

    async def place(
        self, ticket: Ticket, key: str, price: Decimal, check: Callable[[Account], None]
    ) -> Placed:
        def book(books: Books, at: Moment) -> None:
            if not books.find(key):
                check(books.account(at))
                reserved = ticket.qty * ticket.unit_price(price)
                books.add(PaperOrder(key=key, ticket=ticket, at=at.now, reserved=reserved), at)

        placed = (await self.change(book, [ticket.symbol], {ticket.symbol: price})).find(key)
        assert placed
        return placed

    async def cancel(self, key: str) -> None:
        def book(books: Books, at: Moment) -> None:
            for order in books.resting():
                if order.key == key:
                    books.end(order, "canceled", at)

        await self.change(book)

    async def advance(self) -> None:
        if await self._stored():
            await self.change(lambda books, at: None)

    async def change(
        self,
        edit: Callable[[Books, Moment], None],
        symbols: Collection[str] = (),
        checked: Mapping[str, Decimal] | None = None,
    ) -> Books:
        """Bring the books up to date and edit them, in one commit. `checked` has prices that must be used."""
        day = await self._day()
        while True:
            before = await self._stored()
            asked = self._open(before).symbols | set(symbols)
            at = await self._moment(self._open(before), asked, checked or {})

            def book(stored: Json, before: Json = before, asked: set[str] = asked, at: Moment = at) -> Json:
                books = self._open(stored or before)
                if books.symbols - asked:
                    raise _BoughtMeanwhile
                books.catch_up(at)
                books.match(at)
                edit(books, at)
                books.close(at, day)
                return books.model_dump(mode="json")

            with contextlib.suppress(_BoughtMeanwhile):
                return self._open(await self._account.state.update(self._key, book))

    async def _stored(self) -> Json:
        stored, earlier = await self._account.state.get(self._key), self._account.earlier_state
        return stored or (earlier and await earlier.get(self._key))

    def _open(self, stored: Json) -> Books:
        books = Books.model_validate(stored or {"cash": self._account.cash})
        books.currency = self._account.currency or books.currency
        return books

    async def _day(self) -> date:
        """On a recording, today is its last day."""
        until = await self._feed.recorded_until()
        return min(utc_day(until), self._today) if until else self._today

    async def _moment(
        self, books: Books, symbols: Collection[str], checked: Mapping[str, Decimal] | None = None
    ) -> Moment:
        failed: dict[str, Permanent] = {}

        async def market(symbol: str) -> dict[str, Market]:
            try:
                found = await self._market(books, symbol)
            except (
                Permanent
            ) as error:  # a delisted holding, or one bad file, must not stop the sale of another
                if symbol in (checked or {}):
                    raise
                failed[symbol] = error
                return {}
            return {symbol: replace(found, price=(checked or {}).get(symbol, found.price))}

        found = await asyncio.gather(*map(market, symbols))
        markets = {key: each[key] for each in found for key in each}
        if not markets and (faults := [e for e in failed.values() if not isinstance(e, NoPrices)]):
            raise faults[0]  # it may be the feed as a whole
        return Moment(self._now, self._day_began, markets, _warnings(markets, failed))

    async def _market(self, books: Books, symbol: str) -> Market:
        quote, seen = await self._feed.quote(symbol), books.seen.get(symbol)
        day, price = utc_day(quote.at), quote.price
        if quote.at > self._now + _AHEAD:  # once booked, it would hide every day before it
            raise Permanent(f"the latest price of {symbol} is dated {day}, which is in the future")
        if seen and seen.day == day and abs(price / seen.price - 1) < _QUIET and not books.resting(symbol):
            return Market(price, day)
        start = (
            min([seen.day, *seen.closes]) if seen else day - timedelta(366 if symbol in books.symbols else 0)
        )
        bars: list[Bar] = []
        with contextlib.suppress(Permanent):  # some exchanges keep no daily bars
            bars = await self._feed.bars(symbol, start - timedelta(days=7), day)
        if not bars or bars[-1].day < day:  # on the morning of a split, only the earlier days show it
            bars = [*bars, Bar(day, None, None, None, float(price), float(price), None)]
        return Market(price, day, bars)


def _warnings(markets: Mapping[str, Market], failed: Mapping[str, Permanent]) -> list[str]:
    missing = sorted(symbol for symbol, error in failed.items() if isinstance(error, NoPrices))
    latest = max((market.day for market in markets.values()), default=date.min)
    old = [f"{s} ({market.day})" for s, market in sorted(markets.items()) if latest - market.day > _BEHIND]
    return [
        *[f"there are no prices for {', '.join(missing)}"] * bool(missing),
        *sorted(f"{s} has no price: {error}" for s, error in failed.items() if s not in missing),
        *[f"these prices are older than the others: {', '.join(old)}"] * bool(old),
    ]


class _BoughtMeanwhile(Exception):
    """Another worker opened a position after the prices were read, so equity needs one more."""
