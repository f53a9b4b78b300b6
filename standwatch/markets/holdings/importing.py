"""Makes a paper account hold what an export lists. An export is a snapshot, so a second import adds nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from standwatch.markets.brokers.account import ZERO, money, plain
from standwatch.markets.brokers.books import Books, Holding, Imported, Moment
from standwatch.markets.brokers.currency import priced_in
from standwatch.markets.brokers.desk import AccountConfig, open_desk
from standwatch.markets.brokers.paper import PaperBroker
from standwatch.markets.feeds.feed import utc_day
from standwatch.markets.holdings.reading import Export, Line
from standwatch.plugin import Context, Permanent

_MOST_POSITIONS = 1000
_FAR = 1.4  # below the price ratio of a 3-for-2 split, and above what a few weeks usually bring
_DOLLARS = ("USD", "CAD", "AUD", "NZD", "SGD", "HKD")


class WouldReplace(Permanent):
    """The account has other positions, and nobody said that they may go."""


class _NothingToStore(Exception):
    pass


@dataclass
class Import:
    export: Export
    cash: Decimal | None = None
    """Stands in for the export's."""
    replace: bool = False
    dry_run: bool = False
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    positions: int = 0

    async def into(self, config: AccountConfig, context: Context) -> None:
        """Fills in `changes`, `notes` and `positions`, before the commit."""
        broker = (await open_desk(config, context)).broker
        if not isinstance(broker, PaperBroker):
            raise Permanent(
                f"{config.account_name} gets its positions from its broker. Import into a paper account"
            )
        symbols = {line.symbol for line in self.export.lines if line.symbol}
        if len(symbols) > _MOST_POSITIONS:
            raise Permanent(
                f"there are {len(symbols)} positions, and an import takes {_MOST_POSITIONS} at most"
            )
        try:
            await broker.change(self._edit, symbols)
        except _NothingToStore:
            return

    def _edit(self, books: Books, at: Moment) -> None:
        self.notes = list(self.export.notes)
        currency = books.account(at).currency or self._only_currency()
        lines = self._in(currency)
        amounts = [line.qty for line in lines if line.symbol is None]
        cash = self.cash if self.cash is not None else sum(amounts, ZERO) if amounts else books.cash
        if self.cash is None and not amounts:
            self.notes.append(f"no cash is listed, so it stays at {money(cash)}. Give --cash to set it")
        positions = self._positions(lines, books.positions, at)
        if unpriced := sorted(positions.keys() - at.markets.keys()):
            self.notes.append(
                f"there are no prices for {', '.join(unpriced)}, so equity is not known and purchases are blocked. "
                f"Add the prices, or give the feed's name, as in --symbol {unpriced[0]}=NAME"
            )
        far = self._far_from_the_feed(lines, at)
        self.positions, self.changes = len(positions), _changes(books, positions, cash)
        for order in books.resting():
            held = positions.get(order.ticket.symbol, Holding()).qty
            if order.ticket.side == "sell" and order.ticket.qty > held:
                books.end(order, "canceled", at)
                self.changes.append(f"cancelled: {order.ticket}")
        if self.dry_run or not self.changes:
            raise _NothingToStore
        if not self.replace and any(
            positions.get(symbol) != held for symbol, held in books.positions.items()
        ):
            raise WouldReplace(
                f"this would change positions that the account has: {'; '.join(self.changes[:20])}. "
                "Give --replace if that is meant. To add up several exports, import them together"
            )
        if books.curve:
            books.notes.append(
                f"{utc_day(at.now)}: an import made a step in equity, which is no gain or loss"
            )
        for symbol in (s for s in positions if books.positions.get(s) != positions[s]):
            books.settle(symbol, at.markets[symbol].day if symbol in at.markets else utc_day(at.now))
        books.imported = far
        books.positions, books.cash, books.currency = positions, cash, currency

    def _far_from_the_feed(self, lines: list[Line], at: Moment) -> dict[str, Imported]:
        prices = {
            line.symbol: line.value / line.qty for line in lines if line.symbol and line.value and line.qty
        }
        ratios = {s: float(at.markets[s].price / price) for s, price in prices.items() if s in at.markets}
        far = {s: ratio for s, ratio in sorted(ratios.items()) if ratio > 0 and max(ratio, 1 / ratio) > _FAR}
        if far:
            told = (f"{s} at {money(round(prices[s], 4))} against {money(at.markets[s].price)}" for s in far)
            self.notes.append(
                f"the export is far from the latest prices: {', '.join(told)}. "
                "If it is from before a split, its quantity is out of date"
            )
        return {symbol: Imported(day=utc_day(at.now), ratio=ratio) for symbol, ratio in far.items()}

    def _only_currency(self) -> str:
        named = {line.currency or priced_in(line.symbol or "") for line in self.export.lines} - {None, "$"}
        return (named.pop() if len(named) == 1 else None) or "USD"

    def _in(self, currency: str) -> list[Line]:
        """Nothing is converted."""
        kept, others = [], []
        for line in self.export.lines:
            theirs = priced_in(line.symbol or "") or line.currency
            if theirs in (None, currency) or (theirs == "$" and currency in _DOLLARS):
                kept.append(line)
            elif line.qty:
                others.append(f"{line.place}: left out {line.symbol or 'cash'}, which is in {theirs}")
        if not any(line.symbol for line in kept) and (others or not kept):
            why = (
                f"the account is in {currency} (currency). {others[0]}" if others else "".join(self.notes[:1])
            )
            raise Permanent(f"there is no position to import. {why}".strip())
        self.notes += others
        return kept

    def _positions(self, lines: list[Line], before: Mapping[str, Holding], at: Moment) -> dict[str, Holding]:
        positions, estimated = dict[str, Holding](), set[str]()
        for line in lines:
            if symbol := line.symbol:
                held, market = positions.setdefault(symbol, Holding()), at.markets.get(symbol)
                worth = line.value or (market.price * line.qty if market else ZERO)
                held.qty += line.qty
                held.cost += worth if line.cost is None else line.cost
                estimated |= {symbol} if line.cost is None else set()
        if estimated:
            self.notes.append(
                f"no cost is given for {', '.join(sorted(estimated))}, so gains count from the import"
            )
        kept = {s: before[s] for s in estimated if s in before and before[s].qty == positions[s].qty}
        return positions | kept


def _changes(books: Books, positions: Mapping[str, Holding], cash: Decimal) -> list[str]:
    def told(held: Holding | None) -> str:
        return f"{plain(held.qty)} (cost {money(held.cost)})" if held else "0"

    return [
        f"{symbol}: {told(books.positions.get(symbol))} → {told(positions.get(symbol))}"
        for symbol in sorted({*books.positions, *positions})
        if books.positions.get(symbol) != positions.get(symbol)
    ] + [f"cash: {money(books.cash)} → {money(cash)}"] * (cash != books.cash)
