"""What the expressions of a runbook's step see: `params`, `item` and `steps`.

Arguments may hold secrets, so they are not stored. They are evaluated again, from the runbook's top down to the step.
"""

import functools
from collections.abc import Iterable, Iterator

import jsonschema

from standwatch.model import ActionState as S
from standwatch.model import Json, Node, Proposal, Step
from standwatch.policy import rules, states
from standwatch.policy.runbook.progress import Progress, had_its_turn
from standwatch.spec import limits, templates
from standwatch.spec.expressions import Expression, ExpressionError
from standwatch.spec.spec import Spec

Scope = dict[str, Json]
Path = tuple[Node, ...]


class NotYet(ExpressionError):
    """It names a step that has not ended."""


def scope_of(spec: Spec, proposal: Proposal, step: Step, sources: rules.Sources) -> Scope:
    """For the keys of a step's action. Raises ExpressionError."""
    if step.place is None:
        return rules.scope(proposal.observation, sources, proposal.created, proposal.params)
    return Scopes(spec, proposal, sources).for_action(step)


class Scopes:
    def __init__(self, spec: Spec, proposal: Proposal, sources: rules.Sources) -> None:
        self._spec, self._proposal, self._progress = spec, proposal, Progress(proposal)
        self._top = rules.scope(proposal.observation, sources, proposal.created, proposal.params)
        self.paths = {path[-1].step: path for path in self._progress.root.paths()}
        """For each step, the nodes from the top down to it."""

    def for_action(self, step: Step) -> Scope:
        path = self.paths[step.id]
        return self._with_steps(
            self._inside(step, path), step, path, self._spec.actions[step.action].expressions
        )

    def failed_condition(self, step: Step) -> str | None:
        """The first `when` above the step that does not hold."""
        path, waits = self.paths[step.id], None
        for depth, node in enumerate(path, 1):
            if node.origin and node.kind != "each" and (when := self._spec.runbook_steps[node.origin].when):
                try:
                    if not when.holds(self._at(step, path[:depth], [when])):
                        return when.text
                except NotYet as error:
                    waits = error
                except ExpressionError:
                    if waits is None:  # or else it may be the outer one that guards it
                        raise
        if waits:
            raise waits
        return None

    def items(self, step: Step) -> Json:
        """For the step that stands for an `each` until it is expanded."""
        path = self.paths[step.id][:-1]
        each = self._spec.runbook_steps[path[-1].origin].each
        assert each is not None
        return each.evaluate(self._at(step, path, [each]))

    def _at(self, step: Step, path: Path, expressions: Iterable[Expression]) -> Scope:
        """For the `when`, `each` and `with` of the path's last node, which see the runbook around it."""
        scope = self._inside(step, path[:-1])
        if len(path) > 1 and path[-2].kind == "each":
            scope = scope | {"item": path[-1].item}
        return self._with_steps(scope, step, path[:-1], expressions)

    def _inside(self, step: Step, path: Path) -> Scope:
        """For what the path's last node does."""
        if not path:
            return self._top
        node = path[-1]
        if node.kind in ("list", "each") or not (node.origin or node.kind == "runbook"):
            return self._inside(step, path[:-1])
        given = self._spec.runbook_steps.get(node.origin)
        scope = self._at(step, path, given.arguments if given else ())
        if not node.name:
            return scope
        passed = templates.fill(given.block.with_, given.templates, scope) if given else {}
        return scope | {"params": self._params(node.name, {**scope["params"], **passed})}

    def _params(self, name: str, given: Scope) -> Scope:
        schema = self._spec.params_schema(name)
        schema["additionalProperties"] = True  # those of the runbook around it
        params = {
            key: each["default"] for key, each in schema["properties"].items() if "default" in each
        } | given
        if error := jsonschema.exceptions.best_match(
            jsonschema.Draft202012Validator(schema).iter_errors(params)
        ):
            raise ExpressionError(f'the params of "{name}": {error.message[:300]}')
        return params

    def _with_steps(self, scope: Scope, step: Step, path: Path, expressions: Iterable[Expression]) -> Scope:
        named = {name for each in expressions for name in each.steps}
        runbook = next((node for node in reversed(path) if node.kind == "runbook"), None)
        found = {}
        for node in _own_nodes(runbook) if named and runbook else ():
            name, own = self._spec.runbook_steps[node.origin].block.id, self._progress.steps_in(node)
            if name and named & {name, "*"} and self._order[own[-1].id] < self._order[step.id]:
                if any(self._may_change(each, step) for each in own):
                    raise NotYet(f"the step {name} has not ended")
                if result := self._result(node, name, whole=step.changes):
                    found[name] = result
        return scope | {"steps": found}

    def _may_change(self, named: Step, by: Step) -> bool:
        """Until `on_failure` begins, a change may yet be taken back."""
        waits = by.on_failure and by.state in states.NOT_STARTED and by.id not in self._due
        return named.state in states.IN_PROGRESS or (named.changes and waits)

    @functools.cached_property
    def _due(self) -> set[str]:
        return {step.id for step in self._progress.of(self._progress.root).due}

    @functools.cached_property
    def _order(self) -> dict[str, int]:
        return {step.id: index for index, step in enumerate(self._proposal.steps)}

    def _result(self, node: Node, name: str, *, whole: bool) -> Scope | None:
        """`steps.NAME`, or None if it has not run. A change gets an output only if that is there, and `whole`."""
        if node.kind == "each":
            ran = [found for part in node.parts if (found := self._result(part, name, whole=whole))]
            stopper = self._progress.of(node).stopper
            if stopper and not had_its_turn(stopper):
                return None
            state = stopper.state.public.value if stopper else ran[-1]["state"] if ran else S.SKIPPED.value
            keys = [key for key in ("output", "before", "after") if all(key in each for each in ran)]
            return {"state": state} | {key: [each[key] for each in ran] for key in keys}
        own = self._progress.steps_in(*node.parts or [node])
        last = next((each for each in reversed(own) if each.carried or had_its_turn(each)), None)
        if last is None:
            return None
        receipt, plan = last.receipt or {}, last.plan
        if whole and receipt.get("cut"):
            raise ExpressionError(
                f"steps.{name}: its output is over the limit of {limits.OUTPUT_BYTES // 1024} kB"
            )
        result = {
            "state": last.result.public.value,
            "before": plan and plan.before,
            "after": plan and plan.after,
        }
        return (
            result if whole and receipt.get("output") is None else result | {"output": receipt.get("output")}
        )


def _own_nodes(node: Node) -> Iterator[Node]:
    """A runbook's steps and their fallbacks, but not the steps of a runbook that it calls."""
    for part in (*node.parts, *node.on_failure):
        yield part
        if part.kind == "try":
            yield from _own_nodes(part)
