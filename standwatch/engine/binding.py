"""Makes the plug-in object for an action, from its proposal and the spec.

Evaluated arguments may hold secrets, so they are never stored. They are evaluated again for each plan and call.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from standwatch import plugin
from standwatch.engine.work import Work
from standwatch.fields import Config
from standwatch.model import Json, Plan, Proposal, Step
from standwatch.plugin import Action, Permanent, Steps, Workflow
from standwatch.policy import retry, rules
from standwatch.store import actions


class SendingHook:
    """`Context.sending`. The plug-in is made before its call, which then sets `before`."""

    before: Callable[[], Awaitable[Callable[[], None]]] | None = None

    async def __call__(self) -> Callable[[], None]:
        return await self.before() if self.before else lambda: None


@dataclass(frozen=True)
class Bound:
    plugin: Action[Any]
    target: str | None
    timeout: float
    retries: int
    backoff: float = 0.5

    def delay(self, attempt: int, asked: float | None = None) -> float:
        return retry.delay(attempt + 1, first=self.backoff, asked=asked)

    @property
    def longest(self) -> float:
        """An upper bound on all tries, with their look-ups and pauses."""
        return (2 * self.timeout + self.plugin.lands_within + 60) * (self.retries + 1)


@dataclass(frozen=True)
class Expansion:
    bound: Sequence[Bound]
    workflow: Steps = field(default_factory=lambda: Steps(()))
    """For a workflow package, whose steps are in the same order as `bound`."""


async def expand(work: Work, proposal: Proposal, name: str, step: Step | None = None) -> Expansion:
    """One action, or each step of a workflow package. Raises if an argument cannot be evaluated."""
    spec, store = work.spec, work.engine.store
    action = spec.actions[name]

    async def earlier_plans() -> Sequence[Plan]:
        return [] if step is None else await store.read(lambda tx: actions.earlier_plans(tx, spec.name, step))

    def make(kind: type[plugin.Plugin[Any]], config: Config, timeout: float) -> Any:
        lent = {"params": proposal.params, "earlier_plans": earlier_plans, "this_run": work.describe}
        return kind(config, work.engine.context(spec, name, timeout=timeout, sending=SendingHook(), **lent))

    sources = await work.sources() if action.sources else {}
    config, target = action.configure(rules.scope(proposal.observation, sources, proposal.params))
    made = make(action.plugin, config, action.block.timeout)
    target = target or made.target()
    if not isinstance(made, Workflow):
        return Expansion([Bound(made, target, action.block.timeout, action.block.retries)])
    async with asyncio.timeout(action.block.timeout):
        workflow = await made.steps()
    bound = []
    for each in workflow.steps:
        kind = plugin.load("action", each.type)
        if not issubclass(kind, Action):
            raise Permanent(f'the step "{each.name}" is a workflow, and workflows do not nest')
        inner = make(kind, _configure(kind, each.config, work), each.timeout)
        bound.append(Bound(inner, target or inner.target(), each.timeout, each.retries, each.backoff))
    if all(each.on_failure for each in workflow.steps):
        raise Permanent("the workflow has no steps")
    return Expansion(bound, workflow)


async def bind(work: Work, proposal: Proposal, step: Step) -> Bound:
    return (await expand(work, proposal, step.action, step)).bound[step.workflow_step or 0]


def _configure(kind: type[plugin.Plugin[Any]], keys: Mapping[str, Json], work: Work) -> Config:
    try:
        return kind.config_model.model_validate(keys, context={"folder": work.spec.folder})
    except ValidationError as error:
        raise Permanent.from_invalid(error) from None
