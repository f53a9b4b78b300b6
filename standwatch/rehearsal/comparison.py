"""Sorts a replay's actions into added, removed and unchanged. An action counts unless it was blocked."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Observation, Proposal, Step
from standwatch.policy import guards
from standwatch.rehearsal.report import Entry, Report, Verdict
from standwatch.spec.runbooks import WAIT
from standwatch.spec.spec import Spec
from standwatch.store.history import Cycle, Row


def real_proposals(cycle: Cycle) -> dict[tuple[str, str], list[list[Row]]]:
    """The actions of each proposal that a rule really made, by rule and key."""
    found: dict[tuple[str, str], dict[str, list[Row]]] = {}
    for row in cycle.actions:
        if row.source is not None:
            found.setdefault((row.rule, row.key), {}).setdefault(row.proposal_id, []).append(row)
    return {problem: list(lists.values()) for problem, lists in found.items()}


def count(report: Report, cycle: Cycle, proposal: Proposal, rows: Sequence[Row]) -> None:
    now, then = _let_through(proposal.steps), _let_through(rows)
    for which, target in now.items():
        report.add(_entry(cycle, proposal, "unchanged" if which in then else "added", which[0], target))
    why = "the rule no longer has this action"
    if blocked := next((step for step in proposal.steps if step.state is S.BLOCKED), None):
        why = blocked.reason or ""
        report.note_blocked(guards.name_of(blocked.code) or "its own limit", proposal.rule, blocked.action)
    for which, target in then.items():
        if which not in now:
            report.add(_entry(cycle, replace(proposal, why=why), "removed", which[0], target))


def count_removed(report: Report, spec: Spec, cycle: Cycle, rows: Sequence[Row]) -> None:
    """A real proposal that the replay did not propose at all."""
    first = rows[0]
    why = "the rule does not match here" if first.rule in spec.rules else "the spec no longer has this rule"
    for (name, _), target in _let_through(rows).items():
        seen = Observation.from_json(json.loads(first.observation))
        report.add(
            _entry(
                cycle, Proposal(first.rule, first.key, (), why, first.source, seen), "removed", name, target
            )
        )


def _entry(cycle: Cycle, proposal: Proposal, verdict: Verdict, name: str, target: str) -> Entry:
    seen = proposal.observation
    value = seen.value if seen.value is not None and math.isfinite(seen.value) else None
    what = (name, proposal.rule, proposal.key, target, proposal.why)
    return Entry(cycle.decided, verdict, *what, cycle.run_id, proposal.source, seen.name, value)


def _let_through(steps: Sequence[Step] | Sequence[Row]) -> dict[tuple[str, str], str]:
    """Each action's name and target, up to the first step that was blocked. A workflow's steps are one action.

    Of a runbook, every step counts that was not passed over: a fallback only if it was needed, and each item.
    """
    found: dict[tuple[str, str], str] = {}
    for step in steps:
        if step.place is None and step.state == S.BLOCKED:
            break
        if step.place is None:
            found.setdefault((step.action, ""), step.target)
        elif step.state not in (S.BLOCKED, S.SKIPPED) and step.action != WAIT:
            found[step.action, step.target] = step.target
    return found
