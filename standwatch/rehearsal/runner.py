"""Runs one spec test, step by step. It stops at the first step that fails."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from standwatch.engine import enrichment, views
from standwatch.engine.advice import ModelProposal, admit
from standwatch.fields import format_duration
from standwatch.incidents.records import Alert
from standwatch.intake import formats
from standwatch.model import SIGNAL, Json, Observation, Proposal, Reading, Status, Step, digest
from standwatch.model import ActionState as S
from standwatch.plugin import Enrichment
from standwatch.policy import guards, rules
from standwatch.policy.guards import Halt
from standwatch.policy.machine import events
from standwatch.policy.record import Record
from standwatch.policy.runbook.scope import scope_of
from standwatch.rehearsal import expectation, samples
from standwatch.rehearsal.grouped import Grouped
from standwatch.rehearsal.script import Choice, Outcome, Script, ScriptStep, Seen, Wish
from standwatch.rehearsal.scripted import Scripted
from standwatch.spec import secrets, templates
from standwatch.spec.annotations import Place
from standwatch.spec.expressions import ExpressionError
from standwatch.spec.faults import suggest
from standwatch.spec.spec import Spec

C = TypeVar("C", bound=Choice)
_UNLESS_A_KEY = (
    "code",
    "sender",
    "proposal_id",
    "incident_id",
    "target_name",
    "approve_by",
    "left_in_place",
    "output",
    "runbook",
    "can_retry",
    "retry_of",
    "retried_in",
)
"""Fields that a released test may mean as one of its plug-in's own keys."""


class Failure(Exception):
    def __init__(self, place: Place, *lines: str) -> None:
        super().__init__(secrets.mask("\n".join(lines)))
        self.place = place


class ScriptRunner:
    def __init__(self, spec: Spec, script: Script, start: float) -> None:
        self.spec, self.script, self.start = spec, script, start
        self.world = Scripted(spec, start)
        self._apply_given()
        self._apply_given_alerts()

    def run(self) -> None:
        """Raises Failure."""
        for index, step in enumerate(self.script.steps):
            try:
                self.play(step)
            except Failure as failure:
                at = format_duration(self.world.now - self.start)
                raise Failure(
                    ("steps", index, *failure.place), f"step {index + 1}, at {at}: {failure}"
                ) from None

    def play(self, told: ScriptStep) -> None:
        before = {step.id: step.state for _, step in self.world.steps()}
        own = self.advance(told)
        self._compare("expect", told.expect, own)
        for outcome in told.outcome:
            if not self.was_used(outcome, own):
                raise Failure(
                    ("outcome",),
                    f"no action here can end as {outcome.state}. Give a write's outcome in the step that "
                    "starts or approves it; only an action with `verify` is verified",
                )
        changed = [
            (each, step)
            for each, step in self.world.steps()
            if before.get(step.id, step.state) is not step.state
        ]
        self._compare("changed", told.changed, changed)
        if told.incidents is not None:
            self._compare_views("incidents", "incident", told.incidents, self._grouped("incidents").views())

    def _grouped(self, key: str) -> Grouped:
        if self.world.grouped is None:
            raise Failure((key,), 'the spec has no "incidents"')
        return self.world.grouped

    def was_used(self, outcome: Outcome, own: Sequence[tuple[Proposal, Step]]) -> bool:
        ends = {S(outcome.state), *((S.VERIFYING, S.UNVERIFIED) if outcome.state == "applied" else ())}
        picked = [step for each, step in own if outcome.picks(each, step)]
        return any((step.id, end) in self.world.reached for step in picked for end in ends)

    def advance(self, told: ScriptStep) -> list[tuple[Proposal, Step]]:
        """Gives the actions that this step of the script has moved."""
        world = self.world
        before = {step.id: step.state for _, step in world.steps()}
        now = world.now if told.at is None else self.start + told.at
        world.notes, world.reached, world.after_hold = [], set(), []
        self._tell(ScriptStep())
        world.pass_time(now, inclusive=False)
        readings = self._readings(told)
        world.see([*(self._reading(source, seen) for source, seen in told.context.items()), *readings])
        self._tell(
            told, lambda step: step.place is not None
        )  # a runbook goes on when a wait or a verification ends
        world.pass_time(now)
        timed = [
            each.id
            for each, step in world.steps()
            if step.place and world.reached & {(step.id, S.APPLYING), (step.id, S.APPLIED)}
        ]
        self._tell(told)
        self._control(told)
        touched = [
            *timed,
            *world.conclude(),
            *self._answer(told.reject, "reject"),
            *self._answer(told.approve, "approve"),
        ]
        touched += world.cycle(readings, self._wishes(told, readings))
        if world.grouped:
            world.pass_time(now)  # for what has become due by this step's own signals
            touched += world.after_hold
        moved = [(each, step) for each, step in world.steps() if before.get(step.id) is not step.state]
        return [(each, step) for each, step in moved if each.id in touched]

    def _tell(self, told: ScriptStep, applies_to: Callable[[Step], bool] = bool) -> None:
        """Have the world answer with the plans and outcomes that this step of the script gives."""

        def first(given: Sequence[C], proposal: Proposal, step: Step) -> C | None:
            return next((each for each in given if each.picks(proposal, step) and applies_to(step)), None)

        world = self.world
        world.plan_for = lambda *step: found.plan() if (found := first(told.plan, *step)) else None
        world.outcome_for = lambda *step: S(found.state) if (found := first(told.outcome, *step)) else None
        world.output_for = lambda *step: found.output if (found := first(told.outcome, *step)) else None

    def _apply_given(self) -> None:
        world, given, safety = self.world, self.script.given, self.spec.safety
        for index, each in enumerate(given.actions):
            name, spent_at = f"given-{index}", None if each.began is None else self.start - each.began
            changes = each.name not in self.spec.actions or self.spec.actions[each.name].changes
            step = Step(name, each.name, each.name, "", each.target or each.key, changes, spent_at=spent_at)
            world.now = self.start - each.ago
            earlier = Proposal(each.rule, each.key, (each.name,), "", id=name, steps=(step,))
            world.add(earlier, events.Recorded(name, Status(each.state)))
        world.now = self.start
        world.ledger.records = {
            rule: Record(
                edition=self.spec.edition(rule),
                good_in_a_row=safety.earn_after * (rule in given.earned),
                bad_in_a_row=safety.break_after * (rule in given.stopped),
            )
            for rule in self.spec.rules
        }
        world.holds = {
            rule: {key: self.start - lasted for key, lasted in held.items()}
            for rule, held in given.holding.items()
        }
        world.ledger.halts = {None: Halt("test", self.start)} if given.halted else {}

    def _apply_given_alerts(self) -> None:
        """They have fired for so long that none still waits for a cause."""
        world, given = self.world, self.script.given.alerts
        if given and world.grouped and self.spec.document.incidents:
            world.now = self.start - self.spec.document.incidents.wait
            world.see(readings := [self._reading(SIGNAL, given)])
            world.grouped.admit(readings, [], {})
            world.pass_time(self.start)

    def _readings(self, told: ScriptStep) -> list[Reading]:
        now, found = self.world.now, []
        if told.signal is not None:
            found.append(Reading(SIGNAL, now, self._read(told.signal, told)))
        if told.webhook is not None:
            fresh = self.world.without_duplicates(self._read(told.webhook, told))
            found.append(Reading(SIGNAL, now, fresh))
        given = dict(told.sources)
        if told.observations is not None or told.error is not None:
            given[told.source or SIGNAL] = told.observations
        return [*found, *(self._reading(source, seen, told.error) for source, seen in given.items())]

    def _read(self, body: Json, told: ScriptStep) -> tuple[Observation, ...]:
        delivery = formats.from_json(body, self.spec.formats, now=self.world.now)
        self.world.notes += samples.notes(delivery)
        return tuple(enrichment.add(each, Enrichment(told.enriched), "") for each in delivery.observations)

    def _reading(self, source: str, seen: Sequence[Seen] | None, error: str | None = None) -> Reading:
        if seen is None:
            return Reading(source, self.world.now, error=error or "the read failed")
        return Reading(source, self.world.now, tuple(self._identified(source, each) for each in seen))

    def _identified(self, source: str, seen: Seen) -> Observation:
        observation = seen.observation()
        if source in self.spec.polled:
            return rules.identified(source, observation)
        content = [seen.name, seen.labels] if seen.alert else observation.to_json()
        return replace(observation, identity=seen.identity or digest(content))

    def _wishes(self, told: ScriptStep, readings: Sequence[Reading]) -> list[Proposal]:
        context = [self._reading(source, seen) for source, seen in told.context.items()]
        if down := rules.unmet_needs(self.spec, [*readings, *context]):
            self.world.notes.append(down)
        seen = [each for reading in readings for each in reading.observations]
        only = seen[0] if len(seen) == 1 else None

        def admitted(each: Wish) -> Proposal:
            proposer = "a proposer" if each.action in self.spec.offered else None
            wish = ModelProposal(each.action, each.params, proposer=proposer)
            return admit(self.spec, wish, each.about.observation() if each.about else only)

        try:
            return [each for each in map(admitted, told.propose) if each.proposer or not down]
        except ValueError as refusal:
            raise Failure(("propose",), str(refusal)) from None

    def _control(self, told: ScriptStep) -> None:
        world = self.world
        if told.halt is not None:
            world.ledger.halts = {None: Halt("test", world.now)} if told.halt else {}
        if told.reset:
            world.amend_record(told.reset, bad_in_a_row=0)
        for labels in told.release:
            if not self._grouped("release").release(functools.partial(_has, labels)):
                raise Failure(("release",), "there is nothing to release: no such alert is held")
        if told.revoke:
            world.amend_record(told.revoke, good_in_a_row=0)

    def _answer(self, choices: Sequence[Choice], verb: str) -> list[str]:
        world = self.world
        answered: list[str] = []
        for choice in choices:
            waiting = {
                each.id: each
                for each, step in world.steps()
                if step.state is S.AWAITING_APPROVAL and choice.picks(each, step)
            }
            if not waiting:
                raise Failure((verb,), f"there is nothing to {verb}: no such action waits for approval")
            for each in waiting.values():
                if verb == "approve" and world.ledger.halt() and any(step.changes for step in each.steps):
                    raise Failure((verb,), "nothing can be approved during a halt")
                world.send(each.id, events.Decided(verb == "approve", "test"))
                world.carry(each.id)
            answered += waiting
        return answered

    def _compare(
        self, key: str, expected: Sequence[dict[str, Json]] | None, found: Sequence[tuple[Proposal, Step]]
    ) -> None:
        if expected is not None:
            self._compare_views(key, "action", expected, [self._view(*each) for each in found])

    def _compare_views(
        self, key: str, kind: str, expected: Sequence[dict[str, Json]], actual: Sequence[dict[str, Json]]
    ) -> None:
        fields = {field for each in actual for field in each}
        for field in (field for each in expected for field in each if actual and field not in fields):
            raise Failure((key,), f'an {kind} has no field "{field}".{suggest(field, fields)}')
        if lines := expectation.differences(expected, actual):
            notes = [f"note:     {note}" for note in self.world.notes[:10]]
            raise Failure((key,), f"the {kind}s are not as expected", *lines, *notes)

    def _view(self, proposal: Proposal, step: Step) -> dict[str, Json]:
        """As the API shows it, with `guard`, and the action's own keys as its expressions filled them in."""
        action = self.spec.actions[step.action]
        try:
            scope = scope_of(self.spec, proposal, step, self.world.seen_by[proposal.id])
            keys = templates.fill(action.block.keys, action.templates, scope)
        except ExpressionError:
            keys = dict.fromkeys(action.block.keys)
        view = views.action_view(replace(proposal, problem_status=self.world.problem_status(proposal)), step)
        approvals = [{"by": each["by"]} for each in view["approvals"]]
        added = {name: view.pop(name) for name in _UNLESS_A_KEY}
        return {**added, **keys, **view, "approvals": approvals, "guard": guards.name_of(step.code)} | (
            {"step": step.place.number} if step.place else {}
        )


def _has(labels: Mapping[str, str], alert: Alert) -> bool:
    return labels.items() <= {"alertname": alert.observation.name, **alert.observation.labels}.items()
