"""Writes a stored run as a spec test: how things stood, what it saw, and what it proposed."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import yaml

from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Observation, Plan, Proposal, Reading, Step
from standwatch.policy import guards, states
from standwatch.policy.guards import Candidate
from standwatch.rehearsal import cases, export_runbooks
from standwatch.rehearsal.runner import Failure, ScriptRunner
from standwatch.rehearsal.script import Script
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import journal, proposals, readings
from standwatch.store.hindsight import LedgerThen
from standwatch.store.register import StoredRegister
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx

_OTHER_PATH = "# The real run took another path: it turned on something that happened while it ran.\n"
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
    at, real = run.stages["decide"]["at"], proposals.decided_in(tx, run.id)
    stored = [pair for pair in readings.of_run(tx, run.id) if pair[0] != "copy"]
    evaluated = [reading for purpose, reading in stored if purpose in readings.EVALUATED]
    carriers = {run.id, *(each.run_id for each in real)}
    audit = [entry for each in carriers for entry in journal.audit_after(tx, 0, limit=10**6, run_id=each)]
    waited = {each.action_id for each in audit if each.event == S.AWAITING_APPROVAL}
    unknown = {each.action_id for each in audit if each.event == S.UNKNOWN}
    step: dict[str, Json] = {
        "sources": _sources(evaluated),
        "context": _sources(
            [each for purpose, each in stored if purpose == "context" and each.source in spec.polled]
        ),
        "propose": [_wish(each) for each in real if each.by_model],
        "plan": [
            _choice(each, step) | _shown(step.plan)
            for each in real
            for step in each.steps
            if step.plan and step.workflow_step is None and (step.changes or not step.place)
        ],
    }
    outcomes: list[Json] = []
    expected: list[Json] = []
    for each in real:
        _expect(each, waited, unknown, outcomes, expected)
    test = {
        "name": f"run {run.id[:8]} decides as it did",
        "start": datetime.fromtimestamp(at, UTC).isoformat(),
        "given": _given(tx, spec, run, evaluated, real, waited),
        "steps": [_filled(step | {"outcome": outcomes}) | {"expect": expected}],
    }
    remark = ""
    if any(step.place for each in real for step in each.steps):
        test["steps"], faithful = export_runbooks.script(spec, test["given"], _filled(step), real, at)
        remark = "" if faithful else _OTHER_PATH
    elif not _passes(spec, test, at):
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
    proposal: Proposal,
    waited: set[str | None],
    unknown: set[str | None],
    outcomes: list[Json],
    expected: list[Json],
) -> None:
    """Each action as it stood once the run had done all that it could without a person."""
    cancelled = any(step.state is S.CANCELLED for step in proposal.steps)
    for name in dict.fromkeys(step.action for step in proposal.steps):
        first = next(step for step in proposal.steps if step.action == name)
        entry, state = _choice(proposal, first), S.UNKNOWN if first.id in unknown else first.state.public
        if first.workflow_step is not None or cancelled:  # neither can be known offline
            expected.append(entry)
        elif first.id in waited:
            expected.append(entry | {"state": S.AWAITING_APPROVAL})
        elif guard := guards.name_of(first.code):
            expected.append(entry | {"state": S.BLOCKED, "guard": guard})
        elif state in (S.PENDING, S.APPLYING):
            expected.append(entry)
        else:
            expected.append(entry | {"target": first.target, "state": state})
            if state in _OUTCOMES:
                outcomes.append(entry | {"state": state})


def _given(
    tx: Tx,
    spec: Spec,
    run: Run,
    evaluated: Sequence[Reading],
    real: Sequence[Proposal],
    waited: set[str | None],
) -> Json:
    at = run.stages["decide"]["at"]
    then, earlier = LedgerThen(tx, spec, at), {}
    unasked = [(each, step) for each in real for step in each.steps if step.id not in waited]
    for proposal, step in unasked:
        candidate = Candidate.of(proposal, step)
        found = then.of_problem(candidate)[:1] if step.code in (Code.OPEN_ACTION, Code.COOLDOWN) else []
        for budget in spec.safety.budgets if step.code is Code.BUDGET else ():
            found += then.spenders(budget, candidate, guards.budget_start(budget, at))
        for other in (each for each in found if each.run_id != run.id):
            is_open = step.code is Code.OPEN_ACTION or (step.code is Code.BUDGET and then.was_open(other))
            earlier[other.id] = _earlier(other, at, is_open=is_open)
    read_at = {each.source: each.at for each in evaluated}
    holding = {
        rule: {key: _span(read_at[spec.rules[rule].source] - since) for key, since in held.items()}
        for rule, held in cases.holds_before(tx, spec, run.id, evaluated, real).items()
    }
    alone = {each.rule for each, step in unasked if each.earn_after and step.plan}
    stopped = {each.rule for each, step in unasked if step.code is Code.BREAKER}
    return _filled(
        {
            "holding": holding,
            "actions": list(earlier.values()),
            "alerts": _earlier_alerts(tx, spec, real),
            "earned": sorted(alone.intersection(spec.rules)),
            "stopped": sorted(stopped.intersection(spec.rules)),
            "halted": any(step.code is Code.HALT for _, step in unasked),
        }
    )


def _earlier_alerts(tx: Tx, spec: Spec, real: Sequence[Proposal]) -> list[Json]:
    """Those whose wait for a cause was over, and the causes of those that were held."""
    register, found = StoredRegister(tx, spec.name), dict[str, Observation]()
    for proposal in real if spec.document.incidents else ():
        if (alert := register.alert(proposal.alert or "")) and alert.needs and alert.kind != "series":
            found[alert.id] = proposal.observation
        held = any(step.code is Code.SYMPTOM and not step.plan for step in proposal.steps)
        if held and alert and (cause := register.alert(alert.cause or "")):
            found[cause.id] = cause.observation
    return list(map(_seen, found.values()))


def _seen(observation: Observation) -> Json:
    whole = observation.to_json().items()
    return {key: value for key, value in whole if key != "evidence" and value != _USUAL.get(key)}


def _earlier(action: StoredAction, at: float, *, is_open: bool) -> Json:
    began = action.spent_at if action.spent_at is not None and action.spent_at <= at else None
    told = {"name": action.action, "rule": action.rule, "key": action.key, "target": action.target} | (
        {} if began is None else {"began": _span(at - began)}
    )
    if is_open:
        return told | {"state": S.AWAITING_APPROVAL if began is None else S.VERIFYING}
    return told | {"state": action.state.public, "ago": _span(at - action.updated)}


def _sources(found: Sequence[Reading]) -> dict[str, Json]:
    sources: dict[str, Json] = {}
    for reading in found:
        if reading.error is not None:
            sources[reading.source] = None
        elif reading.observations or reading.source != "signal":
            sources.setdefault(reading.source, []).extend(map(_seen, reading.observations))
    return sources


def _wish(proposal: Proposal) -> dict[str, Json]:
    about = {"about": _seen(proposal.observation)} if proposal.incident else {}
    return {"action": proposal.actions[0], "params": proposal.params} | about


def _shown(plan: Plan) -> dict[str, Json]:
    shown = {key: getattr(plan, key) for key in ("summary", "before", "after", "amount")}
    return {key: value for key, value in shown.items() if value is not None}


def _choice(proposal: Proposal, step: Step) -> dict[str, Json]:
    return {"name": step.action, "rule": proposal.rule, "key": proposal.key} | (
        {"step": step.place.number} if step.place else {}
    )


def _span(seconds: float) -> str:
    return f"{math.floor(max(seconds, 0) * 1000) / 1000:.3f}".rstrip("0").rstrip(".") + "s"


def _filled(mapping: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in mapping.items() if value}
