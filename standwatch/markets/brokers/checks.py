"""The trader's limits. Pure: the account, the price and the time are arguments.

An order that is pending takes up cash, room and shares at once, and frees nothing until it has filled. Only a
plan may count on a pending market order, since that goes first; the order itself waits for the fill.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Decimal

from standwatch.fields import format_duration
from standwatch.markets.brokers.account import ZERO, Account, Ticket, money, plain, unfilled
from standwatch.markets.brokers.currency import instrument, opened_by, priced_in
from standwatch.markets.feeds.feed import Quote
from standwatch.plugin import Refused


@dataclass(frozen=True, slots=True)
class Limits:
    max_position_pct: Decimal
    max_trades_per_day: int
    max_price_age: float


@dataclass(frozen=True, slots=True)
class Waiting:
    """An order that was proposed earlier and that the broker does not have yet."""

    ticket: Ticket
    value: Decimal


@dataclass(frozen=True, slots=True)
class Case:
    ticket: Ticket
    quote: Quote
    now: float
    account: Account
    limits: Limits
    waiting: Sequence[Waiting] = ()
    planning: bool = False

    @property
    def value(self) -> Decimal:
        return self.ticket.qty * self.ticket.unit_price(self.quote.price)

    def pending(self, side: str) -> Decimal:
        """Units of this symbol."""
        symbol = self.ticket.symbol
        proposed = (w.ticket.qty for w in self.waiting if (w.ticket.symbol, w.ticket.side) == (symbol, side))
        return unfilled(self.account.working(symbol, side)) + _total(proposed)

    @property
    def position(self) -> Decimal:
        """Once the pending orders have filled, but for the stops. So it stays the same when they do."""
        own = (w.ticket for w in self.waiting if w.ticket.symbol == self.ticket.symbol)
        return self.account.expected(self.ticket.symbol) + _total(t.signed_qty for t in own if not t.protects)

    def about_to_fill(self, side: str) -> list[tuple[str, Decimal]]:
        """The symbols and units of the pending market orders, if this is a plan."""
        placed = [o for o in self.account.working(None, side) if o.order_type == "market"]
        proposed = [
            w.ticket for w in self.waiting if (w.ticket.side, w.ticket.order_type) == (side, "market")
        ]
        found = [(o.symbol, o.qty - o.filled_qty) for o in placed] + [(t.symbol, t.qty) for t in proposed]
        return found if self.planning else []


class NotYet(Refused):
    """It would pass if the market orders that the broker has were filled."""


def check(case: Case) -> None:
    if reason := _reason_against(case):
        if _reason_against(replace(case, planning=True)):
            raise Refused(f"{case.ticket}: {reason}")
        raise NotYet(f"{case.ticket}: {reason}. An order that it depends on has not filled")


def _reason_against(case: Case) -> str | None:
    checks = (_currency, _stale_price, _stop_loss, _trades_a_day, _short_sale, _position_size, _cash)
    return next(filter(None, (each(case) for each in checks)), None)


def _currency(case: Case) -> str | None:
    symbol = case.quote.pair or case.ticket.symbol
    first = case.waiting[0].ticket.symbol if case.waiting else symbol
    theirs, ours = priced_in(symbol), case.account.currency or opened_by(first)
    if case.ticket.side == "sell" or theirs in (None, ours):
        return None
    return f"it is priced in {theirs}, and the account and its limits are in {ours} (currency)"


def _stop_loss(case: Case) -> str | None:
    ticket = case.ticket
    price = min(ticket.stop_price or case.quote.price, ticket.limit_price or Decimal("inf"))
    if ticket.stop_loss is None or ticket.stop_loss < price:
        return None
    return f"the stop-loss is not below the price of {money(price)}, so it would sell at once"


def _stale_price(case: Case) -> str | None:
    age, limit = case.now - case.quote.at, case.limits.max_price_age
    if age <= limit:
        return None
    return (
        f"stale price: the latest is of {case.quote.as_of}, {format_duration(age)} old, "
        f"and the limit is {format_duration(limit)} (max_price_age)"
    )


def _trades_a_day(case: Case) -> str | None:
    placed, waiting, limit = case.account.orders_today, len(case.waiting), case.limits.max_trades_per_day
    if case.ticket.side == "sell" or placed + waiting < limit:  # a sale can only reduce a position
        return None
    return (
        f"the limit is {limit} trades a day (max_trades_per_day), with {placed} placed and {waiting} pending"
    )


def _short_sale(case: Case) -> str | None:
    ticket, held, offered = case.ticket, case.account.held(case.ticket.symbol), case.pending("sell")
    coming = _total(qty for symbol, qty in case.about_to_fill("buy") if symbol == ticket.symbol)
    if ticket.side == "buy" or ticket.qty <= held - offered + (coming if ticket.protects else ZERO):
        return None
    pending = f", and pending orders sell {plain(offered)} of them" if offered else ""
    advice = ". Cancel those first" if offered and ticket.qty <= held else ""
    return f"the position is only {plain(held)}{pending}. Selling short is not allowed{advice}"


def _position_size(case: Case) -> str | None:
    ticket, equity = case.ticket, case.account.equity
    if ticket.side == "sell":
        return None
    if equity is None:
        unpriced = ", ".join(symbol for symbol, held in case.account.positions.items() if held.value is None)
        return (
            f"the position size cannot be checked, since equity is not known without a price for {unpriced}"
        )
    if equity <= 0:
        return f"the position size cannot be checked, since equity is {money(equity)}"
    names = {instrument(ticket.symbol), instrument(case.quote.pair or ticket.symbol)}
    held = _total(each.qty for symbol, each in case.account.positions.items() if instrument(symbol) in names)
    placed = [order for order in case.account.working(None, "buy") if instrument(order.symbol) in names]
    proposed = [
        w.ticket for w in case.waiting if w.ticket.side == "buy" and instrument(w.ticket.symbol) in names
    ]
    pending = unfilled(placed) + _total(each.qty for each in proposed)
    # When a stop buys, the whole position is worth that price.
    stops = [each.stop_price for each in placed] + [each.stop_price for each in (ticket, *proposed)]
    price = max([case.quote.price, *filter(None, stops)])
    unit = ticket.unit_price(price) if price == case.quote.price else max(price, ticket.unit_price(price))
    already, value = (held + pending) * price, ticket.qty * unit
    allowed = equity * case.limits.max_position_pct / 100
    if already + value <= allowed:
        return None
    room = max(allowed - already, ZERO) / unit
    return (
        f"the position would be {money(already + value)}{' with pending orders' if pending else ''}"
        f"{f' at the stop price of {money(price)}' if price > case.quote.price else ''}, "
        f"{(already + value) / equity:.1%} of equity, and the limit is "
        f"{plain(case.limits.max_position_pct)}% (max_position_pct). "
        f"There is room for {plain(room.quantize(Decimal('0.0001'), ROUND_DOWN))} more"
    )


def _cash(case: Case) -> str | None:
    reserved = _total(order.reserved for order in case.account.orders if order.open and order.side == "buy")
    reserved += _total(earlier.value for earlier in case.waiting if earlier.ticket.side == "buy")
    proceeds = _total(
        held.value * qty / held.qty
        for symbol, qty in case.about_to_fill("sell")
        if (held := case.account.positions.get(symbol)) and held.value and held.qty
    )
    if case.ticket.side == "sell" or case.value <= case.account.cash + proceeds - reserved:
        return None
    pending = f", of which pending orders need {money(reserved)}" if reserved else ""
    pending += f", with {money(proceeds)} to come from sales" if proceeds else ""
    return f"not enough cash: it costs {money(case.value)}, and there is {money(case.account.cash)}{pending}"


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return sum(amounts, ZERO)
