"""The orders that bring an account to target weights. Pure."""

from collections.abc import Mapping
from decimal import ROUND_DOWN, Decimal

from standwatch.markets.brokers.account import ZERO, Account, Ticket, plain
from standwatch.plugin import Refused

_MARGIN = Decimal("0.01")  # prices move between the plan and the fills, and the limits must still hold
_ROUNDING = Decimal("1.001")


def orders_for(
    weights: Mapping[str, Decimal],
    prices: Mapping[str, Decimal],
    account: Account,
    *,
    cash: Decimal,
    max_position_pct: Decimal,
    min_trade: Decimal,
    fractional: bool,
) -> list[Ticket]:
    """Sales first. `cash` is what pending orders leave."""
    equity = _equity(weights, account)

    def rounded(symbol: str, qty: Decimal) -> Decimal:
        return qty.quantize(Decimal("0.000001") if fractional or "/" in symbol else Decimal(1), ROUND_DOWN)

    sales, wanted = {}, {}
    for symbol, weight in sorted(weights.items()):
        held, price = account.held(symbol), prices[symbol]
        if (target := weight * equity / price) <= held:
            qty = rounded(symbol, held - target) if weight else held
            if qty and (qty * price >= min_trade or not weight):
                sales[symbol] = qty
        elif weight * 100 > max_position_pct:
            raise Refused(
                f"{symbol} would be {weight:.1%} of equity, and the limit is "
                f"{plain(max_position_pct)}% (max_position_pct)"
            )
        else:
            wanted[symbol] = max(
                min(target, equity * max_position_pct / 100 / price / (1 + _MARGIN)) - held, ZERO
            )
    cash += sum(qty * prices[symbol] for symbol, qty in sales.items()) * (1 - _MARGIN)
    needed = sum(qty * prices[symbol] for symbol, qty in wanted.items()) * (1 + _MARGIN)
    share = max(cash, ZERO) / needed if needed and needed > cash else 1
    purchases = {symbol: rounded(symbol, qty * share) for symbol, qty in wanted.items()}
    return [Ticket(symbol=symbol, side="sell", qty=qty) for symbol, qty in sales.items()] + [
        Ticket(symbol=symbol, side="buy", qty=qty)
        for symbol, qty in purchases.items()
        if qty and qty * prices[symbol] >= min_trade
    ]


def _equity(weights: Mapping[str, Decimal], account: Account) -> Decimal:
    if account.equity is None or account.equity <= 0:
        unpriced = ", ".join(symbol for symbol, held in account.positions.items() if held.value is None)
        raise Refused(
            f"equity is not known without a price for {unpriced}" if unpriced else "there is no equity"
        )
    if short := [symbol for symbol in weights if account.held(symbol) < 0]:
        raise Refused(f"{', '.join(short)} is held short, which a rebalance does not trade")
    others = {s: held.value for s, held in account.positions.items() if s not in weights and held.value}
    named, rest = sum(weights.values()), sum(others.values()) / account.equity
    if named + rest > _ROUNDING:
        kept = f", and {', '.join(others)}, which they do not name, take {rest:.1%}" if others else ""
        advice = "Give a weight of 0 to sell a position" if others else "Give fractions, as in 0.1 for 10%"
        raise Refused(f"the weights add up to {named:.1%} of equity{kept}. {advice}")
    return account.equity
