"""Runbooks as the spec writes them. `policy.runbook` runs them."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from standwatch.fields import Config
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action
from standwatch.spec import limits
from standwatch.spec.annotations import Place
from standwatch.spec.blocks import CelText, OneOrMany, Period, cel
from standwatch.spec.expressions import ACTION_VARIABLES, Expression, compiled
from standwatch.spec.templates import Template

WAIT = "runbook.wait"
"""The action that every agent with a runbook has, for its `wait` steps."""


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f'"{name}" cannot follow "steps." in an expression. Use letters, digits and "_"')
    return name


NameOrStep = BeforeValidator(lambda value: {"do": value} if isinstance(value, str | int) else value)
Steps = Annotated[list[Annotated["StepBlock", NameOrStep]], OneOrMany]


class StepBlock(Config):
    id: Annotated[str, AfterValidator(_identifier)] | None = None
    """Later steps see it as `steps.ID`."""
    do: str | None = None
    """An action, or another runbook."""
    try_: Annotated[Steps, Field(min_length=1)] | None = Field(None, alias="try")
    """Each in turn, until one succeeds."""
    wait: Period | None = None
    when: Annotated[CelText, cel(ACTION_VARIABLES)] | None = None
    """It is skipped unless this holds. With `each`, it is asked for each item."""
    with_: dict[str, Any] = Field(default_factory=dict, alias="with")
    """The `params` of what it does."""
    each: Annotated[CelText, cel(ACTION_VARIABLES, condition=False)] | None = None
    """CEL that gives a list. The step is done for each `item`."""
    max: int | None = Field(None, ge=1, le=limits.RUNBOOK_ITEMS)
    """More items than this block the whole step."""
    at_once: int = Field(1, ge=1, le=limits.CALLS_AT_ONCE)
    """How many items may be under way."""

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if [self.do, self.try_, self.wait].count(None) != 2:
            raise ValueError('a step has exactly one of "do", "try" and "wait"')
        if self.do is None and (self.with_ or self.each):
            raise ValueError('"with" and "each" go with "do"')
        if self.each is not None and self.max is None:
            raise ValueError('"each" needs "max": the most items that it may act on')
        if self.each is None and {"max", "at_once"} & self.model_fields_set:
            raise ValueError('"max" and "at_once" go with "each"')
        return self


class RunbookBlock(Config):
    description: str = ""
    """Shown to a model that may propose it."""
    params: dict[str, dict[str, Any]] | None = None
    """JSON Schema properties that a model, or the `with` of another runbook, fills in."""
    steps: Annotated[Steps, Field(min_length=1)]
    on_failure: Steps = Field(default_factory=list)
    """They run if it ends early."""
    undo: bool = False
    """On failure, take back the earlier changes, last first."""


@dataclass(frozen=True)
class StepSpec:
    block: StepBlock
    templates: Mapping[Place, Template]
    """Those in `with`."""

    @functools.cached_property
    def when(self) -> Expression | None:
        return compiled(self.block.when) if self.block.when else None

    @functools.cached_property
    def each(self) -> Expression | None:
        return compiled(self.block.each) if self.block.each else None

    @functools.cached_property
    def arguments(self) -> list[Expression]:
        return [each for template in self.templates.values() for each in template.expressions]


def origin_of(place: Place) -> str:
    """A step's key in `Spec.runbook_steps`, from its place under `act.runbooks`."""
    return "/".join(map(str, place))


def steps_in(name: str, runbook: RunbookBlock) -> Iterator[tuple[Place, StepBlock]]:
    """Each step with its place, and after a `try` its fallbacks. It does not follow `do`."""

    def walk(place: Place, steps: list[StepBlock]) -> Iterator[tuple[Place, StepBlock]]:
        for index, step in enumerate(steps):
            yield (*place, index), step
            yield from walk((*place, index, "try"), step.try_ or [])

    yield from walk((name, "steps"), runbook.steps)
    yield from walk((name, "on_failure"), runbook.on_failure)


class Wait(Action[Config]):
    """It calls nothing. The step machine holds the step until its time is up."""

    changes = False

    @property
    def idempotent(self) -> bool:
        return True

    async def plan(self) -> Plan:
        return Plan("")

    async def apply(self, change: Json, key: str) -> Receipt:
        return Receipt()
