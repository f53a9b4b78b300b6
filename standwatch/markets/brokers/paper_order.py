"""One order of a paper account, and the price at which a market would have filled it."""

from datetime import date
from decimal import Decimal
from fractions import Fraction

from pydantic import BaseModel

from standwatch.markets.brokers.account import ZERO, Placed, Ticket
from standwatch.markets.feeds.feed import Bar, utc_day


def times(number: Decimal, ratio: Fraction, places: int = 9) -> Decimal:
    return round(number * ratio.numerator / ratio.denominator, places).normalize() + 0


class PaperOrder(BaseModel):
    key: str
    ticket: Ticket
    at: float
    reserved: Decimal
    status: str = "new"
    stopped: bool = False
    price: Decimal | None = None
    since: date | None = None
    """The market's day when it was placed or triggered. That day's low and high may have come earlier."""
    ended: float = 0
    attached: bool = False

    def placed(self) -> Placed:
        ticket, resting = self.ticket, self.status == "new"
        return Placed(
            self.key, ticket.symbol, ticket.side, ticket.qty, self.status, resting, self.at,
            filled_qty=ticket.qty if self.price else ZERO, filled_price=self.price,
            reserved=self.reserved if resting else ZERO, order_type=ticket.order_type,
            limit_price=ticket.limit_price, stop_price=ticket.stop_price,
            time_in_force=ticket.time_in_force, attached=self.attached,
        )  # fmt: skip

    def fills_at(self, price: Decimal, day: date) -> bool:
        stop, limit, sign = self.ticket.stop_price, self.ticket.limit_price, self._sign
        if stop and not self.stopped:
            if sign * (price - stop) < 0:
                return False
            self.stopped, self.since = True, day
        return not limit or sign * (limit - price) >= 0

    def fill_within(self, bar: Bar) -> Decimal | None:
        """At the open if the market gapped past its price, and otherwise at its own."""
        ticket = self.ticket
        if (self.since and bar.day <= self.since) or (
            ticket.time_in_force == "day" and bar.day > utc_day(self.at)
        ):
            return None
        prices = [Decimal(repr(bar.open))] if bar.open else []
        own = ticket.limit_price if self.stopped or not ticket.stop_price else ticket.stop_price
        if own and bar.low and bar.high and Decimal(repr(bar.low)) <= own <= Decimal(repr(bar.high)):
            prices.append(own)
        return next((p for p in (*prices, Decimal(repr(bar.close))) if self.fills_at(p, bar.day)), None)

    def stop_loss_within(self, bar: Bar) -> Decimal | None:
        """For a purchase that filled on this day. A limit fills on the way down, so the day's low came later."""
        stop = self.ticket.stop_loss
        if not (stop and self.price) or self.ticket.stop_price or Decimal(repr(bar.low or bar.close)) > stop:
            return None
        return min(stop, self.price)

    def split(self, ratio: Fraction) -> None:
        prices = {
            name: times(price, 1 / ratio, 4 if price >= 1 else 9)
            for name in ("limit_price", "stop_price", "stop_loss")
            if (price := getattr(self.ticket, name))
        }
        self.ticket = self.ticket.model_copy(update={"qty": times(self.ticket.qty, ratio), **prices})

    def its_stop(self, day: date) -> "PaperOrder | None":
        if self.ticket.stop_loss is None:
            return None
        terms = {"symbol": self.ticket.symbol, "qty": self.ticket.qty, "stop_price": self.ticket.stop_loss}
        stop = Ticket.model_validate(terms | {"side": "sell", "order_type": "stop", "time_in_force": "gtc"})
        return PaperOrder(
            key=f"{self.key}-stop", ticket=stop, at=self.at, reserved=ZERO, since=day, attached=True
        )

    @property
    def _sign(self) -> int:
        return 1 if self.ticket.side == "buy" else -1
