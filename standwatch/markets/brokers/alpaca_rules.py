"""Which orders Alpaca takes, so that nobody is asked to approve one that it would refuse."""

from decimal import Decimal

from standwatch.markets.brokers.account import Ticket, TimeInForce, plain
from standwatch.plugin import Refused


def fit(ticket: Ticket) -> Ticket:
    """The time in force is changed only if it was left out, or if it makes no difference to a market order."""
    if reason := _reason_against(ticket):
        raise Refused(f"{ticket}: {reason}")
    what, taken = _times_in_force(ticket)
    if not taken or ticket.time_in_force in taken:
        return ticket
    same = ticket.order_type == "market" and ticket.time_in_force in ("day", "gtc")
    if same or "time_in_force" not in ticket.model_fields_set:
        return ticket.model_copy(update={"time_in_force": taken[0]})
    raise Refused(f"{ticket}: at Alpaca, the time_in_force of {what} must be {' or '.join(taken)}")


def _times_in_force(ticket: Ticket) -> tuple[str, tuple[TimeInForce, ...]]:
    if "/" in ticket.symbol:
        return "crypto", ("gtc",) if ticket.order_type == "stop_limit" else ("gtc", "ioc")
    if ticket.qty % 1:
        return "a fraction of a share", ("day",)
    if ticket.stop_loss:  # the stop lasts as long as its purchase would have
        return "a purchase with a lasting stop_loss", ("gtc",)
    return "", ()


def _reason_against(ticket: Ticket) -> str | None:
    crypto = "/" in ticket.symbol
    if crypto and ticket.order_type == "stop":
        return "Alpaca has no stop order for crypto. Use stop_limit"
    if ticket.stop_loss and (crypto or ticket.qty % 1):
        return "Alpaca attaches a stop_loss only to whole shares. Place the stop as an order of its own"
    for price in filter(None, () if crypto else (ticket.limit_price, ticket.stop_price, ticket.stop_loss)):
        if price % (step := Decimal("0.01" if price >= 1 else "0.0001")):
            return f"Alpaca takes this price only in steps of {step}, and {plain(price)} is not one"
    return None
