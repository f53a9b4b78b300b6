"""Gives a new proposal its steps, and the terms that the spec sets for it."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from standwatch.model import Code, Proposal, Step
from standwatch.plugin import describe
from standwatch.policy import rules
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text


def step(spec: Spec, name: str, target: str | None) -> Step:
    """Without a target of its own, it gets the proposal's key."""
    action = spec.actions[name]
    return Step(str(uuid.uuid4()), name, name, action.block.type, target or "", action.changes)


def broken_step(spec: Spec, name: str, error: Exception) -> Step:
    """For an action whose arguments cannot be evaluated. It fails as soon as it is proposed."""
    return replace(step(spec, name, None), code=Code.BAD_ARGUMENTS, reason=describe(error))


def draft(spec: Spec, proposal: Proposal, steps: Sequence[Step], run_id: str = "") -> Proposal:
    """A model's proposal has no key yet, so it gets its target, or else its arguments."""
    key = proposal.key or _indexable(steps[0].target or as_text(dict(proposal.params)))
    ordered = sorted(steps, key=lambda each: each.on_failure)
    earned = any(spec.actions[name].block.approval == "earned" for name in proposal.actions)
    return replace(
        proposal,
        id=steps[0].id if len(steps) == 1 else str(uuid.uuid4()),
        key=key,
        agent=spec.name,
        run_id=run_id,
        steps=tuple(replace(each, target=_indexable(each.target or key)) for each in ordered),
        simulated=spec.simulated,
        edition=spec.edition(proposal.rule),
        approvers=spec.safety.approvers,
        break_after=spec.safety.break_after,
        earn_after=spec.safety.earn_after if earned else None,
    )


def _indexable(text: str) -> str:
    return rules.shorten(secrets.mask(text))
