"""How a proposal stands, for a message that is kept up to date. Nothing in it depends on the present time."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from standwatch.model import ActionState as S
from standwatch.model import Proposal, Step, Terms
from standwatch.policy import approval, naming, states
from standwatch.policy.record import Record
from standwatch.policy.runbook import display, progress


def plan(proposal: Proposal) -> str:
    """Whole, since a person may approve on this alone."""
    return "\n".join(line for step in proposal.steps for line in _step_lines(proposal, step))


def _step_lines(proposal: Proposal, step: Step) -> Iterator[str]:
    marks = display.marks(step) if proposal.runbook else []
    marks += ["only if a step fails"] * (step.is_rollback and step.state in states.NOT_STARTED)
    summary = f": {step.plan.summary}" if step.plan and step.type != "wait" else ""
    yield (
        display.number(step)
        + naming.heading(proposal, step)
        + summary
        + f" ({'; '.join(marks)})" * bool(marks)
    )
    for side in ("before", "after"):  # a number or a word is already in the summary
        if step.changes and isinstance(value := getattr(step.plan, side, None), dict | list):
            yield f"    {side.title()}: {json.dumps(value, ensure_ascii=False)}"


def evidence(proposal: Proposal, record: Record) -> str:
    seen = proposal.observation
    lines = [f"Why: {naming.clip(proposal.why, 400)}"]
    if (name := naming.observed(seen)) and seen.annotations.get("summary"):  # without one, `why` names it
        lines.append(f"Seen: {name}" + ("" if seen.value is None else f" is {seen.value:g}"))
    for step in proposal.steps:
        if found := display.finding(step, 400):
            lines += [f"{step.name} found:", textwrap.indent(found, "    ")]
    if proposal.waiting:
        lines.append(f"Record of {proposal.rule}: {record.describe()}")
    return "\n".join(lines)


def status(proposal: Proposal, terms: Mapping[str, Terms]) -> str:
    return naming.without_fingerprint(
        proposal, "\n".join([*_decisions(proposal), _progress(proposal, terms)])
    )


def _decisions(proposal: Proposal) -> Iterator[str]:
    counting = (each for each in proposal.decisions if each["approve"] and each["plans"])
    if approvers := dict.fromkeys(each["by"] for each in counting):
        yield f"Approved by {' and '.join(approvers)}."
    yield from (f"Rejected by {each['by']}." for each in proposal.decisions if not each["approve"])


def _progress(proposal: Proposal, terms: Mapping[str, Terms]) -> str:
    if proposal.waits_in_vain:
        return "The problem has gone, so this needs nobody unless it comes back."
    if waiting := proposal.waiting:
        until = datetime.fromtimestamp(proposal.expires_at or 0, UTC).strftime("%d %b %H:%M UTC")
        needed = approval.in_words(approval.lacking(proposal, terms) or [Terms()])
        asked = next((step.reason for step in waiting if not proposal.approvals(step)), None)
        return f"Waits for {needed} until {until}" + (
            f". Asked because {naming.clip(asked, 300)}." if asked else "."
        )
    if going := [step for step in proposal.steps if step.state in states.IN_PROGRESS]:
        step = next((each for each in going if each.state is not S.PENDING), going[0])
        doing = {S.VERIFYING: "Applied, and being checked", S.WAITING: "Under way"}.get(
            step.state, "Being applied"
        )
        return ("Being taken back" if step.state in states.TAKING_BACK else doing) + f": {step.name}."
    outcome = proposal.outcome or proposal.steps[-1].state
    alike = [step for step in proposal.steps if step.state.public is outcome.public]
    step = progress.standing(proposal).stopper or (alike or proposal.steps)[-1]
    said = outcome is not S.REJECTED or any(each["reason"] for each in proposal.decisions[-1:])
    reason = f" ({naming.clip(step.reason, 400)})" if step.reason and said else ""
    left = " A change is still in place." * any(each.left_in_place for each in proposal.steps)
    return f"Outcome: {outcome.public.replace('_', ' ')}{reason}.{left}"


def has_ended(proposal: Proposal) -> bool:
    """Its problem has gone, and it has left nothing for a person. If no end will be told, its outcome decides."""
    if any(map(states.needs_a_look, proposal.steps)):
        return False
    if proposal.problem_status == "unknown":
        return proposal.outcome in (*states.SUCCEEDED, S.REJECTED, S.CANCELLED)
    return proposal.problem_status == "closed"
