"""The source `host`: CPU, memory and disks of the machine that executes the run."""

import asyncio
import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import Field

from standwatch.fields import Config, Fixed
from standwatch.model import Observation
from standwatch.plugin import Permanent, Source

_SHORTEST_SAMPLE = 0.2
_LONGEST_SAMPLE = 120.0


class HostConfig(Config):
    mounts: list[Fixed] = Field(default_factory=list)
    """The paths whose disks to report. Left out, the root and every other disk that can be written."""


@dataclass
class _CpuSample:
    at: float = -math.inf
    busy: float = 0.0
    total: float = 0.0
    percent: float | None = None

    def advance(self) -> None:
        # psutil's own cpu_percent() keeps its baseline per thread, and says 0 on each thread's first call.
        times = psutil.cpu_times()._asdict()
        total = sum(seconds for kind, seconds in times.items() if not kind.startswith("guest"))
        busy = total - times["idle"] - times.get("iowait", 0.0)
        if total > self.total:
            self.percent = round(min(max((busy - self.busy) / (total - self.total), 0.0), 1.0) * 100, 1)
        self.at, self.busy, self.total = time.monotonic(), busy, total


class HostSource(Source[HostConfig]):
    """Observations named `cpu`, `memory` and `disk` (label `mount`), whose `value` is the percent in use.

    `cpu` is the mean since the last read. In a container, CPU and memory are the whole machine's.
    """

    async def observe(self) -> list[Observation]:
        cpu, disks = await asyncio.gather(self._cpu(), asyncio.to_thread(self._disks))
        memory = psutil.virtual_memory()
        sizes = {"total_bytes": memory.total, "available_bytes": memory.available}
        return [
            Observation(name="cpu", value=cpu, data={"cores": psutil.cpu_count()}),
            Observation(name="memory", value=memory.percent, data=sizes),
            *disks,
        ]

    async def _cpu(self) -> float | None:
        sample = self.context.clients.get("host.cpu", _CpuSample)
        if time.monotonic() - sample.at >= _LONGEST_SAMPLE:
            sample.advance()
            sample.percent = None
        if sample.percent is None:
            await asyncio.sleep(_SHORTEST_SAMPLE)
        if sample.percent is None or time.monotonic() - sample.at >= _SHORTEST_SAMPLE:
            sample.advance()
        return sample.percent

    def _disks(self) -> list[Observation]:
        disks = []
        for mount in self.config.mounts or _writable_mounts():
            try:
                usage = psutil.disk_usage(str(self.context.folder / mount))
            except OSError as error:
                if self.config.mounts:
                    raise Permanent(f"the disk at {mount} cannot be read: {error.strerror}") from None
                continue
            sizes = {"total_bytes": usage.total, "free_bytes": usage.free}
            disks.append(Observation(name="disk", labels={"mount": mount}, value=usage.percent, data=sizes))
        return disks


def _writable_mounts() -> list[str]:
    """One path for each device. Snaps and disc images are always full, and containers mount single files."""
    root = Path.cwd().anchor
    mounts: dict[str, str] = {}
    for partition in sorted(psutil.disk_partitions(), key=lambda each: len(each.mountpoint)):
        if "ro" not in partition.opts.split(",") and os.path.isdir(partition.mountpoint):
            mounts.setdefault(partition.device, partition.mountpoint)
    return list(dict.fromkeys([root, *mounts.values()]))
