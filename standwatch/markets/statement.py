"""An account as people and models are shown it. It only reads."""

from collections.abc import Mapping
from decimal import Decimal

from standwatch.markets.brokers.account import Position, plain
from standwatch.markets.brokers.desk import AccountConfig, open_desk
from standwatch.model import Json
from standwatch.plugin import Context
from standwatch.spec.spec import Spec


def accounts_of(spec: Spec) -> dict[str, AccountConfig]:
    """By name. An account's keys hold no expression, so they are known without a proposal."""
    found: dict[str, AccountConfig] = {}
    for block in spec.account_blocks:
        keys = {key: value for key, value in block.keys.items() if key in AccountConfig.model_fields}
        config = AccountConfig.model_validate(keys, context={"folder": spec.folder})
        found.setdefault(config.account_name, config)
    return found


async def statement(config: AccountConfig, context: Context) -> dict[str, Json]:
    broker = (await open_desk(config, context)).broker
    account, curve = await broker.account(), await broker.curve()
    by_size = sorted(account.positions.items(), key=lambda each: (-(each[1].value or 0), each[0]))
    return {
        "currency": account.currency or "USD",
        "cash": as_float(account.cash),
        "equity": as_float(account.equity),
        "positions": [{"symbol": symbol, **_with_price(held, account.equity)} for symbol, held in by_size],
        "orders": [order.to_json() | {"open": order.open, "at": order.at} for order in account.orders],
        "curve": [{"day": str(day), "equity": as_float(equity)} for day, equity in curve.items()],
        "notes": list(account.notes),
    }


def position_view(held: Position) -> dict[str, Json]:
    gain = (held.value - held.cost) / abs(held.cost) * 100 if held.value is not None and held.cost else None
    return {
        "qty": plain(held.qty),  # text, so that an order can sell exactly this much
        "cost": as_float(held.cost),
        "market_value": as_float(held.value),
        "gain_pct": as_float(gain),
    }


def weight_pct(held: Position, equity: Decimal | None) -> float | None:
    return as_float(held.value / equity * 100 if held.value is not None and equity else None)


def as_float(number: Decimal | None) -> float | None:
    return None if number is None else round(float(number), 6)


def _with_price(held: Position, equity: Decimal | None) -> Mapping[str, Json]:
    price = float(f"{held.value / held.qty:.10g}") if held.value is not None and held.qty else None
    return position_view(held) | {"price": price, "weight_pct": weight_pct(held, equity)}
