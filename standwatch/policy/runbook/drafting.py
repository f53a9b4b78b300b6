"""Gives a proposal its steps.

`outline` lays them out from the spec. `resolve` then settles what can be known about each: its `when`, its items
and its target. For a step that names earlier steps, that has to wait until they have ended.
"""

import json
import uuid
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from standwatch.fields import format_duration
from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Node, Place, Proposal, Step, Terms
from standwatch.plugin import Steps, describe
from standwatch.policy import rules
from standwatch.policy.runbook.scope import NotYet, Scope, Scopes, scope_of
from standwatch.spec import limits, secrets
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.runbooks import WAIT, StepBlock
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text


class Binding(NamedTuple):
    """What only an action's plug-in can tell. A workflow package has a target and `changes` for each of its steps."""

    targets: Sequence[str | None]
    package: Steps | None = None
    changes: Sequence[bool] = ()


Resolving = Generator[tuple[Step, Scope], Binding | Exception, Proposal]
"""Yields each step whose arguments are known, and is sent its binding, or the reason why it has none."""


def outline(spec: Spec, proposal: Proposal, now: float, run_id: str = "") -> Proposal:
    steps: list[Step] = []
    parts = [_Outline(spec, steps).do(name, None) for name in proposal.actions]
    root = parts[0] if len(parts) == 1 else Node("list", parts=tuple(parts))
    actions = spec.actions_in(*proposal.actions)
    earned = any(each.block.approval == "earned" for each in actions)
    return proposal.replace(
        id=steps[0].id if root.step else str(uuid.uuid4()),
        agent=spec.name,
        run_id=run_id,
        created=now,
        steps=tuple(steps),
        runbook=None if root.step else root,
        simulated=spec.simulated,
        edition=spec.edition(proposal.rule),
        approvers=spec.safety.approvers,
        terms={each.name: each.terms for each in actions if each.terms != Terms()},
        break_after=spec.safety.break_after,
        earn_after=spec.safety.earn_after if earned else None,
    )


def resolve(spec: Spec, proposal: Proposal, sources: rules.Sources, *, blind: bool = False) -> Resolving:
    """`blind`: the earlier steps were not really run, so it is no fault that they have no output."""
    seen: set[str] = set()
    while todo := [s for s in proposal.steps if s.undecided and s.state is S.PENDING and s.id not in seen]:
        scopes = Scopes(spec, proposal, sources) if proposal.runbook else None
        changed: dict[str, tuple[Node | None, Sequence[Step]]] = {}
        for step in todo:
            seen.add(step.id)
            found = (
                _settle(spec, scopes, step, blind)
                if scopes and step.place
                else (step.replace(undecided=""), scope_of(spec, proposal, step, sources))
            )
            if isinstance(found, _Items):
                changed[step.id] = _expand(spec, step, found)
            elif found[1] is None:
                changed[step.id] = None, [found[0]]
            else:
                changed[step.id] = _bind(spec, found[0], found[1], (yield found[0], found[1]), blind)
        proposal = _with_changes(proposal, changed)
        seen -= {old for old, (node, _) in changed.items() if node and node.kind == "each"}
    return _with_targets(spec, proposal)


class _Items(NamedTuple):
    node: Node
    items: list[Json]


class _Outline:
    """Adds the steps that it makes to `steps`."""

    def __init__(self, spec: Spec, steps: list[Step]) -> None:
        self._spec, self._steps = spec, steps

    def do(self, name: str, place: Place | None) -> Node:
        if (runbook := self._spec.runbooks.get(name)) is None:
            return replace(self._step(name, name, place), name=name)
        prefix = f"{place.number}." if place else ""
        around = place or Place(name, "")
        main = replace(around, undo=around.undo or (runbook.undo and around.role != "on_failure"))
        failed = replace(around, role="on_failure", undo=False)
        parts = self._parts(f"{name}/steps", runbook.steps, main, prefix)
        on_failure = self._parts(f"{name}/on_failure", runbook.on_failure, failed, f"{prefix}F")
        return Node("runbook", parts=tuple(parts), on_failure=tuple(on_failure), undo=runbook.undo, name=name)

    def _parts(self, origin: str, blocks: Sequence[StepBlock], place: Place, prefix: str) -> Iterator[Node]:
        for index, block in enumerate(blocks):
            yield self._part(f"{origin}/{index}", block, replace(place, number=f"{prefix}{index + 1}"))

    def _part(self, origin: str, block: StepBlock, place: Place) -> Node:
        place = replace(place, when=secrets.mask(" && ".join(filter(None, (place.when, block.when))) or None))
        if block.try_:
            parts = []
            for index, each in enumerate(block.try_):
                role = "fallback" if index and place.role == "step" else place.role
                letter = chr(ord("a") + index % 26) * (index // 26 + 1)
                parts.append(
                    self._part(
                        f"{origin}/try/{index}", each, replace(place, number=place.number + letter, role=role)
                    )
                )
            return Node("try", parts=tuple(parts), origin=origin)
        if block.do is None:
            return replace(self._step(WAIT, f"wait {format_duration(block.wait or 0)}", place), origin=origin)
        if block.each is None:
            return replace(self.do(block.do, place), origin=origin)
        # Until the items are known, one step without an origin stands for them all.
        typical = max(self._spec.actions_in(block.do), key=lambda each: each.changes)
        stand_in = self._step(typical.name, block.do, place)
        return Node("each", parts=(stand_in,), at_once=block.at_once, name=block.do, origin=origin)

    def _step(self, action: str, name: str, place: Place | None) -> Node:
        spec, on_failure = self._spec.actions[action], place is not None and place.role == "on_failure"
        step = Step(
            str(uuid.uuid4()),
            action,
            name,
            spec.block.type,
            "",
            spec.changes,
            on_failure=on_failure,
            place=place,
            undecided="arguments",
        )
        self._steps.append(step)
        return Node("step", step.id)


def _settle(spec: Spec, scopes: Scopes, step: Step, blind: bool) -> tuple[Step, Scope | None] | _Items:
    """A runbook's step as far as it can be known now, with a scope if it is to be bound. Or its items."""

    def unrunnable(code: Code, reason: str) -> tuple[Step, None]:
        return _unrunnable(step, code, reason, blind), None

    conditional, (*_, parent, own) = False, scopes.paths[step.id]
    try:
        if condition := scopes.failed_condition(step):
            return unrunnable(Code.CONDITION, f"{condition} does not hold")
    except NotYet:
        conditional = True
    except ExpressionError as error:  # to skip a change could be as wrong as to make it
        return unrunnable(Code.NO_DATA if step.changes else Code.CONDITION, f"cannot evaluate {error}")
    settled = step.replace(undecided="when" if conditional else "")
    if step.undecided == "when":
        return settled, None
    try:
        if parent.kind != "each" or own.origin:
            return settled.replace(approved=False), scopes.for_action(step)
        items, most = scopes.items(step), spec.runbook_steps[parent.origin].block.max or 0
    except ExpressionError as error:
        if conditional or isinstance(error, NotYet):
            return step, None
        return unrunnable(Code.BAD_ARGUMENTS, f"cannot evaluate {error}")
    if not isinstance(items, list):
        return unrunnable(Code.BAD_ARGUMENTS, f"each must give a list, and gave {as_text(items)[:100]}")
    if len(items) > most:
        return (
            (step, None)
            if conditional
            else unrunnable(Code.LIMIT, f"each gave {len(items)} items, and max is {most}")
        )
    if len(json.dumps(items)) > limits.ITEMS_BYTES:
        return unrunnable(
            Code.LIMIT, f"the items of each are over the limit of {limits.ITEMS_BYTES // 1024} kB"
        )
    return _Items(parent, secrets.mask(items)) if items else unrunnable(Code.CONDITION, "each gave no items")


def _unrunnable(step: Step, code: Code, reason: str, blind: bool) -> Step:
    if blind and code in (Code.BAD_ARGUMENTS, Code.NO_DATA):
        code, reason = Code.SIMULATION_MODE, "it depends on what an earlier step would find"
    return step.replace(undecided="", code=code, reason=secrets.mask(reason))


def _expand(spec: Spec, stand_in: Step, found: _Items) -> tuple[Node, list[Step]]:
    assert stand_in.place is not None
    steps: list[Step] = []
    parts = []
    for number, item in enumerate(found.items, 1):
        place = replace(stand_in.place, number=f"{stand_in.place.number}.{number}", item=item)
        parts.append(
            replace(_Outline(spec, steps).do(found.node.name, place), origin=found.node.origin, item=item)
        )
    return replace(found.node, parts=tuple(parts)), steps


def _bind(
    spec: Spec, step: Step, scope: Scope, binding: Binding | Exception, blind: bool
) -> tuple[Node | None, list[Step]]:
    if isinstance(binding, Exception):
        if step.undecided:  # its `when` may yet rule it out
            return None, [step.replace(undecided="arguments")]
        return None, [_unrunnable(step, Code.BAD_ARGUMENTS, describe(binding), blind)]
    verify = spec.actions[step.action].block.verify
    if step.place and verify and compiled(verify.condition or "true").uses("params"):
        step = step.replace(place=replace(step.place, params=secrets.mask(scope["params"])))
    if (package := binding.package) is None:
        return None, [step.replace(target=_indexable(binding.targets[0] or ""))]
    steps = [
        step.replace(
            id=str(uuid.uuid4()),
            name=f"{step.name}/{inner.name}",
            type=inner.type,
            target=_indexable(binding.targets[index] or ""),
            changes=binding.changes[index],
            workflow_step=index,
            must_wait=package.approval_required,
            on_failure=inner.on_failure,
            place=step.place
            and replace(
                step.place,
                number=f"{step.place.number}.{index + 1}",
                role="on_failure" if inner.on_failure else step.place.role,
            ),
        )
        for index, inner in enumerate(package.steps)
    ]
    steps.sort(key=lambda each: each.on_failure)
    main, back = (tuple(Node("step", s.id) for s in steps if s.on_failure is flag) for flag in (False, True))
    return Node(
        "package", parts=main, on_failure=back, undo=package.undo or bool(verify and verify.rollback)
    ), steps


def _with_changes(proposal: Proposal, changed: dict[str, tuple[Node | None, Sequence[Step]]]) -> Proposal:
    """Where several steps take the place of one, the first keeps its id, since a stored step is never removed."""
    groups = {old: node for old, (node, _) in changed.items() if node}
    kept = {changed[old][1][0].id: old for old in groups}

    def regrouped(node: Node) -> Node:
        if node.kind == "each" and (new := groups.get(node.parts[0].step)) and new.kind == "each":
            return replace(new, item=node.item)
        if (new := groups.get(node.step)) and new.kind == "package":
            return replace(new, name=node.name, origin=node.origin, item=node.item)
        return node

    root = proposal.runbook
    if groups:
        root = (root or Node("step", proposal.steps[0].id, name=proposal.actions[0])).rebuilt(regrouped)
        root = root.rebuilt(lambda node: replace(node, step=kept[node.step]) if node.step in kept else node)
    steps = [new for old in proposal.steps for new in (changed[old.id][1] if old.id in changed else [old])]
    return proposal.replace(
        runbook=root, steps=tuple(s.replace(id=kept[s.id]) if s.id in kept else s for s in steps)
    )


def _with_targets(spec: Spec, proposal: Proposal) -> Proposal:
    """A step without a target gets the key. A model's proposal has no key, so it gets its target or its arguments."""
    steps = proposal.steps
    if proposal.key and all(step.target for step in steps):
        return proposal
    main = next((step for step in steps if step.changes or not step.place), steps[0])
    key = proposal.key or main.target or _indexable(as_text(_arguments(spec, proposal)))
    return proposal.replace(
        key=key, steps=tuple(s if s.target else s.replace(target=_indexable(key)) for s in steps)
    )


def _arguments(spec: Spec, proposal: Proposal) -> dict[str, Json]:
    """An action that is offered to outside agents may be a rule's, which takes its arguments from an alert's labels."""
    name, labels = proposal.actions[0], proposal.observation.labels
    used = spec.labels_used(name) if name in spec.offered else ()
    named = {
        f"labels.{each}" if each in proposal.params else each: labels[each] for each in used if each in labels
    }
    return named | dict(proposal.params)


def _indexable(text: str) -> str:
    return rules.shorten(secrets.mask(text))
