"""The action `broker.rebalance`: the orders that reach target weights, under one approval.

Each order's key is the action's key and its symbol, so after a crash the rest are sent and none is sent twice.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated

from pydantic import Field, WithJsonSchema

from standwatch.fields import Config, Mark
from standwatch.markets.arguments import parse
from standwatch.markets.brokers import sizing
from standwatch.markets.brokers.account import ZERO, Account, Placed, Ticket, money, plain
from standwatch.markets.brokers.checks import Case, Waiting, check
from standwatch.markets.brokers.desk import Desk, open_desk
from standwatch.markets.feeds.feed import Quote, Symbol
from standwatch.markets.trading import LimitsConfig, TradingAction, Turn, params_of
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Permanent, PluginError, Refused, Stale

_Weight = Annotated[
    Decimal, Field(ge=0, le=1), WithJsonSchema({"type": "number", "minimum": 0, "maximum": 1})
]
Weights = Annotated[dict[Symbol, _Weight], Field(min_length=1, max_length=100)]


class Targets(Config):
    """Propose the sales and purchases that bring positions to these weights, under one approval."""

    weights: Weights
    """Fractions of equity by symbol, as in {"AAPL": 0.08}. 0 sells all. A position that is not named stays."""


class RebalanceConfig(LimitsConfig):
    weights: Weights | None = None
    """Fractions of equity by symbol. 0 sells all, and a position that is not named stays. Or a model gives them."""
    min_trade: Annotated[Decimal, Field(ge=0), Mark.FIXED] = Decimal(1)
    """An order that is worth less is left out, unless it closes a position."""
    fractional: Annotated[bool, Mark.FIXED] = False
    """True trades fractions of a share. A pair such as BTC/USD always is."""
    max_drift_pct: Annotated[Decimal, Field(gt=0), Mark.FIXED] = Decimal(2)
    """An approval holds while no price has moved by more than this since the plan."""


class Rebalance(TradingAction[RebalanceConfig]):
    """Sell and then buy until the positions have target weights, under one approval and within the limits."""

    params = params_of(Targets) | {"required": []}
    tool_name = "rebalance_portfolio"

    @property
    def idempotent(self) -> bool:
        return True

    @property
    def turn(self) -> int:
        return Turn.REBALANCE

    def target(self) -> str:
        return self.config.account_name

    async def plan(self) -> Plan:
        desk, weights = await open_desk(self.config, self.context), self._weights()
        account, waiting = await self.outlook(desk)
        weights = {symbol: weight for symbol, weight in weights.items() if weight or account.held(symbol)}
        quotes = {symbol: await desk.feed.quote(symbol) for symbol in weights}
        before = {symbol: plain(account.held(symbol)) for symbol in sorted(weights)}
        change = self._as_shown(before, weights, quotes) or self._sized(
            desk, weights, quotes, account, waiting
        )
        tickets = [parse(Ticket, each) for each in change["orders"]]
        if not tickets:
            raise Stale("the positions are as near to these weights as whole orders bring them")
        values = await self._check(desk, tickets, quotes, account, waiting)
        after = before | {t.symbol: plain(account.held(t.symbol) + t.signed_qty) for t in tickets}
        told = [
            f"{t.side} {plain(t.qty)} {t.symbol} ({before[t.symbol]} → {after[t.symbol]})" for t in tickets
        ]
        sold = sum((value for t, value in zip(tickets, values, strict=True) if t.side == "sell"), ZERO)
        return Plan(
            summary=f"rebalance {self.config.account_name} at market: {', '.join(told)}. It sells about "
            f"{money(sold)} and buys about {money(sum(values, ZERO) - sold)}",
            before=before,
            after=after,
            change=change,
            amount=float(sum(values)),
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        desk, placed = await open_desk(self.config, self.context), list[Placed]()
        for ticket in (parse(Ticket, each) for each in change["orders"]):
            try:
                order = await self.send(desk, ticket, f"{key}-{ticket.symbol}")
                if not _stands(order):
                    raise Permanent(f"{order}, and nothing was filled")
            except PluginError as error:
                if not placed:
                    raise
                # Its own kind would tell the engine that nothing was applied.
                done = f"{len(placed)} of {len(change['orders'])} orders were placed ({_receipt(placed).summary})"
                raise PluginError(f"it stopped part of the way: {done}. Then: {error}") from error
            placed.append(order)
        return _receipt(placed)

    async def lookup(self, change: Json, key: str) -> Receipt | bool | None:
        """None if it is half done, so that the engine applies the rest of this plan and makes no new one."""
        broker = (await open_desk(self.config, self.context)).broker
        found = [await broker.find(f"{key}-{each['symbol']}") for each in change["orders"]]
        placed = [order for order in found if order and _stands(order)]
        return _receipt(placed) if len(placed) == len(found) else None if placed else False

    def _weights(self) -> dict[str, Decimal]:
        asked = self.context.params.get("weights")
        if self.config.weights is None:
            return parse(Targets, {"weights": asked}).weights
        if asked is not None and parse(Targets, {"weights": asked}).weights != self.config.weights:
            raise Refused("this action has its own weights, and others were asked for")
        return self.config.weights

    def _as_shown(self, before: Json, weights: Mapping[str, Decimal], quotes: Mapping[str, Quote]) -> Json:
        """The quantities that were shown stand, or every tick would void the approval."""
        shown = self.context.last_plan
        if shown is None or shown.before != before or shown.change["weights"] != _texts(weights):
            return None
        moves = (quotes[s].price / Decimal(price) - 1 for s, price in shown.change["prices"].items())
        return shown.change if all(abs(move) * 100 <= self.config.max_drift_pct for move in moves) else None

    def _sized(
        self,
        desk: Desk,
        weights: Mapping[str, Decimal],
        quotes: Mapping[str, Quote],
        account: Account,
        waiting: Sequence[Waiting],
    ) -> Json:
        config, prices = self.config, {symbol: quote.price for symbol, quote in quotes.items()}
        reserved = [order.reserved for order in account.working(None, "buy")]
        reserved += [each.value for each in waiting if each.ticket.side == "buy"]
        tickets = sizing.orders_for(
            weights,
            prices,
            account,
            cash=account.cash - sum(reserved),
            max_position_pct=config.max_position_pct,
            min_trade=config.min_trade,
            fractional=config.fractional,
        )
        orders = [self.allowed(desk, ticket).to_json() for ticket in tickets]
        return self.change(weights=_texts(weights), prices=_texts(prices), orders=orders)

    async def _check(
        self,
        desk: Desk,
        tickets: Sequence[Ticket],
        quotes: Mapping[str, Quote],
        account: Account,
        waiting: Sequence[Waiting],
    ) -> list[Decimal]:
        """Each order, after those before it, so that it is refused whole and not half way. Gives their values."""
        pending = {order.symbol: order.terms for order in account.orders if order.open}
        pending |= {each.ticket.symbol: str(each.ticket) for each in waiting}
        limits, now = await self.limits(desk)
        own: list[Waiting] = []
        for ticket in tickets:
            if ticket.symbol in pending:
                raise Refused(
                    f"{ticket}: there is a pending order to {pending[ticket.symbol]}. Cancel it first"
                )
            case = Case(ticket, quotes[ticket.symbol], now, account, limits, [*waiting, *own], planning=True)
            check(case)
            own.append(Waiting(ticket, case.value))
        return [each.value for each in own]


def _texts(numbers: Mapping[str, Decimal]) -> dict[str, str]:
    return {symbol: plain(number) for symbol, number in numbers.items()}


def _stands(order: Placed) -> bool:
    return order.open or bool(order.filled_qty)


def _receipt(placed: Sequence[Placed]) -> Receipt:
    return Receipt("; ".join(map(str, placed)), {"orders": [order.to_json() for order in placed]})
