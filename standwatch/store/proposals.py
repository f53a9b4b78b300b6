"""Loads and saves proposals, each with all its steps."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from standwatch.model import ActionState, Code, Node, Observation, Place, Plan, Proposal, Step, Terms
from standwatch.policy import states
from standwatch.store.problems import problem_of
from standwatch.store.tables import ACTIONS, PROBLEMS, PROPOSALS
from standwatch.store.transaction import Tx, chunks

_STEP = tuple(each.name for each in dataclasses.fields(Step))
# In each of its actions' rows.
_REPEATED = ("run_id", "agent", "rule", "key", "sender", "simulated", "created")
_FIXED = (
    "source",
    "proposer",
    "reading",
    "edition",
    "approvers",
    "break_after",
    "earn_after",
    "retry_of",
    "incident",
    "alert",
)
_CHANGING = ("why", "freezes", "expires_at", "waits_on_problem", "decisions", "outcome", "retried_in")
_ALL = (
    sa.select(
        *(column for column in ACTIONS.c if column.name != "searched"),
        *PROPOSALS.c[("actions", "observation", "params", "terms", *_FIXED, *_CHANGING)],
        PROPOSALS.c.runbook.is_not(None).label("has_runbook"),
        PROBLEMS.c.status,
    )
    .join_from(ACTIONS, PROPOSALS, PROPOSALS.c.id == ACTIONS.c.proposal_id)
    .outerjoin(PROBLEMS, PROBLEMS.c.id == ACTIONS.c.problem)
    .order_by(ACTIONS.c.seq)
)
_BY_IDS = _ALL.where(ACTIONS.c.proposal_id.in_(sa.bindparam("ids", expanding=True)))
_OF_RUN = _ALL.where(ACTIONS.c.run_id == sa.bindparam("run"))
_OF_RUNS = _ALL.where(ACTIONS.c.run_id.in_(sa.bindparam("runs", expanding=True)))
_OPEN_IN_RUN = sa.select(ACTIONS.c.proposal_id).where(ACTIONS.c.run_id == sa.bindparam("run"), ACTIONS.c.open)
_OPEN_OF_RUN = _OF_RUN.where(ACTIONS.c.proposal_id.in_(_OPEN_IN_RUN))
_RUNBOOKS = sa.select(PROPOSALS.c.id, PROPOSALS.c.runbook).where(
    PROPOSALS.c.id.in_(sa.bindparam("ids", expanding=True))
)
_WAITS = PROPOSALS.c.waits_until.is_not(None)
_GONE = sa.exists().where(PROBLEMS.c.id == PROPOSALS.c.problem, PROBLEMS.c.status == "closed")
NEEDS_A_PERSON = _WAITS & ~(_GONE & PROPOSALS.c.waits_on_problem)
_LAST_COOLED = (
    sa.select(PROPOSALS.c.id, PROPOSALS.c.outcome)
    .join_from(ACTIONS, PROPOSALS, PROPOSALS.c.id == ACTIONS.c.proposal_id)
    .where(ACTIONS.c.problem == sa.bindparam("problem"), ACTIONS.c.cooled_at.is_not(None))
    .order_by(ACTIONS.c.cooled_at.desc())
    .limit(1)
)
_OVERDUE = sa.select(PROPOSALS.c.run_id).where(
    PROPOSALS.c.waits_until <= sa.bindparam("now"),
    PROPOSALS.c.agent.in_(sa.bindparam("agents", expanding=True)),
)
_UPDATE, _UPDATE_STEP = (
    each.update().where(each.c.id == sa.bindparam("row")) for each in (PROPOSALS, ACTIONS)
)
_INSERT, _INSERT_STEP = PROPOSALS.insert().inline(), ACTIONS.insert().inline()


def add(tx: Tx, new: Sequence[Proposal]) -> None:
    rows, steps = [], []
    for proposal in new:
        row = (
            _shared(proposal) | proposal.to_json() | _values(proposal, ("id", *_FIXED)) | _changing(proposal)
        )
        row["terms"] = dict(proposal.terms) or None
        row |= {"decided_in": proposal.run_id, "runbook": proposal.runbook and proposal.runbook.to_json()}
        rows.append({column.name: row[column.name] for column in PROPOSALS.c})
        steps += _new_rows(proposal, proposal.steps)
    if new:
        tx.execute(_INSERT, rows)
        tx.execute(_INSERT_STEP, steps)


def save(tx: Tx, before: Proposal, after: Proposal) -> None:
    """Write what differs. `before` must have been read in this transaction."""
    pairs = [(_UPDATE, after.id, _changing(before), _changing(after))]
    known = {step.id: step for step in before.steps}
    for new in after.steps:
        if (old := known.get(new.id, new)) is not new:
            was, now = _step_row(old), _step_row(new)
            if old.plan is not new.plan or old.target != new.target:
                was["searched"], now["searched"] = _searched(before, old), _searched(after, new)
            pairs.append((_UPDATE_STEP, new.id, was, now))
    if added := [step for step in after.steps if step.id not in known]:
        tx.execute(_INSERT_STEP, _new_rows(after, added))
    if after.runbook and after.runbook is not before.runbook:
        tx.execute(_UPDATE, {"row": after.id, "runbook": after.runbook.to_json()})
    if after.run_id != before.run_id:
        for column in (PROPOSALS.c.id, ACTIONS.c.proposal_id):
            tx.execute(column.table.update().where(column == after.id).values(run_id=after.run_id))
    for statement, row, was, now in pairs:
        if changed := {name: value for name, value in now.items() if value != was[name]}:
            tx.defer(statement, row, changed)
    tx.known["proposal", after.id] = after
    tx.known.pop(("problem", problem_of(after.agent, after.rule, after.key)), None)
    for step in (*before.steps, *after.steps):
        tx.known.pop(("target", step.target), None)


def get(tx: Tx, proposal_id: str) -> Proposal | None:
    if ("proposal", proposal_id) not in tx.known:
        wanted, tx.expected = tx.expected | {proposal_id}, set()
        among(tx, wanted)
    return tx.known.get(("proposal", proposal_id))


def not_begun(tx: Tx) -> list[Proposal]:
    """Those that this transaction holds and that have a step to start. What is read for one is read for all."""
    held = (each for (kind, _), each in tx.known.items() if kind == "proposal")
    return [each for each in held if any(step.state is ActionState.PENDING for step in each.steps)]


def among(tx: Tx, ids: Collection[str]) -> list[Proposal]:
    """Oldest first."""
    return _load(tx, _BY_IDS, {"ids": list(ids)}) if ids else []


def with_step(tx: Tx, action_id: str) -> Proposal | None:
    return get(
        tx, tx.execute(sa.select(ACTIONS.c.proposal_id).where(ACTIONS.c.id == action_id)).scalar() or ""
    )


def with_steps(tx: Tx, action_ids: Collection[str]) -> list[Proposal]:
    owners = sa.select(ACTIONS.c.proposal_id).where(ACTIONS.c.id.in_(action_ids))
    return among(tx, set(tx.execute(owners).scalars()))


def of_run(tx: Tx, run_id: str) -> list[Proposal]:
    return _load(tx, _OF_RUN, {"run": run_id})


def by_run(tx: Tx, run_ids: Collection[str]) -> dict[str, list[Proposal]]:
    found: dict[str, list[Proposal]] = {run_id: [] for run_id in run_ids}
    for proposal in _load(tx, _OF_RUNS, {"runs": list(run_ids)}):
        found[proposal.run_id].append(proposal)
    return found


def origin(tx: Tx, proposal: Proposal, step: Step) -> tuple[Proposal, Step]:
    """Where a step's change was made: for one that a retry has taken over, in an earlier run if that is kept."""
    for earlier in of_run(tx, proposal.retry_of) if step.carried and proposal.retry_of else ():
        for each in earlier.steps:
            if earlier.retried_in == proposal.run_id and (each.action, each.plan) == (step.action, step.plan):
                return origin(tx, earlier, each)
    return proposal, step


def decided_in(tx: Tx, run_id: str) -> list[Proposal]:
    """What the run proposed, even if another has since taken it over."""
    return among(
        tx, tx.execute(sa.select(PROPOSALS.c.id).where(PROPOSALS.c.decided_in == run_id)).scalars().all()
    )


def runs_of(tx: Tx, ids: Collection[str]) -> set[str]:
    """Those that proposed them, and those that carry them."""
    query = sa.select(PROPOSALS.c.decided_in, PROPOSALS.c.run_id)
    return {
        run
        for part in chunks(ids)
        for row in tx.execute(query.where(PROPOSALS.c.id.in_(part)))
        for run in row
    }


def any_waits(tx: Tx, topic: str) -> bool:
    """Of the proposal with this id, or of those in the incident."""
    own = (PROPOSALS.c.id == topic) | (PROPOSALS.c.incident == topic)
    return bool(tx.execute(sa.select(sa.exists().where(own, _WAITS))).scalar())


def last_verified(tx: Tx, like: Proposal) -> Proposal | None:
    """The proposal that last started this one's problem's cooldown, if it was verified."""
    found = tx.execute(_LAST_COOLED, {"problem": problem_of(like.agent, like.rule, like.key)}).first()
    return get(tx, found.id) if found and found.outcome == ActionState.VERIFIED else None


def observed_since(tx: Tx, proposal: Proposal) -> list[Observation]:
    """What the latest other proposals for the same problem saw. While this one was open, they were blocked."""
    same = ACTIONS.c.problem == problem_of(proposal.agent, proposal.rule, proposal.key)
    ids = sa.select(ACTIONS.c.proposal_id).where(same, ACTIONS.c.created + 0 >= proposal.created)
    query = sa.select(PROPOSALS.c.observation).where(PROPOSALS.c.id.in_(ids), PROPOSALS.c.id != proposal.id)
    return [
        Observation.from_json(each)
        for each in tx.execute(query.order_by(PROPOSALS.c.created.desc()).limit(200)).scalars()
    ]


def open_in_run(tx: Tx, run_id: str) -> list[Proposal]:
    return _load(tx, _OPEN_OF_RUN, {"run": run_id})


def waiting_in_run(tx: Tx, run_id: str) -> list[Proposal]:
    return among(
        tx, tx.execute(sa.select(PROPOSALS.c.id).where(PROPOSALS.c.run_id == run_id, _WAITS)).scalars().all()
    )


def waiting_answers(tx: Tx, agent: str) -> list[Proposal]:
    """Outside agents' answers to an alert that wait for approval."""
    own = PROPOSALS.c.agent + "" == agent, PROPOSALS.c.proposer.is_not(None), PROPOSALS.c.alert.is_not(None)
    return among(tx, tx.execute(sa.select(PROPOSALS.c.id).where(_WAITS, *own)).scalars().all())


def queue(
    tx: Tx, agent: str | None, run_id: str | None, limit: int, agents: Collection[str] | None = None
) -> tuple[list[Proposal], int]:
    """The proposals that need a person's decision, soonest to expire first, and how many there are in all."""
    waits = sa.select(PROPOSALS.c.id).where(NEEDS_A_PERSON)
    waits = waits if agent is None else waits.where(PROPOSALS.c.agent + "" == agent)
    waits = waits if agents is None else waits.where((PROPOSALS.c.agent + "").in_(agents))
    waits = waits if run_id is None else waits.where(PROPOSALS.c.run_id == run_id)
    place = sa.select(sa.func.min(ACTIONS.c.seq)).where(ACTIONS.c.proposal_id == PROPOSALS.c.id)
    ids = (
        tx.execute(waits.order_by(PROPOSALS.c.waits_until, place.scalar_subquery()).limit(limit))
        .scalars()
        .all()
    )
    total = tx.execute(sa.select(sa.func.count()).select_from(waits.subquery())).scalar_one()
    return sorted(among(tx, ids), key=lambda each: each.expires_at or 0), total


def queued_actions(tx: Tx) -> dict[str, int]:
    """For each agent, how many actions need a person's decision."""
    own = ACTIONS.alias()
    query = sa.select(PROPOSALS.c.agent, sa.func.count()).join(own, own.c.proposal_id == PROPOSALS.c.id)
    query = query.where(NEEDS_A_PERSON, own.c.state + "" == ActionState.AWAITING_APPROVAL.value)
    return dict(tx.execute(query.group_by(PROPOSALS.c.agent)).all())


def runs_overdue(tx: Tx, agents: Collection[str]) -> set[str]:
    """The runs with a proposal that has waited for approval for too long."""
    return set(tx.execute(_OVERDUE.limit(500), {"now": tx.now, "agents": list(agents)}).scalars())


def _load(tx: Tx, query: sa.Executable, parameters: Mapping[str, Any]) -> list[Proposal]:
    found: dict[str, list[Mapping[Any, Any]]] = {}
    for row in tx.execute(query, parameters).mappings().all():
        found.setdefault(row["proposal_id"], []).append(row)
    grouped = [
        name for name, rows in found.items() if rows[0]["has_runbook"]
    ]  # read once, not with each step
    runbooks = {
        row.id: row.runbook for part in chunks(grouped) for row in tx.execute(_RUNBOOKS, {"ids": part})
    }
    made = [_proposal(rows, runbooks.get(name)) for name, rows in found.items()]
    tx.known.update((("proposal", each.id), each) for each in made)
    return made


def _proposal(rows: Sequence[Mapping[str, Any]], stored: Mapping[str, Any] | None) -> Proposal:
    row, runbook = rows[0], Node.from_json(stored) if stored else None
    if runbook is not None:  # a step that was added later is out of order
        by_id = {each["id"]: each for each in rows}
        rows = [by_id[each] for each in runbook.step_ids()]
    return Proposal(
        **{
            name: row[name]
            for name in (*_REPEATED, *_FIXED, "why", "expires_at", "waits_on_problem", "retried_in", "params")
        },
        runbook=runbook,
        freezes=row["freezes"],
        terms={name: Terms(people, tuple(by)) for name, (people, by) in (row["terms"] or {}).items()},
        id=row["proposal_id"],
        problem_status=row["status"] or "unknown",
        actions=tuple(row["actions"]),
        observation=Observation.from_json(row["observation"]),
        steps=tuple(map(_step, rows)),
        decisions=tuple(row["decisions"]),
        outcome=row["outcome"] and ActionState(row["outcome"]),
    )


def _step(row: Mapping[str, Any]) -> Step:
    values = {name: row[name] for name in _STEP}
    values |= {"state": ActionState(row["state"]), "code": row["code"] and Code(row["code"])}
    values["plan"] = row["plan"] and Plan(**row["plan"])
    values["place"] = row["place"] and Place(**row["place"])
    values["carried"] = row["carried"] and ActionState(row["carried"])
    return Step(**values)


def _step_row(step: Step) -> dict[str, Any]:
    plan = step.plan and _values(step.plan, Plan.__slots__)
    place = step.place and _values(step.place, Place.__slots__)
    return vars(step) | {"plan": plan, "place": place, "open": step.state in states.OPEN}


def _new_rows(proposal: Proposal, steps: Sequence[Step]) -> list[dict[str, Any]]:
    shared = _shared(proposal) | {"proposal_id": proposal.id}
    return [shared | _step_row(step) | {"searched": _searched(proposal, step)} for step in steps]


def _searched(proposal: Proposal, step: Step) -> str:
    """A label is written as `name=value`, so either half finds it too."""
    seen = proposal.observation
    parts = [f"{step.name} on {step.target}", proposal.rule, step.plan.summary if step.plan else ""]
    parts += [step.place.runbook if step.place else "", seen.name, *map("=".join, seen.labels.items())]
    return "\n".join(filter(None, parts)).casefold()


def _shared(proposal: Proposal) -> dict[str, Any]:
    return _values(proposal, _REPEATED) | {"problem": problem_of(proposal.agent, proposal.rule, proposal.key)}


def _changing(proposal: Proposal) -> dict[str, Any]:
    changes = [step for step in proposal.steps if step.changes and not proposal.simulated]
    tried = any(step.spent_at is not None or step.state is ActionState.FAILED for step in changes)
    asked = proposal.freezes is not None or any(step.approved for step in changes)
    verified = [step.updated for step in changes if step.state is ActionState.VERIFIED]
    return _values(proposal, _CHANGING) | {
        "waits_until": proposal.expires_at if proposal.waiting else None,
        "tried": ("asked" if asked else "alone") if tried else None,
        "verified_after": max(verified) - proposal.created if verified else None,
    }


def _values(value: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}
