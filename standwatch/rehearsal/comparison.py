"""Sorts a replay's actions into added, removed and unchanged. An action counts unless it was blocked."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Proposal
from standwatch.rehearsal.report import Entry, Report, Verdict
from standwatch.rehearsal.units import Step, Unit, guard_of
from standwatch.spec.spec import Spec
from standwatch.store.history import Cycle, Row


def by_model(row: Row) -> bool:
    return bool(row.rule.startswith("llm:"))


def real_units(cycle: Cycle) -> dict[tuple[str, str], list[list[Row]]]:
    """The lists that rules really proposed, by rule and key."""
    found: dict[tuple[str, str], dict[str, list[Row]]] = {}
    for row in cycle.actions:
        if not by_model(row):
            found.setdefault((row.rule, row.key), {}).setdefault(row.unit, []).append(row)
    return {problem: list(lists.values()) for problem, lists in found.items()}


def count(report: Report, cycle: Cycle, unit: Unit, rows: Sequence[Row]) -> None:
    proposal, now, then = unit.proposal, _let_through(unit.steps), _let_through(rows)
    for name, target in now.items():
        report.add(_entry(cycle, proposal, "unchanged" if name in then else "added", name, target))
    why = "the rule no longer has this action"
    if blocked := next((step for step in unit.steps if step.state is S.BLOCKED), None):
        why = blocked.reason or ""
        report.note_blocked(guard_of(why) or "its own limit", blocked.rule, blocked.action)
    for name, target in then.items():
        if name not in now:
            report.add(_entry(cycle, replace(proposal, why=why), "removed", name, target))


def count_removed(report: Report, spec: Spec, cycle: Cycle, rows: Sequence[Row]) -> None:
    """A real list that the replay did not propose at all."""
    first = rows[0]
    why = "the rule does not match here" if first.rule in spec.rules else "the spec no longer has this rule"
    for name, target in _let_through(rows).items():
        proposal = Proposal.from_json(json.loads(first.proposal))
        report.add(_entry(cycle, replace(proposal, why=why), "removed", name, target))


def _entry(cycle: Cycle, proposal: Proposal, verdict: Verdict, name: str, target: str) -> Entry:
    seen = proposal.observation
    value = seen.value if seen.value is not None and math.isfinite(seen.value) else None
    what = (name, proposal.rule, proposal.key, target, proposal.why)
    return Entry(cycle.decided, verdict, *what, cycle.run_id, proposal.source, seen.name, value)


def _let_through(steps: Sequence[Step] | Sequence[Row]) -> dict[str, str]:
    """Each action's target, up to the first step that was blocked. A workflow's steps are one action."""
    found: dict[str, str] = {}
    for step in steps:
        if step.state == S.BLOCKED:
            break
        found.setdefault(step.action, step.target)
    return found
