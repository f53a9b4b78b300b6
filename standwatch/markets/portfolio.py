"""The source and the tool `portfolio`: an account's cash and equity, its positions, and the state of its orders."""

from collections.abc import Mapping, Sequence

from standwatch.markets.brokers.desk import AccountConfig, open_desk
from standwatch.markets.statement import as_float, position_view, statement, weight_pct
from standwatch.model import Json, Observation
from standwatch.plugin import Source, Tool, Tools

_POINTS = 30  # of the equity curve, so that the result fits a model's limit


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
            value=as_float(account.equity),
            data={
                "cash": as_float(account.cash),
                "equity": as_float(account.equity),
                "orders_today": account.orders_today,
                "notes": list(account.notes),
            },
        )
        positions = [
            Observation(
                "position",
                {"symbol": symbol},
                value=weight_pct(held, account.equity),
                data=position_view(held),
            )
            for symbol, held in account.positions.items()
        ]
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


class PortfolioTools(Tools[AccountConfig]):
    """Lets the model read an account, in chat too."""

    async def tools(self) -> Sequence[Tool]:
        about = "The account now: cash, equity, positions, open and today's orders, and equity by day."
        return [Tool("get_portfolio", about, {"type": "object", "properties": {}}, self._read)]

    async def _read(self, arguments: Mapping[str, Json]) -> Json:
        found = await statement(self.config, self.context)
        *earlier, last = found["curve"] or [None]
        curve = [*earlier[:-5][:: len(earlier) // _POINTS + 1], *earlier[-5:], last] if last else []
        return {"account": self.config.account_name, **found, "curve": curve}
