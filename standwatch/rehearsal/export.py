"""Writes a stored run as a spec test: how things stood, what it saw, and what it proposed."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import yaml

from standwatch.engine.advice import TOOL_CALL
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import candidate
from standwatch.model import ActionState as S
from standwatch.model import Json, Observation, Reading
from standwatch.policy import guards, states
from standwatch.rehearsal import cases, units
from standwatch.rehearsal.runner import Failure, ScriptRunner
from standwatch.rehearsal.script import Script
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import actions, journal, readings
from standwatch.store.hindsight import LedgerThen
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx

_USUAL = Observation().to_json()
_OUTCOMES = states.LANDED - {S.SIMULATED, S.APPLIED} | {S.FAILED, S.UNKNOWN, S.STALE, S.BLOCKED}


class _Writer(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML leaves "1e+5" and "tRue" bare, which our reader takes for a number and a boolean.
        risky = not data[:1].isalpha() or data.lower() in ("true", "false", "null")
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if risky else None)


_Writer.add_multi_representer(str, lambda writer, text: writer.represent_str(str(text)))
_Writer.add_representer(str, _Writer.represent_str)


def as_test(tx: Tx, spec: Spec, run: Run) -> str:
    """A whole test file, for a run that has decided. `spec` is the version that it began with."""
    at, real = run.stages["decide"]["at"], actions.of_run(tx, run.id)
    stored = [pair for pair in readings.of_run(tx, run.id) if pair[0] in ("rules", "context")]
    evaluated = [reading for purpose, reading in stored if purpose == "rules"]
    audit = journal.audit_after(tx, 0, limit=10**6, run_id=run.id)
    waited = {each.action_id for each in audit if each.event == S.AWAITING_APPROVAL}
    lists: dict[str, list[StoredAction]] = {}
    unknown = {each.action_id for each in audit if each.event == S.UNKNOWN}
    for action in real:
        if action.id in unknown:  # a person may have settled it since
            action = action.model_copy(update={"state": S.UNKNOWN})
        if action.action != TOOL_CALL:
            lists.setdefault(action.unit, []).append(action)
    step: dict[str, Json] = {
        "sources": _sources(evaluated),
        "context": _sources(
            [each for purpose, each in stored if purpose == "context" and each.source in spec.polled]
        ),
        "propose": [
            {"action": first.action, "params": first.proposal["params"]}
            for first, *_ in lists.values()
            if first.proposal["source"] is None
        ],
        "plan": [
            _plan(each)
            for steps in lists.values()
            for each in steps
            if each.plan and each.name == each.action
        ],
    }
    outcomes: list[Json] = []
    expected: list[Json] = []
    for steps in lists.values():
        _expect(steps, waited, outcomes, expected)
    test = {
        "name": f"run {run.id[:8]} decides as it did",
        "start": datetime.fromtimestamp(at, UTC).isoformat(),
        "given": _given(tx, spec, run, evaluated, real, waited),
        "steps": [_filled(step | {"outcome": outcomes}) | {"expect": expected}],
    }
    remark = ""
    if not _passes(spec, test, at):
        remark = (
            "# States are left out: they turned on a race, or on something that happened during the run.\n"
        )
        proposed = [{key: each[key] for key in ("name", "rule", "key")} for each in expected]
        test["steps"] = [_filled(step) | {"expect": proposed}]
    document = secrets.mask({"spec": spec.path.name, "tests": [_filled(test)]})
    return remark + yaml.dump(
        document, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=110, default_flow_style=None
    )


def _passes(spec: Spec, test: Json, at: float) -> bool:
    try:
        ScriptRunner(spec, Script.model_validate(_filled(test)), at).run()
    except Failure:
        return False
    return True


def _expect(
    steps: Sequence[StoredAction], waited: set[str | None], outcomes: list[Json], expected: list[Json]
) -> None:
    """Each action as it stood once the run had done all that it could without a person."""
    for name in dict.fromkeys(each.action for each in steps):
        rows = [each for each in steps if each.action == name]
        first, entry = rows[0], _choice(rows[0])
        if first.name != name or any(each.state is S.CANCELLED for each in steps):
            expected.append(
                entry
            )  # a workflow's steps are not known offline, nor is what a person would cancel
        elif first.id in waited:
            expected.append(entry | {"state": S.AWAITING_APPROVAL})
        elif first.state is S.BLOCKED and (guard := units.guard_of(first.reason)):
            expected.append(entry | {"state": S.BLOCKED, "guard": guard})
        elif first.state in (S.PENDING, S.APPLYING):
            expected.append(entry)
        else:
            expected.append(entry | {"target": first.target, "state": first.state})
            if first.state in _OUTCOMES:
                outcomes.append(entry | {"state": first.state})


def _given(
    tx: Tx,
    spec: Spec,
    run: Run,
    evaluated: Sequence[Reading],
    real: Sequence[StoredAction],
    waited: set[str | None],
) -> Json:
    at = run.stages["decide"]["at"]
    then, earlier = LedgerThen(tx, spec, at), {}
    stoppers = {e.id: units.guard_of(e.reason) for e in real if e.state is S.BLOCKED and e.id not in waited}
    for action in (each for each in real if stoppers.get(each.id)):
        found = (
            then.of_problem(candidate(action))[:1]
            if stoppers[action.id] in ("open action", "cooldown")
            else []
        )
        for budget in spec.safety.budgets if stoppers[action.id] == "budget" else ():
            found += then.spenders(budget, candidate(action), guards.budget_start(budget, at))
        for each in found:
            if each.run_id != run.id:
                is_open = stoppers[action.id] == "open action" or (
                    stoppers[action.id] == "budget" and then.was_open(each)
                )
                earlier[each.id] = _earlier(each, at, is_open=is_open)
    read_at = {each.source: each.at for each in evaluated}
    holding = {
        rule: {key: _span(read_at[spec.rules[rule].source] - since) for key, since in held.items()}
        for rule, held in cases.holds_before(tx, spec, run.id, evaluated, real).items()
    }
    alone = [each for each in real if Terms.of(each).earn_after and each.plan and each.id not in waited]
    return _filled(
        {
            "holding": holding,
            "actions": list(earlier.values()),
            "earned": sorted({each.rule for each in alone if each.rule in spec.rules}),
            "stopped": sorted(
                {e.rule for e in real if stoppers.get(e.id) == "breaker" and e.rule in spec.rules}
            ),
            "halted": "halt" in stoppers.values(),
        }
    )


def _earlier(action: StoredAction, at: float, *, is_open: bool) -> Json:
    began = action.spent_at if action.spent_at is not None and action.spent_at <= at else None
    told = (
        _choice(action) | {"target": action.target} | ({} if began is None else {"began": _span(at - began)})
    )
    if is_open:
        return told | {"state": S.AWAITING_APPROVAL if began is None else S.VERIFYING}
    return told | {"state": action.state, "ago": _span(at - action.updated)}


def _sources(found: Sequence[Reading]) -> dict[str, Json]:
    sources: dict[str, Json] = {}
    for reading in found:
        if reading.error is not None:
            sources[reading.source] = None
        elif reading.observations or reading.source != "signal":
            sources.setdefault(reading.source, []).extend(
                {key: value for key, value in each.to_json().items() if value != _USUAL[key]}
                for each in reading.observations
            )
    return sources


def _plan(action: StoredAction) -> Json:
    shown = {key: (action.plan or {}).get(key) for key in ("summary", "before", "after", "amount")}
    return _choice(action) | {key: value for key, value in shown.items() if value is not None}


def _choice(action: StoredAction) -> dict[str, Json]:
    return {"name": action.action, "rule": action.rule, "key": action.key}


def _span(seconds: float) -> str:
    return f"{math.floor(max(seconds, 0) * 1000) / 1000:.3f}".rstrip("0").rstrip(".") + "s"


def _filled(mapping: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in mapping.items() if value}
