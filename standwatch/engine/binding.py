"""Makes the plug-in object for an action, from its proposal and the spec.

Evaluated arguments may hold secrets, so they are never stored: each step of the way makes them again.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from standwatch import plugin
from standwatch.engine.advice import TOOL_CALL
from standwatch.engine.terms import Terms
from standwatch.engine.work import Work
from standwatch.fields import Config
from standwatch.model import Json, Plan, Proposal
from standwatch.plugin import Action, Permanent, Step, Steps, Workflow
from standwatch.policy import rules
from standwatch.spec import secrets
from standwatch.spec.document import ActionBlock
from standwatch.spec.spec import Spec
from standwatch.store import actions
from standwatch.store.tables import StoredAction


@dataclass(frozen=True)
class Bound:
    plugin: Action[Any]
    block: ActionBlock
    target: str | None
    scope: Mapping[str, Json]
    timeout: float
    retries: int
    backoff: float = 0.5
    step: Step | None = None

    def delay(self, attempt: int, asked: float | None = None) -> float:
        return min(self.backoff * 2**attempt if asked is None else asked, 60)

    @property
    def longest(self) -> float:
        """An upper bound on all tries, with their look-ups and pauses."""
        return (2 * self.timeout + 60) * (self.retries + 1)


@dataclass(frozen=True)
class Expansion:
    bound: Sequence[Bound]
    workflow: Steps = field(default_factory=lambda: Steps(()))


def block_of(spec: Spec, name: str) -> ActionBlock:
    llm = spec.document.decide.llm
    if name == TOOL_CALL and llm is not None:
        return ActionBlock(type=TOOL_CALL, timeout=2 * llm.tool_timeout, retries=0)
    return spec.actions[name].block


async def expand(work: Work, proposal: Proposal, name: str, row: StoredAction | None = None) -> Expansion:
    """One action, or each step of a workflow. Raises if an argument cannot be evaluated."""
    spec, block = work.spec, block_of(work.spec, name)

    async def earlier_plans() -> Sequence[Plan]:
        found = (
            [] if row is None else await work.engine.store.read(lambda tx: actions.earlier_unsettled(tx, row))
        )
        return [Plan(**each.plan) for each in found if each.plan]

    def make(kind: type[plugin.Plugin[Any]], config: Config, timeout: float) -> Any:
        lent = {"timeout": timeout, "params": proposal.params, "earlier_plans": earlier_plans}
        return kind(config, work.engine.context(spec, name, **lent))

    scope = rules.scope(proposal.observation, None, proposal.params)
    if name == TOOL_CALL:
        kind = plugin.load("action", TOOL_CALL)
        made, target = (
            make(kind, _configure(kind, await _tool_keys(work, proposal), spec), block.timeout),
            None,
        )
    else:
        action = spec.actions[name]
        scope["sources"] = await work.sources() if action.sources else {}
        config, target = action.configure(scope)
        made = make(action.plugin, config, block.timeout)
    target = target or made.target()
    if not isinstance(made, Workflow):
        return Expansion([Bound(made, block, target, scope, block.timeout, block.retries)])
    async with asyncio.timeout(block.timeout):
        workflow = await made.steps()
    bound = []
    for step in workflow.steps:
        kind = plugin.load("action", step.type)
        if not issubclass(kind, Action):
            raise Permanent(f'the step "{step.name}" is a workflow, and workflows do not nest')
        inner = make(kind, _configure(kind, step.config, spec), step.timeout)
        bound.append(
            Bound(
                inner, block, target or inner.target(), scope, step.timeout, step.retries, step.backoff, step
            )
        )
    if all(step.on_failure for step in workflow.steps):
        raise Permanent("the workflow has no steps")
    return Expansion(bound, workflow)


async def bind(work: Work, row: StoredAction) -> Bound:
    expansion = await expand(work, Proposal.from_json(row.proposal), row.action, row)
    return expansion.bound[Terms.of(row).workflow_step or 0]


def target_of(bound: Bound, key: str) -> str:
    return rules.shorten(secrets.mask(bound.target or key))


def _configure(kind: type[plugin.Plugin[Any]], keys: Mapping[str, Json], spec: Spec) -> Config:
    try:
        return kind.config_model.model_validate(keys, context={"folder": spec.folder})
    except ValidationError as error:
        raise Permanent.from_invalid(error) from None


async def _tool_keys(work: Work, proposal: Proposal) -> dict[str, Json]:
    observed = [reading for _, reading in await work.observed()]
    return {
        **proposal.params,
        "llm": work.spec.document.decide.llm,
        "run_id": work.run.id,
        "observations": [{"source": r.source, **each.to_json()} for r in observed for each in r.observations],
        "memories": (work.run.report or {}).get("memories", []),
    }
