"""Records a person's approval or rejection. The API, the CLI and Prefect's form all call this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from standwatch.engine import views
from standwatch.engine.engine import Engine
from standwatch.engine.sweep import expire
from standwatch.engine.transitions import resume, send
from standwatch.model import ActionState as S
from standwatch.model import Proposal, Terms
from standwatch.people.access import Caller
from standwatch.policy import approval, naming
from standwatch.policy.machine import events
from standwatch.policy.machine.transition import label
from standwatch.store import actions, proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx


class NotFound(Exception):
    pass


class Conflict(Exception):
    """The request does not fit the state that things are in. The message says why."""


class NotAllowed(Conflict):
    """This person has no grant for it, or the action's `approval.by` does not name them."""


@dataclass(frozen=True)
class Decision:
    approve: bool
    by: str
    authenticated: bool = False
    reason: str | None = None
    only: Collection[str] | None = None
    """Action ids. Naming one step decides its whole proposal."""
    plan_hash: str | None = None
    shown: Mapping[str, str | None] | None = None
    """The plan hash of each action that a form showed. Others are left waiting."""
    groups: Collection[str] = ()
    accounts: Collection[str] = ()

    @classmethod
    def of(cls, caller: Caller, approve: bool, reason: str | None = None, **more: Any) -> Self:
        return cls(
            approve,
            caller.name,
            caller.authenticated,
            reason,
            groups=caller.groups,
            accounts=caller.accounts,
            **more,
        )


async def decide(engine: Engine, run_id: str, decision: Decision) -> None:
    """Decide what waits in one run. Raises NotFound or Conflict."""
    refusal = await engine.store.write(Commit.DECISION, lambda tx: record(tx, engine, run_id, decision))
    if refusal is not None:
        raise refusal


async def decide_proposals(
    engine: Engine, shown: Sequence[tuple[str, str | None]], decision: Decision
) -> list[tuple[Proposal | None, Exception | None]]:
    """Decide each proposal, given by its id and plan hash, by itself. Gives it as it now is, and any refusal."""

    def write(tx: Tx) -> list[tuple[Proposal | None, Exception | None]]:
        ids = [proposal_id for proposal_id, _ in shown]
        for run_id in {each.run_id for each in proposals.among(tx, ids)}:
            expire(tx, run_id)
        refusals = [record_one(tx, engine, *each, decision) for each in shown]
        now = {each.id: each for each in proposals.among(tx, ids)}
        return list(zip(map(now.get, ids), refusals, strict=True))

    return await engine.store.write(Commit.DECISION, write)


def record_one(
    tx: Tx, engine: Engine, proposal_id: str, plan_hash: str | None, decision: Decision
) -> Exception | None:
    """The caller has expired what is overdue in its run."""
    if (proposal := proposals.get(tx, proposal_id)) is None:
        return NotFound(f"there is no proposal {proposal_id}")
    if not proposal.waiting:
        found = ", ".join(dict.fromkeys(step.state.public for step in proposal.steps))
        last = next(reversed(proposal.decisions), None)
        by = ""
        if last is not None:
            by = f", after an approval by {last['by']}" if last["approve"] else f", by {last['by']}"
        return Conflict(f"the proposal is not waiting for approval: it is {found}{by}")
    if plan_hash not in (None, views.plan_hash(proposal)):
        return Conflict("plan_hash does not match what now waits. Look at the proposal again")
    return _decide(tx, engine, [proposal], decision)


def record(tx: Tx, engine: Engine, run_id: str, decision: Decision) -> Exception | None:
    """A refusal is returned, not raised, since an expiry that it found must still be committed."""
    if runs.get(tx, run_id) is None:
        return NotFound(f"there is no run {run_id}")
    expire(tx, run_id)
    chosen = _chosen(tx, run_id, decision)
    return chosen if isinstance(chosen, Exception) else _decide(tx, engine, chosen, decision)


def _decide(tx: Tx, engine: Engine, chosen: Sequence[Proposal], decision: Decision) -> Conflict | None:
    """The proposals all wait, in one run."""
    agent, run_id = chosen[0].agent, chosen[0].run_id
    terms = {each.id: approval.terms_now(each, engine.agents.get(agent)) for each in chosen}
    if decision.approve and (refusal := _reason_to_refuse(tx, chosen, decision, terms)):
        for proposal in chosen:
            note_refusal(tx, proposal, decision.by, str(refusal))
        return refusal
    moved = []
    for proposal in chosen:
        event = events.Decided(
            decision.approve,
            decision.by,
            decision.reason,
            decision.groups,
            terms[proposal.id],
            decision.accounts,
        )
        moved += send(tx, proposal, event)[1].moved
    told = {
        "status": "approved" if decision.approve else "rejected",
        "by": decision.by,
        "reason": decision.reason,
    }
    tx.emit(
        agent, run_id, "approval", told | {"actions": [step.id for each in chosen for step in each.waiting]}
    )
    if moved:
        resume(tx, run_id)
    return None


def note_refusal(tx: Tx, proposal: Proposal, by: str, reason: str) -> None:
    step = naming.main_step(proposal)
    about = {"run_id": proposal.run_id, "subject": label(step), "target": step.target}
    tx.audit(by, "approval_refused", agent=proposal.agent, reason=reason, **about)


def _chosen(tx: Tx, run_id: str, decision: Decision) -> list[Proposal] | Exception:
    chosen = waiting = proposals.waiting_in_run(tx, run_id)
    if (shown := decision.shown) is not None:
        chosen = [each for each in waiting if all(shown.get(s.id, "") == s.plan_hash for s in each.waiting)]
    if (only := decision.only) is not None:
        known = {step.id: step.state.public for each in proposals.of_run(tx, run_id) for step in each.steps}
        for wanted in only:
            if wanted not in known:
                return NotFound(f"the run has no action {wanted}")
            if known[wanted] is not S.AWAITING_APPROVAL:
                return Conflict(f"the action {wanted} is not waiting for approval: it is {known[wanted]}")
        chosen = [each for each in waiting if any(step.id in only for step in each.steps)]
    if not chosen:
        found = sorted(actions.counts(tx, run_id))
        detail = f"its actions are {', '.join(found)}" if found else f"it is {runs.need(tx, run_id).status}"
        return Conflict(
            "no action was chosen" if waiting else f"the run is not waiting for approval: {detail}"
        )
    accepted = {None, views.plan_hash(*chosen), views.plan_hash(*waiting)}
    if len(chosen) == 1 and not any(step.place for step in chosen[0].waiting):
        accepted |= {step.plan_hash for step in chosen[0].waiting}
    if decision.plan_hash not in accepted:
        return Conflict("plan_hash does not match what now waits. Look at the run again")
    return chosen


def _reason_to_refuse(
    tx: Tx, chosen: Sequence[Proposal], decision: Decision, terms: Mapping[str, Mapping[str, Terms]]
) -> Conflict | None:
    if any(each.proposer.casefold() == decision.by.casefold() for each in chosen if each.proposer):
        return NotAllowed(f"{decision.by} proposed this, so someone else must approve it")
    steps = [(each, step, terms[each.id][step.id]) for each in chosen for step in each.waiting]
    if any(step.changes for _, step, _ in steps) and (halt := StoredLedger(tx, chosen[0].agent).halt()):
        return Conflict(f"halted by {halt.by}, so nothing can be approved. The action keeps waiting")
    needed, who = max(own.people for *_, own in steps), (decision.by, decision.groups)
    named = next((own.by for *_, own in steps if own.by), None)
    if (needed > 1 or named) and not decision.authenticated:
        whom = f"{needed} different people" if needed > 1 else f"someone in {' or '.join(named or ())}"
        return Conflict(
            f"this needs {whom}, each known by a token or a sign-in, and {decision.by} is not. "
            "Give each a token, in STANDWATCH_TOKENS or an access file, to use in the console "
            "or with `standwatch approve`"
        )
    for proposal in chosen:
        if not any(own.admit(*who) for own in terms[proposal.id].values()):
            allowed = dict.fromkeys(name for own in terms[proposal.id].values() for name in own.by)
            return NotAllowed(f"only {' or '.join(allowed)} may approve {proposal.waiting[0].name}")
    if not any(approval.would_count(*each, *who, decision.accounts) for each in steps):
        lacking = approval.lacking(chosen[0], terms[chosen[0].id])
        others = f"{needed} different people" if not named else approval.in_words(lacking)
        return Conflict(f"{decision.by} has already approved this. It needs {others}")
    return None
