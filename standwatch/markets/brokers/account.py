"""An order, an account, and what a broker does with them. All money is decimal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from standwatch.fields import Config
from standwatch.markets.feeds.feed import Symbol
from standwatch.model import Json

ZERO = Decimal(0)
Amount = Annotated[Decimal, Field(gt=0, le=10**12, decimal_places=9)]
Side = Literal["buy", "sell"]
OrderType = Literal["market", "limit", "stop", "stop_limit"]
TimeInForce = Literal["day", "gtc", "ioc", "fok"]


def plain(number: Decimal) -> str:
    """`10`, whether it came as 10, 10.0 or 1E+1."""
    return f"{number.normalize():f}"


def money(number: Decimal) -> str:
    return f"{number:,.2f}" if abs(number) >= 1 or not number else plain(number)


class Ticket(Config):
    """Propose an order. It is checked against the trader's limits, and may wait for their approval."""

    symbol: Symbol
    """Such as AAPL or BTC/USD."""
    side: Side
    """Only what is held can be sold."""
    qty: Amount
    """Shares or coins."""
    order_type: OrderType = "market"
    """limit needs limit_price, stop needs stop_price, and stop_limit both."""
    limit_price: Amount | None = None
    """The worst price to accept."""
    stop_price: Amount | None = None
    """The price that triggers the order."""
    time_in_force: TimeInForce = "day"
    """For the day, until cancelled (gtc), or now or never (ioc, fok)."""

    @model_validator(mode="after")
    def _prices_fit_the_type(self) -> Self:
        for word, price in (("limit", self.limit_price), ("stop", self.stop_price)):
            if (word in self.order_type) != (price is not None):
                verb = "takes no" if price else "needs a"
                raise ValueError(f"a {self.order_type} order {verb} {word}_price")
        return self

    @property
    def signed_qty(self) -> Decimal:
        return self.qty if self.side == "buy" else -self.qty

    def unit_price(self, market: Decimal) -> Decimal:
        """The most that a unit is expected to trade at. A low limit does not make a sale look small."""
        if self.side == "buy" and self.limit_price:
            return self.limit_price
        return max(market, self.limit_price or ZERO, self.stop_price or ZERO)

    def to_json(self) -> dict[str, Json]:
        return {key: plain(v) if isinstance(v, Decimal) else v for key, v in self if v is not None}

    def __str__(self) -> str:
        terms = [
            f"{word} {plain(p)}" for word, p in (("stop", self.stop_price), ("limit", self.limit_price)) if p
        ]
        how = ", ".join(terms) or "market"
        return f"{self.side} {plain(self.qty)} {self.symbol} ({how}, {self.time_in_force})"


@dataclass(frozen=True, slots=True)
class Placed:
    """An order that a broker has, whoever sent it."""

    key: str
    symbol: str
    side: str
    qty: Decimal
    status: str
    open: bool
    at: float
    filled_qty: Decimal = ZERO
    filled_price: Decimal | None = None
    reserved: Decimal = ZERO
    """The expected value of what is still to fill."""

    def to_json(self) -> dict[str, Json]:
        return {
            "client_order_id": self.key,
            "symbol": self.symbol,
            "side": self.side,
            "qty": plain(self.qty),
            "status": self.status,
            "filled_qty": plain(self.filled_qty),
            "filled_price": self.filled_price and plain(self.filled_price),
        }

    def __str__(self) -> str:
        fill = f", {plain(self.filled_qty)} at {money(self.filled_price)}" if self.filled_price else ""
        return f"{self.side} {plain(self.qty)} {self.symbol}: {self.status}{fill}"


@dataclass(frozen=True, slots=True)
class Position:
    qty: Decimal
    cost: Decimal
    value: Decimal | None
    """None if its price is not known."""


@dataclass(frozen=True, slots=True)
class Account:
    cash: Decimal
    equity: Decimal | None
    """None if a position's price is not known."""
    positions: Mapping[str, Position]
    orders: Sequence[Placed]
    """Today's orders and those still open, oldest first."""
    day_began: float

    @property
    def orders_today(self) -> int:
        return sum(order.at >= self.day_began for order in self.orders)

    def held(self, symbol: str) -> Decimal:
        return self.positions[symbol].qty if symbol in self.positions else ZERO

    def unfilled(self, symbol: str, side: str) -> Decimal:
        mine = (o for o in self.orders if o.open and (o.symbol, o.side) == (symbol, side))
        return sum((order.qty - order.filled_qty for order in mine), ZERO)

    def expected(self, symbol: str) -> Decimal:
        """The position once the open orders have filled."""
        return self.held(symbol) + self.unfilled(symbol, "buy") - self.unfilled(symbol, "sell")


class Broker(ABC):
    @abstractmethod
    async def account(self) -> Account:
        """Only reads."""

    @abstractmethod
    async def place(
        self, ticket: Ticket, key: str, price: Decimal, check: Callable[[Account], None]
    ) -> Placed:
        """Place it, if `check` passes on the account as it is now. A known `key` returns its order.

        `price` is the market price that the check was made for.
        """

    @abstractmethod
    async def find(self, key: str) -> Placed | None: ...

    async def advance(self) -> None:  # noqa: B027
        """Fill the open orders that a simulated market now allows. A real broker does that by itself."""
