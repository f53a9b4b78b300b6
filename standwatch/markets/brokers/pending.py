"""What the plans that still wait, or are being applied, will do to an account."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from standwatch.markets.brokers.account import Account, Ticket
from standwatch.markets.brokers.checks import Waiting
from standwatch.model import Plan


def outlook(account: Account, plans: Sequence[Plan]) -> tuple[Account, list[Waiting]]:
    """The account as if the cancellations were done, and the orders that the broker does not have yet.

    It may have one whose receipt is not yet stored.
    """
    cancelled = {key for plan in plans for key in plan.change.get("cancel", ())}
    latest = {(o.symbol, o.side): o for o in account.orders if o.key not in cancelled}
    orders = [replace(o, open=False) if o.key in cancelled else o for o in account.orders]
    account, waiting = replace(account, orders=orders), []
    for order, position in (each for plan in plans for each in _orders(plan)):
        ticket = order.ticket
        last = latest.get((ticket.symbol, ticket.side))
        same_terms = last and (last.qty, last.stop_price) == (ticket.qty, ticket.stop_price)
        if (
            last
            and same_terms
            and (last.open if ticket.protects else account.expected(ticket.symbol) == position)
        ):
            del latest[ticket.symbol, ticket.side]  # one order at the broker accounts for one plan
        else:
            waiting.append(order)
    return account, waiting


def _orders(plan: Plan) -> Iterator[tuple[Waiting, Decimal]]:
    """Each with the position that it leaves."""
    if "order" in plan.change:
        ticket = Ticket.model_validate(plan.change["order"])
        yield Waiting(ticket, Decimal(str(plan.amount or 0))), Decimal(plan.after["position"])
    for order in plan.change.get("orders", ()):
        ticket = Ticket.model_validate(order)
        value = ticket.qty * Decimal(plan.change["prices"][ticket.symbol])
        yield Waiting(ticket, value), Decimal(plan.after[ticket.symbol])
