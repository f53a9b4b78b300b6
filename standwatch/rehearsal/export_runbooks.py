"""The steps of an exported spec test, for a run with a runbook: its approvals, waits, outcomes and outputs."""

import math
from collections.abc import Sequence

from standwatch.model import ActionState as S
from standwatch.model import Json, Proposal, Step
from standwatch.policy import guards, states
from standwatch.rehearsal.runner import ScriptRunner
from standwatch.rehearsal.script import Outcome, Script, ScriptStep
from standwatch.spec.spec import Spec

_GIVEN = states.LANDED - {S.SIMULATED} | {S.FAILED, S.UNKNOWN, S.STALE, S.BLOCKED}


def script(
    spec: Spec, given: Json, first: dict[str, Json], real: Sequence[Proposal], at: float
) -> tuple[list[Json], bool]:
    """Plays the run again with its real outcomes. Also gives whether each step ended as it really did."""
    runner = ScriptRunner(spec, Script.model_validate({"name": "", "given": given, "steps": [{}]}), at)
    outcomes = [found for each in real for step in each.steps if (found := _outcome(spec, each, step))]
    steps: list[Json] = []
    told: dict[str, Json] | None = first
    while told is not None:
        own = runner.advance(ScriptStep.model_validate(told | {"outcome": outcomes}))
        used = [each for each in outcomes if runner.was_used(Outcome.model_validate(each), own)]
        outcomes = [each for each in outcomes if each not in used]
        expected = [
            _choice(each, step) | {"name": step.name, "target": step.target, "state": step.state.public}
            for each, step in own
        ]
        steps.append(told | ({"outcome": used} if used else {}) | {"expect": expected})
        told = _next(runner, real)
    played = [(_choice(each, step), step.state.public) for each, step in runner.world.steps()]
    ended = [(each, step) for each in real for step in each.steps if step.state not in states.IN_PROGRESS]
    return steps, all(
        (_choice(each, step), step.state.public) in played
        for each, step in ended
        if step.workflow_step is None
    )


def _next(runner: ScriptRunner, real: Sequence[Proposal]) -> dict[str, Json] | None:
    """The decision or the passing of time with which the real run went on."""
    for proposal, step in runner.world.steps():
        choice = _choice(proposal, step)
        state = next((s.state for each in real for s in each.steps if _choice(each, s) == choice), step.state)
        if step.state is S.WAITING and state is S.APPLIED:
            return {"at": f"{math.ceil((step.check_at or 0) - runner.start - 1e-9)}s"}
        if step.state is S.AWAITING_APPROVAL and state is S.REJECTED:
            return {"reject": choice}
        if step.state is S.AWAITING_APPROVAL and state in _GIVEN and not runner.world.ledger.halt():
            return {"approve": choice}
    return None


def _outcome(spec: Spec, proposal: Proposal, step: Step) -> dict[str, Json] | None:
    state = step.state
    if step.taken_back:
        state = S.VERIFIED if spec.actions[step.action].block.verify else S.APPLIED
    output = (step.receipt or {}).get("output")
    unasked = (
        guards.name_of(step.code) or step.workflow_step is not None or (state is S.APPLIED and output is None)
    )
    if unasked or state not in _GIVEN or (step.plan is None and state not in states.LANDED):
        return None
    return _choice(proposal, step) | {"state": state} | ({} if output is None else {"output": output})


def _choice(proposal: Proposal, step: Step) -> dict[str, Json]:
    place = {"step": step.place.number} if step.place else {}
    return place | {"name": step.action, "rule": proposal.rule, "key": proposal.key}
