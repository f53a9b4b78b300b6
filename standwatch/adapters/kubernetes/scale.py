"""The action `kubernetes.scale`."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, ValidationInfo, field_validator

from standwatch.adapters.kubernetes.config import WorkloadConfig, or_else
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.objects import Ref, workload
from standwatch.model import Json, Plan
from standwatch.plugin import Refused, Stale


class ScaleConfig(WorkloadConfig):
    by: int | None = None
    """Replicas to add, or to remove if negative. It stops at `min` and `max`."""
    factor: PositiveFloat | None = None
    """Multiplies the replicas, rounding away from the present number. It stops at `min` and `max`."""
    replicas: Annotated[NonNegativeInt | None, or_else("by", "factor")] = Field(None, validate_default=True)
    """The number to set. One outside `min` and `max` is refused."""
    min: NonNegativeInt | None = None
    """The fewest replicas. Without it, `by` and `factor` leave at least one."""
    max: NonNegativeInt | None = None
    """The most replicas."""

    @field_validator("max")
    @classmethod
    def _not_below_min(cls, most: int | None, info: ValidationInfo) -> int | None:
        if most is not None and (info.data.get("min") or 0) > most:
            raise ValueError(f"min ({info.data['min']}) is above max ({most})")
        return most


class Scale(Edit[ScaleConfig]):
    """Sets the replicas of a Deployment or a StatefulSet."""

    @property
    def ref(self) -> Ref:
        return workload(self.config)

    async def plan(self) -> Plan:
        found = await self.api.get(self.ref.path)
        before = found["spec"]["replicas"]
        after = self._step(before) if self.config.replicas is None else self._exactly(self.config.replicas)
        if after == before:
            raise Refused(f"{self.ref} already has {before} replicas")
        change = {"uid": found["metadata"]["uid"], "from": before, "to": after}
        return Plan(self.summary(change), before, after, change, undo=change | {"from": after, "to": before})

    def _exactly(self, replicas: int) -> int:
        if self.config.max is not None and replicas > self.config.max:
            raise Refused(f"{replicas} replicas for {self.ref} is above max {self.config.max}")
        if self.config.min is not None and replicas < self.config.min:
            raise Refused(f"{replicas} replicas for {self.ref} is below min {self.config.min}")
        return replicas

    def _step(self, before: int) -> int:
        """A limit shortens a step and never turns it round: with max 10, 12 do not scale "up" to 10."""
        config = self.config
        # In floats, 10 × 1.1 is a little over 11 and would round to 12.
        wanted = before * Fraction(str(config.factor or 1)) + (config.by or 0)
        if wanted > before:
            if config.max is not None and before >= config.max:
                raise Refused(f"{self.ref} already has {before} replicas, and max is {config.max}")
            return math.ceil(wanted) if config.max is None else min(math.ceil(wanted), config.max)
        if wanted < before:
            fewest = 1 if config.min is None else config.min
            if before <= fewest:
                raise Refused(f"{self.ref} already has {before} replicas, and min is {fewest}")
            return max(math.floor(wanted), fewest)
        return before

    def summary(self, change: Json) -> str:
        return f"replicas {change['from']} → {change['to']}"

    async def edit(self, found: Json, change: Json) -> Mapping[str, Json]:
        if (now := found["spec"]["replicas"]) != change["from"]:
            raise Stale(f"{self.ref} now has {now} replicas, not {change['from']}: something else scaled it")
        return {"replicas": change["to"]}
