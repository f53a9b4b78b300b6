"""The action `broker.order`, which a model knows as the tool `place_order`."""

import time
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from standwatch.fields import Duration, Mark
from standwatch.markets.arguments import parse, schema_of
from standwatch.markets.brokers.account import (
    Account,
    Amount,
    OrderType,
    Placed,
    Side,
    Ticket,
    TimeInForce,
    money,
    plain,
)
from standwatch.markets.brokers.checks import Case, Limits, Waiting, check
from standwatch.markets.brokers.desk import AccountConfig, Desk, open_desk
from standwatch.markets.feeds.feed import Quote, Symbol
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent, Refused


class OrderConfig(AccountConfig):
    max_position_pct: Annotated[Decimal, Field(gt=0, le=100), Mark.FIXED] = Decimal(10)
    """The most that one position may be worth after a purchase, in percent of equity."""
    max_trades_per_day: Annotated[int, Field(ge=0), Mark.FIXED] = 10
    """Counts every order of the account today, and the pending ones."""
    max_price_age: Annotated[Duration | None, Mark.FIXED] = None
    """An older price is stale. Default: 15m; for CSV files 5d, counted on paper from their last day."""
    symbols: Annotated[list[Symbol] | None, Mark.FIXED] = None
    """The only symbols that may be traded. Default: any."""
    symbol: Symbol | None = None
    """For a rule. A model gives this and the keys below as arguments; one that is set here stands."""
    side: Side | None = None
    """buy or sell."""
    qty: Amount | None = None
    """Shares or coins."""
    order_type: OrderType | None = None
    """Default: market."""
    limit_price: Amount | None = None
    """For limit and stop_limit."""
    stop_price: Amount | None = None
    """For stop and stop_limit."""
    time_in_force: TimeInForce | None = None
    """Default: day."""


class Order(Action[OrderConfig]):
    """Buy or sell, on paper or through Alpaca, within limits of size, cash and trades a day."""

    params = schema_of(Ticket)
    tool_name = "place_order"

    def target(self) -> str | None:
        return self.config.symbol or str(self.context.params.get("symbol", "")).strip().upper() or None

    async def plan(self) -> Plan:
        ticket, name = self._ticket(), self.config.account_name
        desk = await open_desk(self.config, self.context)
        # In this order, so that an order which lands between the two reads is seen by one of them.
        earlier = [plan for plan in await self.context.earlier_plans() if plan.change["account"] == name]
        account = await desk.broker.account()
        quote = await desk.feed.quote(ticket.symbol)
        limits, now = await self._limits(desk)
        case = Case(ticket, quote, now, account, limits, _still_waiting(earlier, account))
        check(case)
        # Pending orders are counted in, so that the plan stays the same when they fill.
        before = account.held(ticket.symbol) + case.pending("buy") - case.pending("sell")
        after = before + ticket.signed_qty
        return Plan(
            summary=f"{ticket} on {name}: position {plain(before)} → {plain(after)}, "
            f"about {money(case.value)} ({_priced(quote)})",
            before={"position": plain(before)},
            after={"position": plain(after)},
            change={"account": name, "order": ticket.to_json()},
            amount=float(case.value),
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        ticket = parse(Ticket, change["order"])
        desk = await open_desk(self.config, self.context)
        placed = await desk.broker.find(key)
        if placed is None:
            quote = await desk.feed.quote(ticket.symbol)
            limits, now = await self._limits(desk)
            placed = await desk.broker.place(
                ticket, key, quote.price, lambda account: check(Case(ticket, quote, now, account, limits))
            )
        if not (placed.open or placed.filled_qty):
            raise Permanent(f"{placed}, and nothing was filled")
        return _receipt(placed)

    async def lookup(self, change: Json, key: str) -> Receipt | bool:
        placed = await (await open_desk(self.config, self.context)).broker.find(key)
        # For an order that ended unfilled, `apply` sends nothing and gives the reason.
        return _receipt(placed) if placed and (placed.open or placed.filled_qty) else False

    def _ticket(self) -> Ticket:
        asked = {key: value for key, value in self.context.params.items() if key in Ticket.model_fields}
        fixed = {key: value for key, value in self.config if key in Ticket.model_fields and value is not None}
        for key in fixed.keys() & asked.keys() & {"symbol", "side"}:
            if str(asked[key]).strip().lower() != fixed[key].lower():
                raise Refused(f"this action's {key} is {fixed[key]}, and {asked[key]} was asked for")
        ticket = parse(Ticket, asked | fixed)
        if self.config.symbols is not None and ticket.symbol not in self.config.symbols:
            raise Refused(f"{ticket}: only {', '.join(self.config.symbols)} may be traded (symbols)")
        return ticket

    async def _limits(self, desk: Desk) -> tuple[Limits, float]:
        """The quote, and the time against which its age is measured."""
        config, now, age = self.config, time.time(), self.config.max_price_age
        if age is None:
            age = desk.feed.fresh_for
            if config.broker == "paper":  # on a recording, paper trading happens on its last day
                now = min(now, await desk.feed.recorded_until() or now)
        return Limits(config.max_position_pct, config.max_trades_per_day, age), now


def _still_waiting(plans: Sequence[Plan], account: Account) -> list[Waiting]:
    """The pending orders, without those that the broker already has but whose receipts are not yet stored."""
    latest = {order.symbol: order for order in account.orders}
    waiting = []
    for plan in plans:
        ticket = parse(Ticket, plan.change["order"])
        last = latest.get(ticket.symbol)
        same_terms = last and (last.side, last.qty) == (ticket.side, ticket.qty)
        if same_terms and account.expected(ticket.symbol) == Decimal(plan.after["position"]):
            del latest[ticket.symbol]  # one order at the broker accounts for one plan
        else:
            waiting.append(Waiting(ticket, Decimal(str(plan.amount or 0))))
    return waiting


def _priced(quote: Quote) -> str:
    return f"last price {money(quote.price)}, of {quote.as_of}"


def _receipt(placed: Placed) -> Receipt:
    return Receipt(str(placed), placed.to_json())
