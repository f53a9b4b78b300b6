"""The source `recent_signals`: the alerts that the agent was sent lately, for a report that looks back."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import Field

from standwatch.fields import Config, Duration
from standwatch.model import Observation
from standwatch.plugin import Source


class RecentSignalsConfig(Config):
    within: Duration = 86400
    """How far to look back."""
    limit: int = Field(default=50, ge=1, le=1000)
    """The most signals to give. The newest are kept."""


class RecentSignals(Source[RecentSignalsConfig]):
    """Yields the agent's latest signals, newest first, each with `annotations.received`."""

    @property
    def lists(self) -> bool:
        return True

    async def observe(self) -> Sequence[Observation]:
        latest: dict[str, Observation] = {}
        for reading in await self.context.past_signals(time.time() - self.config.within, self.config.limit):
            received = datetime.fromtimestamp(reading.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            for signal in reversed(reading.observations):
                told = replace(signal, annotations={**signal.annotations, "received": received})
                latest.setdefault(signal.identity, told)
        return list(latest.values())[: self.config.limit]
