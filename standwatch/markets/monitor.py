"""The background agent `monitor`: streams an exchange's trades, and emits a signal when a rule holds."""

import asyncio
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from standwatch.background import Agent
from standwatch.fields import Duration, format_duration, parse_duration
from standwatch.markets.analysis import compute
from standwatch.markets.feeds.ccxt_client import Exchange, ExchangeConfig, connect, plugin_errors
from standwatch.markets.feeds.feed import Symbol
from standwatch.markets.watch.rules import Alert, Scan, Watch
from standwatch.markets.watch.tape import CANDLES_KEPT, Tape
from standwatch.model import Json
from standwatch.plugin import Permanent, Transient

_BATCHES_QUEUED = 1000


class MonitorConfig(ExchangeConfig):
    symbols: list[Symbol] = Field(min_length=1)
    """Such as BTC/USD."""
    timeframe: str = Field("1m", pattern=r"^[1-9]\d*[smhd]$")
    """The length of a candle; one that the exchange offers."""
    alerts: list[Alert] = Field(default_factory=list)
    """Evaluated after each trade."""
    scans: list[Scan] = Field(default_factory=list)
    """Evaluated when a candle closes."""
    poll_every: Duration = Field(10, gt=0)
    """For an exchange that does not stream."""
    reconnect_after: Duration = Field(600, gt=0)
    """If no symbol trades for this long, the stream is taken for dead and opened again."""

    @model_validator(mode="after")
    def _rules_can_fire(self) -> Self:
        watches: list[Watch] = [*self.alerts, *self.scans]
        names = [watch.name for watch in watches]
        for watch in watches:
            if names.count(watch.name) > 1:
                raise ValueError(f'two alerts or scans are named "{watch.name}"')
            if unwatched := set(watch.symbols or ()) - set(self.symbols):
                raise ValueError(f'"{watch.name}" names {", ".join(sorted(unwatched))}, which symbols lacks')
        kept = parse_duration(self.timeframe) * (CANDLES_KEPT - 1)
        for alert in self.alerts:
            if "lookback" in alert.model_fields_set and alert.lookback > kept:
                raise ValueError(
                    f'"{alert.name}" looks back further than the {format_duration(kept)} that are kept. '
                    "Use a longer timeframe"
                )
        return self


class MonitorAgent(Agent[MonitorConfig]):
    """Streams prices through CCXT, and evaluates alerts and scans on them."""

    async def run(self) -> None:
        exchange = await connect(self.config, self.context)
        with plugin_errors():
            tapes = {symbol: await self._tape(exchange, symbol) for symbol in self.config.symbols}
        # The readers do nothing but fill the queue, because CCXT drops a trade that arrives between two calls.
        batches: asyncio.Queue[tuple[str, Sequence[Json]]] = asyncio.Queue(_BATCHES_QUEUED)
        async with asyncio.TaskGroup() as readers:
            for symbol in tapes:
                readers.create_task(self._read(exchange, symbol, batches))
            while True:
                try:
                    async with asyncio.timeout(self.config.reconnect_after):
                        symbol, trades = await batches.get()
                except TimeoutError:
                    await exchange.close_ws_clients()
                    raise Transient(f"no trade for {format_duration(self.config.reconnect_after)}") from None
                for trade in trades:
                    await self._on_trade(symbol, tapes[symbol], trade)

    async def _tape(self, exchange: Exchange, symbol: str) -> Tape:
        timeframe, history = self.config.timeframe, []
        if exchange.has.get("fetchOHLCV"):
            if timeframe not in (offered := exchange.timeframes or [timeframe]):
                raise Permanent(f"{exchange.id} has no {timeframe} candles. It has {', '.join(offered)}")
            history = await exchange.fetch_ohlcv(symbol, timeframe, None, CANDLES_KEPT)
        memory = self.memory.setdefault("markets", {}).setdefault(symbol, {})
        return Tape(parse_duration(timeframe), history, memory)

    async def _read(
        self, exchange: Exchange, symbol: str, batches: asyncio.Queue[tuple[str, Sequence[Json]]]
    ) -> None:
        with plugin_errors():
            while exchange.has.get("watchTrades"):
                await batches.put((symbol, list(await exchange.watch_trades(symbol))))
            while True:
                await batches.put((symbol, await exchange.fetch_trades(symbol)))
                await asyncio.sleep(self.config.poll_every)

    async def _on_trade(self, symbol: str, tape: Tape, trade: Json) -> None:
        if not (trade["price"] and trade["timestamp"]):
            return
        at, amount = trade["timestamp"] / 1000, trade["amount"] or 0.0
        last = tape.candles[-1].start if tape.candles else None
        if not tape.add(
            at, trade["price"], amount, trade["side"], trade["id"] or f"{trade['price']} {amount}"
        ):
            return
        for alert in self.config.alerts:
            if self._due(alert, symbol, at) and (passed := alert.passed(value := alert.measure(tape))):
                await self._fire(alert, symbol, at, value, f"{alert.type} {passed}", {"price": tape.price})
        if tape.candles[-1].start != last:
            await self._scan(symbol, tape, at)

    async def _scan(self, symbol: str, tape: Tape, at: float) -> None:
        if not (scans := [scan for scan in self.config.scans if self._due(scan, symbol, at)]):
            return
        values = await compute("indicators", "indicators", tape.candles[:-1])
        for scan in scans:
            held = [
                f"{c.indicator} {why}" for c in scan.conditions if (why := c.passed(values.get(c.indicator)))
            ]
            if len(held) >= (scan.at_least or len(scan.conditions)):
                data = {"price": tape.price, "indicators": values}
                await self._fire(scan, symbol, at, len(held), ", ".join(held), data)

    def _due(self, watch: Watch, symbol: str, at: float) -> bool:
        if watch.symbols and symbol not in watch.symbols:
            return False
        fired = self.memory["markets"][symbol].get("fired", {}).get(watch.name)
        return fired is None or at - fired >= watch.cooldown

    async def _fire(
        self, watch: Watch, symbol: str, at: float, value: float | None, why: str, data: Json
    ) -> None:
        await self.emit(
            watch.name,
            value=value,
            labels={"symbol": symbol, "exchange": self.config.exchange},
            annotations={"summary": f"{symbol}: {why}"},
            data=data,
            id=f"{watch.name} {symbol} {at}",
        )
        self.memory["markets"][symbol].setdefault("fired", {})[watch.name] = at
        await self.save()
