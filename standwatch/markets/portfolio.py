"""The source `portfolio`: an account's cash and equity, its positions, and the state of its orders."""

from collections.abc import Sequence
from decimal import Decimal

from standwatch.markets.brokers.account import Position, plain
from standwatch.markets.brokers.desk import AccountConfig, open_desk
from standwatch.model import Observation
from standwatch.plugin import Source


class PortfolioSource(Source[AccountConfig]):
    """Yields `account` (value: equity), each `position` (percent of equity) and `order` (units filled)."""

    @property
    def lists(self) -> bool:
        return True

    async def observe(self) -> Sequence[Observation]:
        broker = (await open_desk(self.config, self.context)).broker
        await broker.advance()
        account = await broker.account()
        summary = Observation(
            name="account",
            labels={"broker": self.config.account_name},
            value=_float(account.equity),
            data={
                "cash": _float(account.cash),
                "equity": _float(account.equity),
                "orders_today": account.orders_today,
                "notes": list(account.notes),
            },
        )
        positions = [_position(symbol, held, account.equity) for symbol, held in account.positions.items()]
        orders = [
            Observation(
                name="order",
                labels={"symbol": order.symbol, "side": order.side, "client_order_id": order.key},
                value=float(order.filled_qty),
                data=order.to_json(),
            )
            for order in account.orders
        ]
        return [summary, *positions, *orders]


def _position(symbol: str, held: Position, equity: Decimal | None) -> Observation:
    gain = (held.value - held.cost) / abs(held.cost) * 100 if held.value is not None and held.cost else None
    return Observation(
        name="position",
        labels={"symbol": symbol},
        value=_float(held.value / equity * 100 if held.value is not None and equity else None),
        data={
            "qty": plain(held.qty),  # text, so that an order can sell exactly this much
            "cost": _float(held.cost),
            "market_value": _float(held.value),
            "gain_pct": _float(gain),
        },
    )


def _float(number: Decimal | None) -> float | None:
    return None if number is None else round(float(number), 6)
