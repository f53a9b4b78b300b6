"""The trader's limits. Pure: the account, the price and the time are arguments.

An order that is pending takes up cash, room and shares at once, and frees nothing until it has filled.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal

from standwatch.fields import format_duration
from standwatch.markets.brokers.account import ZERO, Account, Ticket, money, plain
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

    @property
    def value(self) -> Decimal:
        return self.ticket.qty * self.ticket.unit_price(self.quote.price)

    def pending(self, side: str) -> Decimal:
        """Units of this symbol."""
        symbol = self.ticket.symbol
        proposed = (w.ticket.qty for w in self.waiting if (w.ticket.symbol, w.ticket.side) == (symbol, side))
        return self.account.unfilled(symbol, side) + _total(proposed)


def check(case: Case) -> None:
    for reason_against in (_stale_price, _trades_a_day, _short_sale, _position_size, _cash):
        if reason := reason_against(case):
            raise Refused(f"{case.ticket}: {reason}")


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
    if placed + waiting < limit:
        return None
    return (
        f"the limit is {limit} trades a day (max_trades_per_day), with {placed} placed and {waiting} pending"
    )


def _short_sale(case: Case) -> str | None:
    held, offered = case.account.held(case.ticket.symbol), case.pending("sell")
    if case.ticket.side == "buy" or case.ticket.qty <= held - offered:
        return None
    pending = f", and pending orders sell {plain(offered)} of them" if offered else ""
    return f"the position is only {plain(held)}{pending}. Selling short is not allowed"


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
    pending = case.pending("buy")
    already = (case.account.held(ticket.symbol) + pending) * case.quote.price
    allowed = equity * case.limits.max_position_pct / 100
    if already + case.value <= allowed:
        return None
    room = max(allowed - already, ZERO) / ticket.unit_price(case.quote.price)
    return (
        f"the position would be {money(already + case.value)}{' with pending orders' if pending else ''}, "
        f"{(already + case.value) / equity:.1%} of equity, and the limit is "
        f"{plain(case.limits.max_position_pct)}% (max_position_pct). "
        f"There is room for {plain(room.quantize(Decimal('0.0001'), ROUND_DOWN))} more"
    )


def _cash(case: Case) -> str | None:
    reserved = _total(order.reserved for order in case.account.orders if order.open and order.side == "buy")
    reserved += _total(earlier.value for earlier in case.waiting if earlier.ticket.side == "buy")
    if case.ticket.side == "sell" or case.value <= case.account.cash - reserved:
        return None
    pending = f", of which pending orders need {money(reserved)}" if reserved else ""
    return f"not enough cash: it costs {money(case.value)}, and there is {money(case.account.cash)}{pending}"


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return sum(amounts, ZERO)
