"""An order, an account, and what a broker does with them. All money is decimal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from standwatch.fields import Config
from standwatch.markets.feeds.feed import Symbol
from standwatch.model import Json
from standwatch.plugin import Permanent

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
    """For the day, until cancelled (gtc), or now or never (ioc, fok). Default: day, where the broker has it."""
    stop_loss: Amount | None = None
    """For a purchase: once it has filled, a stop at this price protects it until it is cancelled."""

    @model_validator(mode="after")
    def _prices_fit_the_type(self) -> Self:
        for word, price in (("limit", self.limit_price), ("stop", self.stop_price)):
            if (word in self.order_type) != (price is not None):
                verb = "takes no" if price else "needs a"
                raise ValueError(f"a {self.order_type} order {verb} {word}_price")
        if self.stop_loss and self.side == "sell":
            raise ValueError("only a purchase takes a stop_loss. To protect what is held, sell with a stop")
        return self

    @property
    def protects(self) -> bool:
        """A stop that sells. Unlike other orders, it is not meant to fill."""
        return self.side == "sell" and self.stop_price is not None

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
        how = f"{_terms(self)}, {self.time_in_force}"
        stop = f" with a stop-loss at {plain(self.stop_loss)}" if self.stop_loss else ""
        return f"{self.side} {plain(self.qty)} {self.symbol} ({how}){stop}"


def _terms(order: "Ticket | Placed") -> str:
    prices = (("stop", order.stop_price), ("limit", order.limit_price))
    return ", ".join(f"{word} {plain(price)}" for word, price in prices if price) or order.order_type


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
    order_type: str = "market"
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: str = "day"
    attached: bool = False
    """It came with a purchase, as its stop-loss."""

    @property
    def protects(self) -> bool:
        return self.side == "sell" and "stop" in self.order_type

    @property
    def terms(self) -> str:
        return f"{self.side} {plain(self.qty)} {self.symbol} ({_terms(self)}, {self.time_in_force})"

    def to_json(self) -> dict[str, Json]:
        return {
            "client_order_id": self.key,
            "symbol": self.symbol,
            "side": self.side,
            "qty": plain(self.qty),
            "status": self.status,
            "filled_qty": plain(self.filled_qty),
            "filled_price": self.filled_price and plain(self.filled_price),
            "order_type": self.order_type,
            "limit_price": self.limit_price and plain(self.limit_price),
            "stop_price": self.stop_price and plain(self.stop_price),
            "time_in_force": self.time_in_force,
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
    """Those that are open, or were placed or have ended today. Oldest first."""
    day_began: float
    currency: str | None = "USD"
    """None for a new paper account, whose first order decides."""
    notes: Sequence[str] = ()
    """What has changed the positions without an order, such as a split."""

    @property
    def orders_today(self) -> int:
        return sum(order.at >= self.day_began and not order.attached for order in self.orders)

    def held(self, symbol: str) -> Decimal:
        return self.positions[symbol].qty if symbol in self.positions else ZERO

    def working(self, symbol: str | None, side: str) -> list[Placed]:
        """The open orders, but for a stop-loss that is held until its purchase fills."""
        found = (o for o in self.orders if o.open and o.side == side and o.status != "held")
        return [order for order in found if symbol in (None, order.symbol)]

    def expected(self, symbol: str) -> Decimal:
        """The position once the open orders have filled, but for its stops."""
        sales = (order for order in self.working(symbol, "sell") if not order.protects)
        return self.held(symbol) + unfilled(self.working(symbol, "buy")) - unfilled(sales)


def unfilled(orders: Iterable[Placed]) -> Decimal:
    return sum((order.qty - order.filled_qty for order in orders), ZERO)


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

    def fit(self, ticket: Ticket) -> Ticket:
        """The order as this broker takes it. Raises `Refused` if it takes no such order. It does no I/O."""
        return ticket

    async def cancel(self, key: str) -> None:
        """Ask for an order to be cancelled. One that has ended stays as it is."""
        raise Permanent("this broker cannot cancel an order")

    async def curve(self) -> Mapping[date, Decimal]:
        """Equity by day, oldest first. Only reads."""
        return {}
