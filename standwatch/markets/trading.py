"""What the actions `broker.order`, `broker.cancel` and `broker.rebalance` share."""

import asyncio
import itertools
import re
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import IntEnum, auto
from typing import Annotated, TypeVar

from pydantic import Field

from standwatch.fields import Config, Duration, Mark
from standwatch.markets.arguments import schema_of
from standwatch.markets.brokers import pending
from standwatch.markets.brokers.account import Account, Placed, Ticket
from standwatch.markets.brokers.checks import Case, Limits, NotYet, Waiting, check
from standwatch.markets.brokers.desk import AccountConfig, Desk
from standwatch.markets.feeds.feed import Symbol
from standwatch.model import Json
from standwatch.plugin import Action, Refused
from standwatch.policy import retry
from standwatch.spec.spec import BROKER_ACTIONS

_REASON = {"type": "string", "description": "Why this one, in a sentence or two. The approver reads it."}


class Turn(IntEnum):
    """Each may need the shares or the cash that an earlier one frees or brings."""

    CANCEL = auto()
    SALE = auto()
    REBALANCE = auto()
    PURCHASE = auto()
    STOP = auto()


class LimitsConfig(AccountConfig):
    max_position_pct: Annotated[Decimal, Field(gt=0, le=100), Mark.FIXED] = Decimal(10)
    """The most that one position may be worth after a purchase, in percent of equity."""
    max_trades_per_day: Annotated[int, Field(ge=0), Mark.FIXED] = 10
    """Counts every order of the account today, and the pending ones. It holds back no sale."""
    max_price_age: Annotated[Duration | None, Mark.FIXED] = None
    """An older price is stale. Default: 15m; for CSV files 5d, counted on paper from their last day."""
    symbols: Annotated[list[Symbol] | None, Mark.FIXED] = None
    """The only symbols that may be traded. Default: any."""


A = TypeVar("A", bound=AccountConfig)
L = TypeVar("L", bound=LimitsConfig)


def params_of(model: type[Config]) -> dict[str, Json]:
    """With a `reason`. Without defaults, since the engine would fill them in as if the model had asked for them."""
    schema = schema_of(model)
    own = {
        name: {k: v for k, v in each.items() if k != "default"} for name, each in schema["properties"].items()
    }
    return schema | {"properties": own | {"reason": _REASON}}


class AccountAction(Action[A]):
    takes_turns = True
    counts_with = BROKER_ACTIONS

    @classmethod
    def reason_for(cls, params: Mapping[str, Json], report: str) -> str:
        """Without a `reason`, the report's sentences about its symbol."""
        if given := str(params.get("reason") or "").strip():
            return given
        symbol = re.escape(str(params.get("symbol") or "").strip().upper())
        sentences = (each.strip() for each in re.split(r"(?<=[.!?])\s+|\n", report))
        named = [each for each in sentences if symbol and re.search(rf"(?<!\w){symbol}(?!\w)", each)]
        return " ".join(named) or "the model gave no reason for this one. See the run's report"

    def change(self, **what: Json) -> dict[str, Json]:
        return {
            "account": self.config.account_name,
            **({"shared": True} if self.config.shared else {}),
            **what,
        }

    async def outlook(self, desk: Desk) -> tuple[Account, Sequence[Waiting]]:
        """The account, and the orders that were proposed earlier and are still to come."""
        # In this order, so that an order which lands between the two reads is seen by one of them.
        plans, name = await self.context.earlier_plans(), self.config.account_name
        account = await desk.broker.account()
        return pending.outlook(account, [plan for plan in plans if plan.change["account"] == name])


class TradingAction(AccountAction[L]):
    def allowed(self, desk: Desk, ticket: Ticket) -> Ticket:
        if self.config.symbols is not None and ticket.symbol not in self.config.symbols:
            raise Refused(f"{ticket}: only {', '.join(self.config.symbols)} may be traded (symbols)")
        return desk.broker.fit(ticket)

    async def limits(self, desk: Desk) -> tuple[Limits, float]:
        """Also gives the time against which a price's age is measured."""
        config, now, age = self.config, time.time(), self.config.max_price_age
        if age is None:
            age = desk.feed.fresh_for
            if config.broker == "paper":  # on a recording, paper trading happens on its last day
                now = min(now, await desk.feed.recorded_until() or now)
        return Limits(config.max_position_pct, config.max_trades_per_day, age), now

    async def send(self, desk: Desk, ticket: Ticket, key: str) -> Placed:
        """Once for each key. It waits a while for the fill of a market order that this one depends on."""
        deadline = time.monotonic() + self.context.timeout / 2
        tries = itertools.count(1)
        while True:
            try:
                return await desk.broker.find(key) or await self._place(desk, ticket, key)
            except NotYet:
                pause = retry.delay(next(tries), first=0.25, longest=4)
                if time.monotonic() + pause > deadline:
                    raise
            await asyncio.sleep(pause)

    async def _place(self, desk: Desk, ticket: Ticket, key: str) -> Placed:
        quote = await desk.feed.quote(ticket.symbol)
        limits, now = await self.limits(desk)
        return await desk.broker.place(
            ticket, key, quote.price, lambda account: check(Case(ticket, quote, now, account, limits))
        )
