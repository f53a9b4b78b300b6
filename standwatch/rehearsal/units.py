"""A proposal's actions, held in memory. Drafting them asks no target, since `Action.target` is pure."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from standwatch.engine import views
from standwatch.engine.terms import Terms
from standwatch.model import ActionState as S
from standwatch.model import Json, Plan, Proposal
from standwatch.plugin import Action, Context, Workflow, describe
from standwatch.policy import approval, rules, states
from standwatch.policy.guards import Candidate
from standwatch.policy.record import Record
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text
from standwatch.store.tables import StoredAction

_UNITS = itertools.count(1)
_GUARD_REASONS = {
    "an earlier action for this problem": "open action",
    "an action for this problem": "open action",
    "cooldown:": "cooldown",
    "budget:": "budget",
    "freeze:": "freeze",
    "halted by": "halt",
    "breaker:": "breaker",
}


@dataclass(slots=True, eq=False)
class Step:
    rule: str
    key: str
    action: str
    target: str
    changes: bool
    unit: str
    terms: Terms
    simulated: bool = False
    state: S = S.PENDING
    reason: str | None = None
    plan: Plan | None = None
    approved: bool = False
    taken_back: bool = False
    """With the rest of its workflow, after a later step went badly."""
    created: float = 0
    updated: float = 0
    expires_at: float | None = None
    cooled_at: float | None = None
    spent_at: float | None = None

    @property
    def candidate(self) -> Candidate:
        return Candidate(
            self.rule, self.key, self.action, self.target, self.changes, self.unit, self.terms.on_failure
        )


@dataclass(slots=True, eq=False)
class Unit:
    """The steps of one list."""

    proposal: Proposal
    steps: list[Step]
    sources: rules.Sources = field(default_factory=dict)

    @property
    def head(self) -> Step | None:
        """The step whose turn it is."""
        return next((s for s in self.steps if s.state in states.OPEN and s.state is not S.UNKNOWN), None)

    @property
    def scope(self) -> dict[str, Json]:
        return rules.scope(self.proposal.observation, self.sources, self.proposal.params)


def guard_of(reason: str | None) -> str | None:
    """The guard that gave a blocked action's reason. None if it was the action's own limit."""
    return next((name for start, name in _GUARD_REASONS.items() if (reason or "").startswith(start)), None)


def draft(spec: Spec, proposal: Proposal, sources: rules.Sources) -> Unit:
    """A step whose arguments cannot be evaluated is `failed`. A workflow, which must be fetched, is one step."""
    unit = Unit(proposal, [], sources)
    key, name_of_unit = proposal.key or rules.shorten(as_text(dict(proposal.params))), f"unit-{next(_UNITS)}"
    for index, name in enumerate(proposal.actions):
        action = spec.actions[name]
        terms = terms_of(spec, proposal.rule, name, Terms("", index == 0, index == len(proposal.actions) - 1))
        step = Step(proposal.rule, key, name, key, action.changes, name_of_unit, terms, spec.simulated)
        try:
            config, target = action.configure(unit.scope)
            made: Action[Any] | Workflow[Any] = action.plugin(
                config, Context(spec.name, name, spec.folder, params=proposal.params)
            )
            step.target = rules.shorten(secrets.mask(target or made.target() or key))
        except Exception as error:
            step.state, step.reason = S.FAILED, secrets.mask(describe(error))
        if proposal.by_model:
            step.key = step.target
            unit.proposal = replace(proposal, key=step.key)
        unit.steps.append(step)
    return unit


@functools.lru_cache(maxsize=1024)
def terms_of(spec: Spec, rule: str, action: str, place: Terms) -> Terms:
    """What this spec asks of a step that has this place in its list."""
    safety = spec.safety
    return replace(
        place,
        edition=spec.edition(rule),
        approvers=safety.approvers,
        break_after=safety.break_after,
        earn_after=safety.earn_after if spec.actions[action].block.approval == "earned" else None,
    )


def reason_to_wait(spec: Spec, unit: Unit, record: Record) -> str | None:
    """What is left of a list has one approval, if any step needs it, even one that can no longer run."""

    def reasons() -> Iterator[str | None]:
        for step in itertools.dropwhile(lambda each: each.state is not S.PENDING, unit.steps):
            if not step.terms.on_failure and not step.simulated:
                yield "the workflow package asks for approval" if step.terms.must_wait else None
                yield approval.reason_to_wait(
                    spec.actions[step.action].block,
                    spec.safety,
                    unit.proposal,
                    record=record,
                    edition=step.terms.edition,
                    plan=step.plan if step.state is S.PENDING else None,
                    target=step.target,
                    scope=unit.scope,
                )

    return next(filter(None, reasons()), None)


def view(spec: Spec, unit: Unit, step: Step) -> dict[str, Json]:
    """The step as the API would show it, with the guard that blocked it."""
    plan = step.plan
    row = StoredAction.model_construct(
        agent=spec.name,
        name=step.action,
        type=spec.actions[step.action].block.type,
        terms=step.terms.to_json(),
        proposal=unit.proposal.to_json(),
        plan=asdict(plan) if plan else None,
        plan_hash=plan.hash(step.target) if plan else None,
        approvals=[{"by": "test"}] if step.approved else [],
        **{name: getattr(step, name) for name in _SHOWN},
    )
    return views.action_view(row) | {"guard": guard_of(step.reason) if step.state is S.BLOCKED else None}


_SHOWN = ("rule", "key", "unit", "target", "state", "reason", "expires_at", "created", "updated")
