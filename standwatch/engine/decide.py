"""The second stage: run the rules, then the model, and store each proposal as actions that met the guards."""

import copy
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace

from standwatch.engine import binding
from standwatch.engine.advice import TOOL_CALL, Advice, ModelProposal, admit
from standwatch.engine.engine import Engine
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import announce, candidate
from standwatch.engine.work import Work
from standwatch.intake.intake import add_run, new_run
from standwatch.model import ActionState as S
from standwatch.model import Json, Observation, Proposal, Reading
from standwatch.plugin import describe
from standwatch.policy import guards, rules
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text
from standwatch.store import actions, readings, runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger, problem_of
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx

_TOLD = 20  # lines of reasoning; `explain` gives the rest


async def decide(work: Work) -> None:
    if "decide" in work.run.stages or "act" in work.run.stages or work.run.cancelled_by:
        return
    started, spec = time.monotonic(), work.spec
    observed = await work.observed()
    evaluated = [reading for purpose, reading in observed if purpose == "rules"]
    sources = rules.sources_of(reading for _, reading in observed)
    evaluation = await _evaluate(work, evaluated, sources)
    proposals, notes = evaluation.proposals, evaluation.notes

    if work.run.report is None and rules.model_is_asked(spec, evaluated, sources):
        await _ask_model(work, [reading for _, reading in observed])
    advice = work.run.stages.get("advice", {})
    for wish in advice.get("proposals", ()):
        try:
            proposals.append(admit(spec, ModelProposal(**wish), _only_observation(evaluated)))
        except ValueError as refusal:
            notes.insert(0, str(refusal))
    units = [await _draft(work, proposal) for proposal in proposals]

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        if run.cancelled_by:
            return run
        ledger = StoredLedger(tx, run.agent, spec.simulated)
        stage = _stage(proposals, notes, ledger) | {"at": tx.now, "simulated": spec.simulated}
        actions.add(tx, [step for unit in units for step in _guard(tx, unit, work.current_spec, ledger)])
        if advice.get("error"):
            stage |= {"status": "failed", "reason": advice["error"]}
        run.stages = {name: each for name, each in run.stages.items() if name not in ("advice", "holds")}
        runs.set_stage(tx, run, "decide", secrets.mask(stage), time.monotonic() - started)
        return run

    work.run = await work.write(Commit.DECIDE, store)


async def propose(
    engine: Engine, spec: Spec, wishes: Sequence[ModelProposal], *, by: str, text: str = ""
) -> str:
    """Start a run for what a model asked for in a chat. Raises ValueError for what the spec does not allow."""
    for wish in wishes:
        admit(spec, wish)
    run = new_run(spec, "chat", by)
    run.report = {
        "text": secrets.mask(text),
        "tool_calls": [],
        "api_calls": 0,
        "tokens": 0,
        "budget_exhausted": False,
    }
    observed = {"status": "skipped", "reason": "proposed in a chat", "data_sources": []}
    run.stages = {"observe": observed, "advice": _stored_advice(Advice({}, wishes))}

    def store(tx: Tx) -> None:
        add_run(tx, run)
        readings.add(tx, [readings.row(run.agent, run.id, "context", Reading("chat", tx.now), {})])

    await engine.store.write(Commit.INTAKE, store)
    return run.id


async def _evaluate(work: Work, evaluated: Sequence[Reading], sources: rules.Sources) -> rules.Evaluation:
    """Rules with `for` share timers with other runs, so those are moved on in a commit, once for each run."""
    spec = work.spec
    timed = any(rule.hold for reading in evaluated for rule in spec.rules_by_source.get(reading.source, ()))
    if timed and "holds" not in work.run.stages:

        def advance(tx: Tx) -> Run:
            run = runs.need(tx, work.run.id)
            before = {
                rule: held for rule, held in (tx.get("holds", run.agent) or {}).items() if rule in spec.rules
            }
            holds = copy.deepcopy(before)
            rules.evaluate(spec, evaluated, sources, holds)
            tx.put("holds", run.agent, holds)
            run.stages = {**run.stages, "holds": {"status": "completed", "before": before}}
            runs.update(tx, run.id, stages=run.stages)
            return run

        work.run = await work.write(Commit.DECIDE, advance)
    before = work.run.stages.get("holds", {}).get("before", {})
    return rules.evaluate(spec, evaluated, sources, copy.deepcopy(before))


async def _ask_model(work: Work, observed: Sequence[Reading]) -> None:
    """Its answer is committed at once, so that a run that is taken up again does not pay for another."""
    try:
        advice = await work.engine.advisor.advise(work.spec, work.run.id, observed)
    except StoreUnavailable:
        raise
    except Exception as error:
        report = {"text": "", "tool_calls": [], "api_calls": 0, "tokens": 0, "budget_exhausted": False}
        advice = Advice(report, error=f"the model could not be asked: {describe(error)}")

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        run.report, run.stages = secrets.mask(advice.report), {**run.stages, "advice": _stored_advice(advice)}
        runs.update(tx, run.id, report=run.report, stages=run.stages)
        return run

    work.run = await work.write(Commit.DECIDE, store)


def _stored_advice(advice: Advice) -> dict[str, Json]:
    wishes = [
        {"action": each.action, "params": dict(each.params), "why": each.why} for each in advice.proposals
    ]
    return secrets.mask({"status": "completed", "proposals": wishes, "error": advice.error})


def _only_observation(evaluated: Sequence[Reading]) -> Observation | None:
    """A model's action can use `labels` and the like where there is no doubt whose they are."""
    seen = [each for reading in evaluated for each in reading.observations]
    return seen[0] if len(seen) == 1 else None


async def _draft(work: Work, proposal: Proposal) -> list[StoredAction]:
    """The rows for one proposal. A step whose arguments cannot be evaluated is `failed` from the start."""
    spec = work.spec
    drafts: list[tuple[StoredAction, Terms]] = []
    key = proposal.key
    for name in proposal.actions:
        block = binding.block_of(spec, name)
        terms = Terms(spec.edition(proposal.rule), False, False, approvers=spec.safety.approvers)
        earn_after = spec.safety.earn_after if block.approval == "earned" else None
        terms = replace(terms, break_after=spec.safety.break_after, earn_after=earn_after)
        row = StoredAction.model_construct(
            run_id=work.run.id, agent=spec.name, rule=proposal.rule, action=name
        )
        row = row.model_copy(update={"name": name, "type": block.type, "simulated": spec.simulated})
        key = key or rules.shorten(as_text(dict(proposal.params)))
        try:
            expansion = await binding.expand(work, proposal, name)
        except StoreUnavailable:
            raise
        except Exception as error:
            failed = {"state": S.FAILED, "reason": secrets.mask(describe(error)), "target": key}
            drafts.append(
                (
                    row.model_copy(
                        update=failed | {"changes": name == TOOL_CALL or spec.actions[name].changes}
                    ),
                    terms,
                )
            )
            continue
        if proposal.by_model and name != TOOL_CALL:
            key = binding.target_of(expansion.bound[0], key)
        undo = expansion.workflow.undo or bool(block.verify and block.verify.rollback)
        for index, bound in enumerate(expansion.bound):
            values: dict[str, Json] = {
                "target": binding.target_of(bound, key),
                "changes": bound.plugin.changes,
            }
            own = terms
            if bound.step is not None:
                values |= {"name": f"{name}/{bound.step.name}", "type": bound.step.type}
                own = replace(
                    terms, workflow_step=index, on_failure=bound.step.on_failure, undo_on_failure=undo
                )
                own = replace(own, must_wait=expansion.workflow.approval_required)
            drafts.append((row.model_copy(update=values), own))
    return _as_unit(replace(proposal, key=key), sorted(drafts, key=lambda draft: draft[1].on_failure))


def _as_unit(proposal: Proposal, drafts: Sequence[tuple[StoredAction, Terms]]) -> list[StoredAction]:
    last = sum(not terms.on_failure for _, terms in drafts) - 1
    ids = [str(uuid.uuid4()) for _ in drafts]
    unit = ids[0] if len(ids) == 1 else str(uuid.uuid4())  # a lone action is its own unit
    shared = {"unit": unit, "key": proposal.key, "proposal": proposal.to_json()}
    steps = []
    for index, (row, terms) in enumerate(drafts):
        placed = replace(terms, first=index == 0, last=index == last)
        own = {
            "id": ids[index],
            "terms": placed.to_json(),
            "problem": problem_of(row.agent, row.rule, proposal.key),
        }
        steps.append(row.model_copy(update=shared | own))
    return steps


def _guard(tx: Tx, unit: Sequence[StoredAction], spec: Spec, ledger: StoredLedger) -> Iterator[StoredAction]:
    """The first step that is blocked or has failed ends the list there."""
    stopped_by = None
    for step in unit:
        step = step.model_copy()
        if stopped_by is not None:
            step.state, step.reason = S.SKIPPED, f"{stopped_by.name} is {stopped_by.state}"
        elif not Terms.of(step).on_failure and (
            reason := guards.check(candidate(step), spec, ledger, tx.now)
        ):
            step.state, step.reason = S.BLOCKED, reason
        if step.state in (S.BLOCKED, S.FAILED):
            stopped_by = step
        elif step.state is S.PENDING:
            ledger.note_open(step)
        announce(tx, step)
        yield step


def _stage(proposals: Sequence[Proposal], notes: Sequence[str], ledger: StoredLedger) -> dict[str, Json]:
    confidences = [ledger.record(rule).confidence for rule in {each.rule for each in proposals}]
    lines = [*(f"{each.rule}: {each.why}" for each in proposals), *notes]
    more = [f"and {len(lines) - _TOLD} more"] if len(lines) > _TOLD else []
    names = dict.fromkeys(name for each in proposals for name in each.actions)
    return {
        "status": "completed",
        "decision": ", ".join(names) or "no_action_needed",
        "confidence": min((each for each in confidences if each is not None), default=None),
        "reasoning": "\n".join([*lines[:_TOLD], *more]) or "no rule matched",
    }
