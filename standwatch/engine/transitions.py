"""The one place where an action changes state.

Each move is a compare-and-set, and the same commit holds all that follows from it: guard state, the
rule's record, the audit trail, the live event, a message to a person, and the rest of the action's list.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from standwatch.engine.terms import Terms
from standwatch.model import ActionState as S
from standwatch.model import Observation
from standwatch.policy import states
from standwatch.policy.guards import Candidate
from standwatch.policy.record import Record
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import actions, signals
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx

ENGINE = "standwatch"


def candidate(action: StoredAction) -> Candidate:
    rollback = action.undo is not None or Terms.of(action).on_failure
    return Candidate(
        action.rule, action.key, action.action, action.target, action.changes, action.unit, rollback
    )


def label(action: StoredAction) -> str:
    summary = f": {action.plan['summary']}" if action.plan else ""
    return f"{action.name} on {action.target}{summary}"


def announce(tx: Tx, action: StoredAction) -> None:
    """All that follows from a new action. The caller inserts it, with the rest of its run's."""
    action.open, action.created, action.updated = action.state in states.OPEN, tx.now, tx.now
    if Terms.of(action).first and action.state is not S.BLOCKED and not action.simulated:
        ledger = StoredLedger(tx, action.agent)
        record = _record(ledger, action)
        ledger.set_record(action.rule, replace(record, proposed=record.proposed + 1))
    _follow(tx, action, "model" if action.proposal["source"] is None else f"rule:{action.rule}", new=True)


def move(
    tx: Tx, action: StoredAction, state: S, reason: str | None = None, *, actor: str = ENGINE, **values: Any
) -> StoredAction | None:
    """The action as it now is, or None if someone else moved it first."""
    spends = action.changes and state in states.SPENDS_BUDGET and not Terms.of(action).on_failure
    defaults = {
        "state": state,
        "reason": secrets.mask(reason),
        "updated": tx.now,
        "open": state in states.OPEN,
        "cooled_at": tx.now if state in states.STARTS_COOLDOWN else None,
        "spent_at": (action.spent_at or tx.now) if spends else None,
        "check_at": None,
        "busy_until": None,
    }
    moved = actions.swap(tx, action, defaults | values)
    if moved is not None:
        _follow(tx, moved, actor)
        _close_list(tx, moved)
    return moved


def note_editions(tx: Tx, spec: Spec) -> None:
    """A rule that was edited must earn its autonomy again."""
    ledger = StoredLedger(tx, spec.name)
    for rule, record in ledger.records().items():
        if record.edition != spec.edition(rule):
            ledger.set_record(rule, record.in_edition(spec.edition(rule)))
            if tx.get(f"autonomy:{spec.name}", rule):
                note_autonomy(tx, spec.name, rule, False, "the rule or its action was edited")


def note_autonomy(
    tx: Tx, agent: str, rule: str, earned: bool, reason: str, actor: str = ENGINE, run_id: str | None = None
) -> None:
    tx.put(f"autonomy:{agent}", rule, earned or None)
    event, news = ("autonomy_earned", "now acts alone") if earned else ("autonomy_lost", "must ask again")
    tx.audit(actor, event, agent=agent, run_id=run_id, subject=rule, reason=reason)
    tx.emit(agent, run_id, "autonomy", {"rule": rule, "earned": earned, "reason": reason})
    tx.tell(agent, run_id, f"{agent}: a rule {news}", f"The rule {rule} {news}: {reason}.")


def note_approval(tx: Tx, action: StoredAction) -> None:
    ledger = StoredLedger(tx, action.agent)
    record = _record(ledger, action)
    ledger.set_record(action.rule, replace(record, approved=record.approved + 1))


def _record(ledger: StoredLedger, action: StoredAction) -> Record:
    record = ledger.record(action.rule)
    return record if record.edition else record.in_edition(Terms.of(action).edition)


def _follow(tx: Tx, action: StoredAction, actor: str, *, new: bool = False) -> None:
    state, where = action.state, {"agent": action.agent, "run_id": action.run_id, "action_id": action.id}
    if new:
        tx.audit(actor, "proposed", **where, subject=label(action), reason=action.proposal["why"])
    if not new or state is not S.PENDING:
        tx.audit(ENGINE if new else actor, state, **where, subject=label(action), reason=action.reason)
    shown = {
        "id": action.id,
        "name": action.name,
        "rule": action.rule,
        "target": action.target,
        "state": state,
    }
    shown |= {"summary": action.plan["summary"] if action.plan else "", "reason": action.reason or ""}
    tx.emit(action.agent, action.run_id, "action", shown)
    if state is S.FAILED and action.proposal["source"] is not None:
        signals.clear_mark(tx, action.agent, Observation.from_json(action.proposal["observation"]))
    if state is S.UNKNOWN:
        advice = f"Look at the target, then run: standwatch settle {action.id} applied (or failed)"
        body = f"{label(action)}\n{action.reason}\n{advice}"
        tx.tell(action.agent, action.run_id, f"{action.agent}: outcome unknown", body)
    elif state is S.ROLLED_BACK or (state is S.INEFFECTIVE and action.undo):
        news = "a change was rolled back" if state is S.ROLLED_BACK else "a change could not be taken back"
        tx.tell(action.agent, action.run_id, f"{action.agent}: {news}", f"{label(action)}\n{action.reason}")
    if not action.simulated:
        _update_record(tx, action)


def _update_record(tx: Tx, action: StoredAction) -> None:
    terms, ledger = Terms.of(action), StoredLedger(tx, action.agent)
    # One list is one outcome: its rejection counts once, and taking it back is not a second failure.
    taken_back_with_list = action.undo is not None and action.verification is None
    if (
        terms.on_failure
        or taken_back_with_list
        or (action.state in (S.REJECTED, S.EXPIRED) and not terms.last)
    ):
        return
    before = _record(ledger, action)
    alone = terms.earn_after is not None and before.has_earned(terms.edition, terms.earn_after)
    trusted = before.edition == terms.edition and (action.approved or alone)
    after = before.after(action.state, last_step=terms.last, trusted=trusted, took=tx.now - action.created)
    if after is before:
        return
    ledger.set_record(action.rule, after)
    if before.bad_in_a_row < terms.break_after <= after.bad_in_a_row:
        reason = f"{after.bad_in_a_row} actions in a row failed or did not help"
        tx.audit(
            ENGINE,
            "breaker_opened",
            agent=action.agent,
            run_id=action.run_id,
            subject=action.rule,
            reason=reason,
        )
        body = f"The rule {action.rule} is stopped: {reason}. To go on, run: standwatch reset {action.rule}"
        tx.tell(action.agent, action.run_id, f"{action.agent}: a rule is stopped", body)
    had_earned = bool(tx.get(f"autonomy:{action.agent}", action.rule))
    if had_earned and not after.good_in_a_row:
        reason = f"{action.name} on {action.target} ended as {action.state.replace('_', ' ')}"
        note_autonomy(tx, action.agent, action.rule, False, reason, run_id=action.run_id)
    elif not had_earned and terms.earn_after and after.has_earned(terms.edition, terms.earn_after):
        reason = f"its last {after.good_in_a_row} actions were approved and verified"
        note_autonomy(tx, action.agent, action.rule, True, reason, run_id=action.run_id)


def _close_list(tx: Tx, action: StoredAction) -> None:
    """Skip the steps that can no longer run, and after a failure start taking a workflow back."""
    terms, state = Terms.of(action), action.state
    goes_on = state in states.LETS_NEXT_STEP_START
    if action.unit == action.id or terms.on_failure or (state in states.OPEN and state is not S.UNKNOWN):
        return
    if (goes_on and not terms.last) or (action.undo is not None and action.verification is None):
        return
    lapsed_approval = state is S.EXPIRED and action.approved
    if state in (S.REJECTED, S.EXPIRED, S.CANCELLED, S.SKIPPED) and not lapsed_approval:
        return  # whoever did this moves every step
    steps = actions.of_unit(tx, action.unit)
    applied = [step for step in steps if step.changes and step.state in states.LANDED]
    take_back = state in states.WENT_BADLY and bool(applied)
    for step in steps:
        if (
            step.seq > action.seq
            and step.state in states.NOT_STARTED
            and not (take_back and _on_failure(step))
        ):
            why = (
                "nothing needs taking back"
                if _on_failure(step)
                else f"{action.name} is {state.replace('_', ' ')}"
            )
            move(tx, step, S.SKIPPED, why)
    for step in applied if take_back and terms.undo_on_failure else ():
        if step.state is S.APPLIED and step.plan and step.plan["undo"] is not None:
            move(tx, step, S.VERIFYING, f"{action.name} is {state.replace('_', ' ')}", undo="due")


def _on_failure(step: StoredAction) -> bool:
    return Terms.of(step).on_failure


def next_step(steps: Sequence[StoredAction]) -> StoredAction | None:
    """The step of one list that an executor can work on now, if any."""
    for step in reversed(steps):
        if step.state is S.VERIFYING and step.undo:
            return step
    first = next((step for step in steps if step.state in states.OPEN and step.state is not S.UNKNOWN), None)
    return first if first is not None and first.state in (S.PENDING, S.APPLYING) else None
