"""The second stage: run the rules, then the model, and store the proposals."""

import functools
import itertools
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from standwatch.engine import advising, binding, transitions, turns, verify
from standwatch.engine.advice import ModelProposal, admit
from standwatch.engine.engine import Engine
from standwatch.engine.incidents import TRIGGER, Incidents
from standwatch.engine.work import Work
from standwatch.incidents import sightings
from standwatch.intake import set_aside
from standwatch.model import Json, Proposal, Reading
from standwatch.policy import evidence, rules
from standwatch.policy.runbook import drafting
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import problems, readings, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.ledger import StoredLedger
from standwatch.store.problems import Membership
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

NO_MATCH = "no rule matched"
_TOLD = 20  # lines of reasoning; `explain` gives the rest


async def decide(work: Work) -> None:
    """The rules' proposals are stored, and carried out, while the model thinks. The stage ends with its answer."""
    if "decide" in work.run.stages or "act" in work.run.stages or work.run.cancelled_by:
        return
    started, spec = time.monotonic(), work.spec
    observed, aside = _without_set_aside(work, await work.observed())
    evaluated = [reading for purpose, reading in observed if purpose in readings.EVALUATED]
    seen = [reading for _, reading in observed]
    messages = await advising.turn(work, evaluated, seen)
    asks = messages is not None
    if "rules" not in work.run.stages:
        await _run_rules(work, observed, aside, started, ends=not (asks or "advice" in work.run.stages))
    if "decide" in work.run.stages or work.run.cancelled_by:
        return
    if messages is not None:
        await advising.ask(work, seen, messages)
    advice, wishes, refusals = work.run.stages.get("advice", {}), [], []
    for wish in advice.get("proposals", ()):
        try:
            wishes.append(admit(spec, ModelProposal(**wish), advising.subject(work, evaluated, seen)))
        except ValueError as refusal:
            refusals.append(str(refusal))
    about = work.run.stages.get(TRIGGER, {})
    wishes = [each.replace(incident=about.get("id"), alert=about.get("alert")) for each in wishes]
    drafts = [await work.watch(each, _draft(work, each)) for each in wishes]
    drafts = await turns.in_order(work, drafts)
    contradicted = await verify.contradicted_by(work, drafts)

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        if run.cancelled_by or "act" in run.stages:
            return run
        ledger = StoredLedger(tx, run.agent, spec.simulated)
        found = _Found(**run.stages["rules"]["found"]).and_(drafts, refusals, ledger)
        problems.ensure(tx, [Membership(spec.name, each.rule, each.key, "") for each in drafts], "unknown")
        transitions.add(tx, drafts, work.current_spec, ledger, contradicted)
        failure = {"status": "failed", "reason": advice["error"]} if advice.get("error") else {}
        _end_stage(tx, run, found.stage() | {"at": run.stages["rules"]["at"]} | failure, spec, started)
        return run

    work.run = await work.write(Commit.DECIDE, store)


async def _run_rules(
    work: Work, observed: Sequence[tuple[str, Reading]], notes: Sequence[str], started: float, *, ends: bool
) -> None:
    spec, again = work.spec, any(purpose == "held" for purpose, _ in observed)
    evaluated = [reading for purpose, reading in observed if purpose in readings.EVALUATED]
    evaluation = await _evaluate(work, evaluated, rules.sources_of(reading for _, reading in observed))
    drafts = [await work.watch(each, _draft(work, each)) for each in evaluation.proposals]
    drafts = await turns.in_order(work, drafts)
    contradicted = await verify.contradicted_by(work, drafts)
    seen, order = sightings.of_run(spec, evaluated, drafts), {each.id: at for at, each in enumerate(drafts)}

    series = sightings.series_matching(spec, evaluated, evaluation)

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        if run.cancelled_by:
            return run
        ledger, incidents = StoredLedger(tx, run.agent, spec.simulated), Incidents(tx, spec)
        _note_problems(tx, spec, drafts, evaluated, evaluation)
        admission = incidents.admit(seen, series, again=again)
        admitted = sorted((each for each, _ in admission.proposals), key=lambda each: order[each.id])
        found = _Found().and_(admitted, [*notes, *admission.notes, *evaluation.notes], ledger)
        held = {each.id: reason for each, reason in admission.proposals}
        transitions.add(tx, admitted, work.current_spec, ledger, contradicted, held)
        incidents.finish()
        if ends:
            _end_stage(tx, run, found.stage() | {"at": tx.now}, spec, started)
        else:
            run.stages = {
                **run.stages,
                "rules": {"status": "completed", "at": tx.now, "found": secrets.mask(asdict(found))},
            }
            runs.update(tx, run.id, stages=run.stages)
        return run

    work.run = await work.write(Commit.DECIDE, store)


def _end_stage(tx: Tx, run: Run, stage: dict[str, Json], spec: Spec, started: float) -> None:
    run.stages = {name: each for name, each in run.stages.items() if name not in ("advice", "holds", "rules")}
    runs.set_stage(
        tx, run, "decide", secrets.mask(stage | {"simulated": spec.simulated}), time.monotonic() - started
    )


async def propose(
    engine: Engine, spec: Spec, wishes: Sequence[ModelProposal], *, by: str, text: str = ""
) -> str:
    """Start a run for what a model asked for in a chat. Raises ValueError for what the spec does not allow."""
    for wish in wishes:
        admit(spec, wish)
    run = advising.run_for(spec, wishes, "chat", by, text)
    await engine.store.write(Commit.INTAKE, lambda tx: advising.start(tx, run), run.agent)
    return run.id


def _without_set_aside(
    work: Work, observed: Sequence[tuple[str, Reading]]
) -> tuple[list[tuple[str, Reading]], list[str]]:
    """Also gives a note on each observation that is left out."""
    holds = functools.partial(work.engine.set_aside.holds, work.spec)
    aside = [each for _, reading in observed for each in reading.observations if holds(each)]
    kept = [
        (purpose, replace(reading, observations=tuple(itertools.filterfalse(holds, reading.observations))))
        for purpose, reading in observed
    ]
    return kept, [f"{(rules.title(each) or each.identity)[:200]}: {set_aside.REASON}" for each in aside]


async def _evaluate(work: Work, evaluated: Sequence[Reading], sources: rules.Sources) -> rules.Evaluation:
    """Rules with `for` share timers with other runs, so the timers are updated in a commit, once for each run."""
    spec = work.spec
    found = rules.find(spec, evaluated, sources, functools.partial(work.engine.set_aside.working_on, spec))
    if "holds" not in work.run.stages and any(spec.rule_index(each.source).timed for each in evaluated):

        def advance(tx: Tx) -> Run:
            run = runs.need(tx, work.run.id)
            before = {
                rule: held for rule, held in (tx.get("holds", run.agent) or {}).items() if rule in spec.rules
            }
            holds = dict(before)
            for matches in found:
                rules.advance(spec, matches, holds)
            tx.put("holds", run.agent, holds)
            run.stages = {**run.stages, "holds": {"status": "completed", "before": before}}
            runs.update(tx, run.id, stages=run.stages)
            return run

        work.run = await work.write(Commit.DECIDE, advance)
    return rules.conclude(spec, found, dict(work.run.stages.get("holds", {}).get("before", {})))


async def _draft(work: Work, proposal: Proposal) -> Proposal:
    signed = proposal.replace(sender=proposal.sender or work.run.by)
    return await binding.resolve(
        work, drafting.outline(work.spec, signed, work.engine.store.clock(), work.run.id)
    )


def _note_problems(
    tx: Tx, spec: Spec, drafts: Sequence[Proposal], evaluated: Sequence[Reading], evaluation: rules.Evaluation
) -> None:
    """Give each proposal's problem a row and its member. Intake has done that for most alerts already."""
    polled: list[Membership] = []
    alerts: list[Membership] = []
    others: list[Membership] = []
    for each in drafts:
        firing = evidence.goes_by_signals(spec, each) and each.observation.status == "firing"
        group = polled if each.source in spec.polled else alerts if firing else others
        member = signals.alert_id(spec.name, each.observation) if firing else None
        member = member or f"{spec.name}/{each.observation.identity}"
        group.append(Membership(spec.name, each.rule, each.key, member))
    read = [each.source for each in evaluated if each.source in spec.polled and each.error is None]
    judged = {rule.name for source in read for rule in spec.rules_by_source.get(source, ())} - set(
        evaluation.errors
    )
    problems.set_members(tx, spec.name, judged, polled)
    latest = signals.Alerts(tx, [each.member for each in alerts]).known
    problems.join(
        tx, [each for each in alerts if each.member not in latest or latest[each.member].status == "firing"]
    )
    problems.ensure(tx, alerts, "closed")
    problems.ensure(tx, others, "unknown")


@dataclass(frozen=True)
class _Found:
    """What the stage says of its proposals, and of what gave none."""

    names: Sequence[str] = ()
    confidence: float | None = None
    whys: Sequence[str] = ()
    notes: Sequence[str] = ()
    lines: int = 0

    def and_(self, proposals: Sequence[Proposal], notes: Sequence[str], ledger: StoredLedger) -> "_Found":
        confidences = [
            self.confidence,
            *(ledger.record(rule).confidence for rule in {each.rule for each in proposals}),
        ]
        return _Found(
            list(dict.fromkeys([*self.names, *(name for each in proposals for name in each.actions)])),
            min((each for each in confidences if each is not None), default=None),
            [*self.whys, *(f"{each.rule}: {each.why}" for each in proposals)][:_TOLD],
            [*notes, *self.notes][:_TOLD],
            self.lines + len(proposals) + len(notes),
        )

    def stage(self) -> dict[str, Json]:
        more = [f"and {self.lines - _TOLD} more"] if self.lines > _TOLD else []
        return {
            "status": "completed",
            "decision": ", ".join(self.names) or "no_action_needed",
            "confidence": self.confidence,
            "reasoning": "\n".join([*[*self.whys, *self.notes][:_TOLD], *more]) or NO_MATCH,
        }
