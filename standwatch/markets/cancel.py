"""The action `broker.cancel`, which a model knows as the tool `cancel_order`."""

import asyncio
import itertools
from collections.abc import Sequence

from standwatch.fields import Config
from standwatch.markets.arguments import parse
from standwatch.markets.brokers.account import Broker, Placed, Side
from standwatch.markets.brokers.desk import AccountConfig, open_desk
from standwatch.markets.feeds.feed import Symbol
from standwatch.markets.trading import AccountAction, Turn, params_of
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Permanent, Refused, Stale
from standwatch.policy import retry


class Choice(Config):
    """Propose to cancel open orders: those that match all that you give. Give a symbol or an id."""

    symbol: Symbol | None = None
    """Every open order for it. For a rule; a model gives this and the next two as arguments."""
    side: Side | None = None
    """Only purchases, or only sales."""
    client_order_id: str | None = None
    """One order, as the portfolio lists it."""


class CancelConfig(Choice, AccountConfig):
    pass


class Cancel(AccountAction[CancelConfig]):
    """Cancel open orders, on paper or at Alpaca: one by its id, or all for a symbol."""

    params = params_of(Choice)
    tool_name = "cancel_order"

    @property
    def idempotent(self) -> bool:
        return True

    @property
    def turn(self) -> int:
        return Turn.CANCEL

    def target(self) -> str | None:
        choice = self._choice()
        return choice.client_order_id or choice.symbol

    async def plan(self) -> Plan:
        choice, name = self._choice(), self.config.account_name
        account = await (await open_desk(self.config, self.context)).broker.account()
        found = [
            order
            for order in account.orders
            if order.open
            and choice.symbol in (None, order.symbol)
            and choice.side in (None, order.side)
            and choice.client_order_id in (None, order.key)
        ]
        if not found:
            raise Stale(f"{name} has no open order for {', '.join(value for _, value in choice if value)}")
        return Plan(
            summary=f"cancel on {name}: {'; '.join(order.terms for order in found)}",
            before={"open": [order.terms for order in found]},
            after={"open": []},
            change=self.change(cancel=[order.key for order in found]),
            amount=float(sum(o.qty * (o.limit_price or o.stop_price or 0) or o.reserved for o in found)),
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        broker = (await open_desk(self.config, self.context)).broker
        orders = await cancel_and_wait(broker, change["cancel"])
        if receipt := _receipt(orders):
            return receipt
        raise Stale(f"it was too late to cancel: {'; '.join(map(str, orders))}")

    async def lookup(self, change: Json, key: str) -> Receipt | bool | None:
        orders = await _orders((await open_desk(self.config, self.context)).broker, change["cancel"])
        return None if any(order.open for order in orders) else _receipt(orders) or False

    def _choice(self) -> Choice:
        asked = parse(Choice, {k: v for k, v in self.context.params.items() if k in Choice.model_fields})
        fixed = {key: value for key, value in self.config if key in Choice.model_fields and value is not None}
        for key, value in asked:
            if value and fixed.get(key, value) != value:
                raise Refused(f"this action's {key} is {fixed[key]}, and {value} was asked for")
        choice = asked.model_copy(update=fixed)
        if not (choice.symbol or choice.client_order_id):
            raise Permanent("say what to cancel: give a symbol or a client_order_id")
        return choice


async def cancel_and_wait(broker: Broker, keys: Sequence[str]) -> list[Placed]:
    """A broker only takes the request, and an order may still fill. The action's time-out ends the wait."""
    for key in keys:
        await broker.cancel(key)
    tries = itertools.count(1)
    while True:
        orders = await _orders(broker, keys)
        if not any(order.open for order in orders):
            return orders
        await asyncio.sleep(retry.delay(next(tries), first=0.25, longest=4))


async def _orders(broker: Broker, keys: Sequence[str]) -> list[Placed]:
    return [order for key in keys if (order := await broker.find(key))]


def _receipt(orders: Sequence[Placed]) -> Receipt | None:
    if not any(order.status == "canceled" for order in orders):
        return None
    return Receipt("; ".join(map(str, orders)), {"orders": [order.to_json() for order in orders]})
