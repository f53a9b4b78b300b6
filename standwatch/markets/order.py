"""The action `broker.order`, which a model knows as the tool `place_order`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from standwatch.fields import Mark
from standwatch.markets.arguments import parse
from standwatch.markets.brokers.account import (
    Amount,
    OrderType,
    Placed,
    Side,
    Ticket,
    TimeInForce,
    money,
    plain,
)
from standwatch.markets.brokers.checks import Case, check
from standwatch.markets.brokers.desk import Desk, open_desk
from standwatch.markets.cancel import cancel_and_wait
from standwatch.markets.feeds.feed import Symbol
from standwatch.markets.trading import LimitsConfig, TradingAction, Turn, params_of
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Permanent, Refused, Stale


class OrderConfig(LimitsConfig):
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
    """Default: day, or gtc where the broker has no day."""
    stop_loss: Amount | None = None
    """For a purchase: the price of a stop that protects it once it has filled."""
    cancel_open: Annotated[bool, Mark.FIXED] = False
    """True makes a sale first cancel the symbol's open orders, so that no stop holds its shares."""
    max_drift_pct: Annotated[Decimal, Field(gt=0), Mark.FIXED] = Decimal(15)
    """A purchase's approval holds while its value has moved by no more than this, which a split exceeds."""


class Order(TradingAction[OrderConfig]):
    """Buy or sell, on paper or through Alpaca, within limits of size, cash and trades a day."""

    params = params_of(Ticket)
    tool_name = "place_order"

    @classmethod
    def caveat(cls, params: Mapping[str, Json], earlier: Sequence[Mapping[str, Json]]) -> str | None:
        symbol, target = _symbol(params), _target(params)
        if any(_target(each) == target for each in earlier):
            return (
                f"This will be blocked: one run takes one order and one stop for {symbol}. The first stands."
            )
        resting = [e for e in earlier if e.get("side") == "buy" and e.get("order_type", "market") != "market"]
        if _is_stop(params) and symbol in map(_symbol, resting):
            return (
                f"Proposed, but it will be blocked unless {symbol} is held by then: your purchase may not fill "
                "at once. A purchase that has its own stop_loss is protected whenever it fills."
            )
        return None

    @property
    def turn(self) -> int:
        terms = self._asked() | self._fixed()
        return Turn.STOP if _is_stop(terms) else Turn.SALE if terms.get("side") == "sell" else Turn.PURCHASE

    def target(self) -> str | None:
        return _target(self._asked() | self._fixed()) or None

    async def plan(self) -> Plan:
        desk = await open_desk(self.config, self.context)
        ticket = self.allowed(desk, self._ticket())
        account, waiting = await self.outlook(desk)
        cancels = {"cancel_open": True} if self.config.cancel_open and ticket.side == "sell" else {}
        going = [o for o in account.orders if cancels and o.open and o.symbol == ticket.symbol]
        account = replace(
            account, orders=[replace(o, open=False) if o in going else o for o in account.orders]
        )
        # Nor does an order that nobody has approved yet hold it back. That one is checked again at its turn.
        waiting = [each for each in waiting if not (cancels and each.ticket.symbol == ticket.symbol)]
        quote = await desk.feed.quote(ticket.symbol)
        limits, now = await self.limits(desk)
        case = Case(ticket, quote, now, account, limits, waiting, planning=True)
        self._refuse_drift(case)
        check(case)
        at_once = ticket.protects and quote.price <= (ticket.stop_price or 0)
        before, after = plain(case.position), plain(case.position + ticket.signed_qty)
        return Plan(
            summary=f"{ticket} on {self.config.account_name}: position {before} → {after}, "
            f"about {money(case.value)} (last price {money(quote.price)}, of {quote.as_of})"
            + (". The stop is not below that price, so it triggers at once" if at_once else "")
            + "".join(f". It first cancels: {order.terms}" for order in going),
            before={"position": before},
            after={"position": after},
            change=self.change(order=ticket.to_json(), **cancels),
            amount=float(case.value),
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        desk, ticket = await open_desk(self.config, self.context), parse(Ticket, change["order"])
        cancelled = await _cancel_others(desk, ticket, key) if change.get("cancel_open") else []
        try:
            placed = await self.send(desk, ticket, key)
            if not (placed.open or placed.filled_qty):
                raise Permanent(f"{placed}, and nothing was filled")
        except Permanent as error:
            if cancelled:
                raise Permanent(f"{error}. Before that: {'; '.join(map(str, cancelled))}") from error
            raise
        return _receipt(placed)

    async def lookup(self, change: Json, key: str) -> Receipt | bool:
        placed = await (await open_desk(self.config, self.context)).broker.find(key)
        # For an order that ended unfilled, `apply` sends nothing and gives the reason.
        return _receipt(placed) if placed and (placed.open or placed.filled_qty) else False

    def _refuse_drift(self, case: Case) -> None:
        """A split changes a sale's position, which voids its approval. A first purchase has only its value."""
        shown, limit = self.context.last_plan, self.config.max_drift_pct
        if case.ticket.side == "sell" or not (shown and shown.amount):
            return
        was = Decimal(str(shown.amount))
        if shown.change["order"] == case.ticket.to_json() and abs(case.value / was - 1) * 100 > limit:
            raise Stale(
                f"{case.ticket}: it was proposed at about {money(was)} and would now cost {money(case.value)}. "
                f"An approval holds for a move of {plain(limit)}% (max_drift_pct)"
            )

    def _asked(self) -> dict[str, Json]:
        return {key: value for key, value in self.context.params.items() if key in Ticket.model_fields}

    def _fixed(self) -> dict[str, Json]:
        return {key: value for key, value in self.config if key in Ticket.model_fields and value is not None}

    def _ticket(self) -> Ticket:
        asked, fixed = self._asked(), self._fixed()
        for key in fixed.keys() & asked.keys() & {"symbol", "side"}:
            if str(asked[key]).strip().lower() != fixed[key].lower():
                raise Refused(f"this action's {key} is {fixed[key]}, and {asked[key]} was asked for")
        return parse(Ticket, asked | fixed)


async def _cancel_others(desk: Desk, ticket: Ticket, key: str) -> list[Placed]:
    if await desk.broker.find(key):
        return []
    orders = (await desk.broker.account()).orders
    others = [o.key for o in orders if o.open and o.symbol == ticket.symbol and o.key != key]
    return await cancel_and_wait(desk.broker, others)


def _symbol(terms: Mapping[str, Json]) -> str:
    return str(terms.get("symbol", "")).strip().upper()


def _is_stop(terms: Mapping[str, Json]) -> bool:
    return terms.get("side") == "sell" and terms.get("stop_price") is not None


def _target(terms: Mapping[str, Json]) -> str:
    """A stop has its own, or the guards would take it for a repeat of the purchase that it protects."""
    return f"{_symbol(terms)} stop" if _is_stop(terms) else _symbol(terms)


def _receipt(placed: Placed) -> Receipt:
    return Receipt(str(placed), placed.to_json())
