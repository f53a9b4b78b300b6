"""One symbol's recent candles and volume delta, built from its trades."""

from collections.abc import Sequence
from dataclasses import dataclass

from standwatch.model import Json

CANDLES_KEPT = 300


@dataclass(slots=True)
class Candle:
    start: float
    high: float
    low: float
    close: float
    volume: float


class Tape:
    """`memory` keeps the buy and sell volumes, which an exchange cannot give again after a restart."""

    def __init__(self, period: float, history: Sequence[Sequence[float]], memory: dict[str, Json]) -> None:
        self.period = period
        self.candles = [
            Candle(row[0] / 1000, row[2], row[3], row[4], row[5] or 0) for row in history if row[4]
        ]
        self.memory = memory
        memory.setdefault("cvd", 0.0)
        memory.setdefault("flow", [])  # [a candle's start, bought, sold]

    @property
    def price(self) -> float:
        return self.candles[-1].close

    @property
    def cvd(self) -> float:
        """Cumulative volume delta: what takers bought less what they sold, since the first start."""
        return float(self.memory["cvd"])

    def add(self, at: float, price: float, amount: float, side: str | None, id: str) -> bool:
        """False for a trade that was seen before: exchanges replay the last ones to a new subscriber."""
        memory = self.memory
        if at < memory.get("at", 0) or (at == memory.get("at") and id in memory["ids"]):
            return False
        memory["ids"] = [*memory["ids"], id] if at == memory.get("at") else [id]
        memory["at"] = at
        start = at - at % self.period
        if self.candles and start < self.candles[-1].start:
            return False
        if not self.candles or start > self.candles[-1].start:
            self.candles = [*self.candles[1 - CANDLES_KEPT :], Candle(start, price, price, price, 0.0)]
        candle = self.candles[-1]
        candle.high, candle.low = max(candle.high, price), min(candle.low, price)
        candle.close = memory["price"] = price
        candle.volume += amount
        if side in ("buy", "sell"):
            if not memory["flow"] or memory["flow"][-1][0] != start:
                memory["flow"] = [*memory["flow"][1 - CANDLES_KEPT :], [start, 0.0, 0.0]]
            memory["flow"][-1][1 if side == "buy" else 2] += amount
            memory["cvd"] += amount if side == "buy" else -amount
        return True

    def close_before(self, seconds: float) -> float | None:
        """The close of the candle that lies this long before the current one."""
        then = self.candles[-1].start - seconds
        return next((candle.close for candle in reversed(self.candles) if candle.start <= then), None)

    def flow_within(self, seconds: float) -> tuple[float, float] | None:
        """Bought and sold. None until trades have been watched for that long."""
        then, flow = self.candles[-1].start - seconds, self.memory["flow"]
        if not flow or flow[0][0] > then:
            return None
        recent = [row for row in flow if row[0] > then]
        return sum(row[1] for row in recent), sum(row[2] for row in recent)
