"""Finds at load what would stop a runbook in the night: a circle, a step that is not there yet, a missing argument."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from standwatch.model import SIGNAL, ActionState
from standwatch.spec import limits, mcp
from standwatch.spec.annotations import Place
from standwatch.spec.expressions import Expression, compiled
from standwatch.spec.faults import Faults, suggest
from standwatch.spec.references import RULES, RUNBOOKS
from standwatch.spec.runbooks import StepBlock, origin_of, steps_in
from standwatch.spec.spec import Spec

_FIELDS = ("state", "output", "before", "after")
_STATES = {state.public.value for state in ActionState}


class _Before(NamedTuple):
    """The ids of the steps before a step: all of them, and those that have certainly run by then."""

    earlier: frozenset[str] = frozenset()
    certain: frozenset[str] = frozenset()


def check(spec: Spec, faults: Faults) -> None:
    for name in spec.runbooks:
        if (circle := _deepest_call(spec, (name,))) and circle[-1] in circle[:-1]:
            faults.add(
                (*RUNBOOKS, circle[-1]),
                f"it calls itself: {' → '.join(circle[circle.index(circle[-1]) :])}",
                at_key=True,
            )
        elif circle:
            faults.add(
                (*RUNBOOKS, name),
                f"runbooks may call each other {limits.RUNBOOK_DEPTH} deep at most",
                at_key=True,
            )
    if faults.found:
        return
    sizes: dict[str, int] = {}
    for name in spec.runbooks:
        _Runbook(spec, name, faults).check()
        if (size := _size(spec, name, sizes)) > limits.RUNBOOK_STEPS:
            told = f"with each `max` reached it has {size} steps, and the limit is {limits.RUNBOOK_STEPS}"
            faults.add((*RUNBOOKS, name), told, at_key=True)
    for index, rule in enumerate(spec.document.decide.rules):
        for name in rule.action:
            required = spec.params_schema(name)["required"] if name in spec.runbooks else ()
            lacking = [
                f'"{name}" needs params.{key}, which a rule cannot give. Give it a default'
                for key in required
            ]
            for fault in (*lacking, *_needs_a_caller(spec, name)):
                faults.add((*RULES, index, "action"), fault)
    for name in spec.proposable:
        for fault in _needs_a_caller(spec, name):
            faults.add(("decide", "llm", "may_propose"), fault)
    for name in spec.offered:
        for fault in (*_needs_a_caller(spec, name), *_clashes_over_mcp(spec, name)):
            faults.add(("mcp", "may_propose"), fault)


def _clashes_over_mcp(spec: Spec, name: str) -> Iterator[str]:
    if name in mcp.OWN_TOOLS:
        yield f'"{name}" is one of the tools that every proposer has. Rename the action'
    for key in spec.params_schema(name)["properties"].keys() & mcp.OWN_ARGUMENTS:
        yield f'"{name}" has params.{key}, and every tool over MCP has an argument of that name. Rename it'


def _deepest_call(
    spec: Spec, calls: tuple[str, ...], seen: set[tuple[str, int]] | None = None
) -> tuple[str, ...]:
    """A chain of calls that is a circle, or too long. Empty if there is none."""
    seen = set() if seen is None else seen
    if calls[-1] in calls[:-1] or len(calls) > limits.RUNBOOK_DEPTH:
        return calls
    for _, step in steps_in(calls[-1], spec.runbooks[calls[-1]]):
        if step.do and step.do in spec.runbooks and (step.do, len(calls)) not in seen:
            seen.add((step.do, len(calls)))
            if found := _deepest_call(spec, (*calls, step.do), seen):
                return found
    return ()


def _size(spec: Spec, name: str, known: dict[str, int]) -> int:
    if name not in spec.runbooks:
        return 1
    if name not in known:
        steps = (step for _, step in steps_in(name, spec.runbooks[name]) if not step.try_)
        known[name] = sum((step.max or 1) * _size(spec, step.do or "", known) for step in steps)
    return known[name]


def _needs_a_caller(spec: Spec, name: str) -> Iterator[str]:
    """For what a rule or a model names itself."""
    if name in spec.actions and any(each.steps for each in spec.actions[name].expressions):
        yield f'"{name}" uses `steps`, so it can only be a step of a runbook'
    if _uses_item(spec, name):
        yield f'"{name}" uses `item` outside a step with "each"'


def _uses_item(spec: Spec, name: str) -> bool:
    """Whether it needs an item from its caller."""
    if name in spec.actions:
        verify = spec.actions[name].block.verify
        used = [*spec.actions[name].expressions, compiled((verify and verify.condition) or "true")]
        return any(each.uses("item") for each in used)
    for place, block in steps_in(name, spec.runbooks[name]) if name in spec.runbooks else ():
        step = spec.runbook_steps[origin_of(place)]
        used = [step.each] if step.each else [*filter(None, [step.when]), *step.arguments]
        if any(each.uses("item") for each in used) or (not step.each and _uses_item(spec, block.do or "")):
            return True
    return False


class _Runbook:
    def __init__(self, spec: Spec, name: str, faults: Faults) -> None:
        self._spec, self._name, self._faults = spec, name, faults
        self._block = spec.runbooks[name]
        self._ids: set[str] = set()

    def check(self) -> None:
        for place, step in steps_in(self._name, self._block):
            if step.id in self._ids:
                self._add((*place, "id"), f'another step has the id "{step.id}"')
            self._ids |= {step.id} if step.id else set()
        first = self._block.steps[0]
        after = self._in_order((self._name, "steps"), self._block.steps, _Before())
        ran = frozenset() if first.when else _ids([first])
        self._in_order((self._name, "on_failure"), self._block.on_failure, _Before(after.earlier, ran))

    def _in_order(self, place: Place, steps: Sequence[StepBlock], before: _Before) -> _Before:
        """Also for the fallbacks of a `try`, since each of them runs only after those before it."""
        for index, step in enumerate(steps):
            self._step((*place, index), step, before)
            inside = _with_fallbacks(step)
            sure = () if step.when else [step, *(each for each in (step.try_ or [])[:1] if not each.when)]
            before = _Before(before.earlier | _ids(inside), before.certain | _ids(sure))
        return before

    def _step(self, place: Place, block: StepBlock, before: _Before) -> None:
        step = self._spec.runbook_steps[origin_of(place)]
        self._expressions((*place, "each"), filter(None, [step.each]), before)
        self._expressions((*place, "when"), filter(None, [step.when]), before)
        tested = {name for name, how in (step.when.steps if step.when else {}).items() if how != "needs"}
        before = before._replace(certain=before.certain | tested)
        self._expressions((*place, "with"), step.arguments, before)
        self._in_order((*place, "try"), block.try_ or [], before)
        if block.do and block.do in self._spec.actions:
            self._expressions(
                (*place, "do"), self._spec.actions[block.do].expressions, before, f'"{block.do}"'
            )
        if block.do is not None:
            self._arguments(place, block.do, block)

    def _expressions(
        self, place: Place, found: Iterable[Expression], before: _Before, who: str = "it"
    ) -> None:
        for expression in found:
            for source in expression.sources - {"*", SIGNAL, *self._spec.sources}:
                self._add(place, f'unknown source "{source}".{suggest(source, self._spec.sources)}')
            for field in sorted(expression.step_fields - set(_FIELDS)):
                self._add(place, f'a step has no field "{field}". It has {", ".join(_FIELDS)}')
            for state in sorted(expression.step_states - _STATES):
                self._add(place, f'a step is never "{state}".{suggest(state, _STATES)}')
            for name, how in expression.steps.items():
                if name not in {*self._ids, "*"}:
                    hint = suggest(name, self._ids) or ' Give the step an "id"'
                    self._add(place, f'{who} uses the unknown step "{name}".{hint}')
                elif name not in {*before.earlier, "*"}:
                    self._add(place, f'{who} uses the step "{name}", which does not come before it')
                elif how == "needs" and name not in before.certain:
                    advice = f'Test has(steps.{name}) first, or write steps.?{name}.output.orValue("")'
                    self._add(place, f'{who} uses the step "{name}", which may not have run. {advice}')

    def _arguments(self, place: Place, name: str, block: StepBlock) -> None:
        schema = self._spec.params_schema(name)
        computed = {at[0] for at in self._spec.runbook_steps[origin_of(place)].templates}
        for key in block.with_ if schema["properties"] else ():
            if key not in schema["properties"]:
                self._add(
                    (*place, "with", key),
                    f'"{name}" has no param "{key}".{suggest(key, schema["properties"])}',
                )
            elif key not in computed and (
                error := best_match(
                    Draft202012Validator(schema["properties"][key]).iter_errors(block.with_[key])
                )
            ):
                self._add((*place, "with", key), f'the param "{key}" of "{name}": {error.message[:300]}')
        for key in schema["required"]:
            if key not in block.with_ and key not in (self._block.params or {}):
                self._add(place, f'"{name}" needs the param "{key}". Give it in "with"')

    def _add(self, place: Place, message: str) -> None:
        self._faults.add_within(RUNBOOKS, place, message)


def _with_fallbacks(step: StepBlock) -> list[StepBlock]:
    return [step, *(inner for each in step.try_ or [] for inner in _with_fallbacks(each))]


def _ids(steps: Iterable[StepBlock]) -> frozenset[str]:
    return frozenset(step.id for step in steps if step.id)
