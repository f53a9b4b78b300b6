"""Makes the plug-in object for an action, from its proposal and the spec.

Evaluated arguments may hold secrets, so they are never stored. They are evaluated again for each plan and call.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from standwatch import plugin
from standwatch.engine.work import RunReader
from standwatch.fields import Config
from standwatch.model import Json, Plan, Proposal, Step
from standwatch.plugin import Action, Permanent, Steps, Workflow
from standwatch.policy import retry
from standwatch.policy.runbook import drafting
from standwatch.policy.runbook.drafting import Binding
from standwatch.policy.runbook.scope import Scope, scope_of
from standwatch.spec.expressions import ExpressionError
from standwatch.store import actions
from standwatch.store.database import StoreUnavailable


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


async def bind(work: RunReader, proposal: Proposal, step: Step) -> Bound:
    """Raises if an argument cannot be evaluated."""
    try:
        scope = scope_of(work.spec, proposal, step, await work.sources_for(proposal))
    except ExpressionError as error:
        raise Permanent(f"cannot evaluate {error}") from None
    return (await _expand(work, step, scope))[0][step.workflow_step or 0]


async def resolve(work: RunReader, proposal: Proposal, *, blind: bool = False) -> Proposal:
    """Runs `drafting.resolve`, and gives it each step's binding."""
    resolving = drafting.resolve(work.spec, proposal, await work.sources_for(proposal), blind=blind)
    try:
        step, scope = next(resolving)
        while True:
            step, scope = resolving.send(await _binding(work, step, scope))
    except StopIteration as end:
        resolved: Proposal = end.value
        return resolved


async def _binding(work: RunReader, step: Step, scope: Scope) -> Binding | Exception:
    try:
        bound, package = await _expand(work, step, scope)
    except StoreUnavailable:
        raise
    except Exception as error:
        return error
    return Binding([each.target for each in bound], package, [each.plugin.changes for each in bound])


async def _expand(work: RunReader, step: Step, scope: Scope) -> tuple[Sequence[Bound], Steps | None]:
    """One action, or each step of a workflow package."""
    name, runbook = step.action, step.place.runbook if step.place and not step.on_failure else None
    spec, store = work.spec, work.engine.store
    action = spec.actions[name]

    async def earlier_plans() -> Sequence[Plan]:
        others = getattr(action.plugin, "counts_with", ())
        return await store.read(lambda tx: actions.earlier_plans(tx, spec.name, step, others))

    def make(kind: type[plugin.Plugin[Any]], config: Config, timeout: float) -> Any:
        lent = {
            "params": scope["params"],
            "runbook": runbook,
            "earlier_plans": earlier_plans,
            "this_run": work.describe,
            "last_plan": step.plan,
        }
        return kind(config, work.engine.context(spec, name, timeout=timeout, sending=SendingHook(), **lent))

    config, target = action.configure(scope)
    made = make(action.plugin, config, action.block.timeout)
    target = target or made.target()
    if not isinstance(made, Workflow):
        return [Bound(made, target, action.block.timeout, action.block.retries)], None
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
    return bound, workflow


def _configure(kind: type[plugin.Plugin[Any]], keys: Mapping[str, Json], work: RunReader) -> Config:
    try:
        return kind.config_model.model_validate(keys, context={"folder": work.spec.folder})
    except ValidationError as error:
        raise Permanent.from_invalid(error) from None
