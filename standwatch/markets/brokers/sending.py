"""The orders that are on their way to an outside broker, kept in the state that all agents share.

A broker cannot check our limits and take an order in one step. So an order enters this list before it
reads the account, and leaves it once the broker has answered: of two sent at once, by any workers, the
later counts the earlier.
"""

import contextlib
import time
from decimal import Decimal

from standwatch.markets.brokers.account import Placed, Ticket, plain
from standwatch.model import Json
from standwatch.plugin import State

_ARRIVES_WITHIN = 600  # seconds for which an order that got no answer still counts


class Sending:
    def __init__(self, state: State, account: str) -> None:
        self._state, self._key = state, f"orders-sending:{account}"

    async def enter(self, ticket: Ticket, key: str, price: Decimal) -> list[Placed]:
        """Add an order to the list. Gives the orders that were already in it."""
        now, value = time.time(), plain(ticket.qty * ticket.unit_price(price))
        mine = {"key": key, "at": now, "value": value, **ticket.to_json()}

        def add(stored: Json) -> Json:
            return [*(e for e in stored or () if e["key"] != key and now - e["at"] < _ARRIVES_WITHIN), mine]

        return [_as_open_order(entry) for entry in (await self._state.update(self._key, add))[:-1]]

    async def leave(self, key: str) -> None:
        # the order's outcome must still be reported, and the entry expires by itself
        with contextlib.suppress(Exception):
            await self._state.update(self._key, lambda stored: [e for e in stored if e["key"] != key])


def _as_open_order(entry: Json) -> Placed:
    qty, value = Decimal(entry["qty"]), Decimal(entry["value"])
    return Placed(
        entry["key"], entry["symbol"], entry["side"], qty, "sending", True, entry["at"],
        reserved=value, order_type=entry["order_type"],
        stop_price=Decimal(entry["stop_price"]) if "stop_price" in entry else None,
    )  # fmt: skip
