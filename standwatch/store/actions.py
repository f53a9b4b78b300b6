"""Queries over single actions. `store.proposals` loads and saves them with their proposals."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from standwatch.model import ActionState as S
from standwatch.model import Code, Plan, Proposal, Step
from standwatch.policy import states
from standwatch.policy.outcomes import Outcome, of_state
from standwatch.store import locks, proposals
from standwatch.store.tables import ACTIONS, RUNS, StoredAction
from standwatch.store.transaction import Tx, chunks

_IN_RUN = ACTIONS.c.run_id == sa.bindparam("run")
_OPEN_STEPS = sa.select(*ACTIONS.c["proposal_id", "state", "rule"]).where(_IN_RUN, ACTIONS.c.open)
_COUNTS = sa.select(ACTIONS.c.state, sa.func.count()).where(_IN_RUN).group_by(ACTIONS.c.state)
CHECKS_AT_ONCE = 500
_TO_CHECK = (
    ACTIONS.select()
    .where(ACTIONS.c.check_at <= sa.bindparam("now"))
    .where((ACTIONS.c.agent + "").in_(sa.bindparam("agents", expanding=True)))
    .order_by(ACTIONS.c.check_at)
    .limit(CHECKS_AT_ONCE)
)
_FAILS_RUN = (ACTIONS.c.state.in_(sorted(states.FAILS_RUN)) | ACTIONS.c.left_in_place) & ~ACTIONS.c.excused
_FAILURES = sa.select(
    sa.func.count().filter(ACTIONS.c.left_in_place), sa.func.count().filter(_FAILS_RUN)
).where(_IN_RUN)
_TO_ROLL_BACK = sa.select(ACTIONS.c.run_id, ACTIONS.c.agent).where(
    ACTIONS.c.state.in_([S.ROLLBACK_PENDING, S.ROLLING_BACK]),
    (ACTIONS.c.agent + "").in_(sa.bindparam("agents", expanding=True)),
    ~sa.exists().where(RUNS.c.id == ACTIONS.c.run_id, RUNS.c.lease_until + 0 > sa.bindparam("now")),
)
_BUSY = sa.select(ACTIONS.c.target, ACTIONS.c.id).where(
    ACTIONS.c.target.in_(sa.bindparam("targets", expanding=True)), ACTIONS.c.busy_until > sa.bindparam("now")
)


def shown_as(public: S) -> list[S]:
    return [state for state in S if state.public is public]


def open_steps(tx: Tx, run_id: str) -> "Sequence[sa.Row[*tuple[Any, ...]]]":
    """The `proposal_id`, `state` and `rule` of each open action."""
    return tx.execute(_OPEN_STEPS, {"run": run_id}).all()


def counts(tx: Tx, run_id: str) -> Counter[S]:
    """By public state."""
    found: Counter[S] = Counter()
    for state, count in tx.execute(_COUNTS, {"run": run_id}):
        found[S(state).public] += count
    return found


def count_by_run(tx: Tx, run_ids: Collection[str]) -> Counter[str]:
    query = sa.select(ACTIONS.c.run_id, sa.func.count()).where(ACTIONS.c.run_id.in_(run_ids))
    return Counter(dict(tx.execute(query.group_by(ACTIONS.c.run_id)).all()))


def failures(tx: Tx, run_id: str) -> tuple[int, bool]:
    """How many of the run's changes are left in place, and whether any step `fails_its_run`."""
    left, failing = tx.execute(_FAILURES, {"run": run_id}).one()
    return left, failing > 0


def runs_to_roll_back(tx: Tx, agents: Collection[str]) -> dict[str, str]:
    """Those with a rollback to make or to recover, and no executor, each with its agent."""
    return dict(tx.execute(_TO_ROLL_BACK, {"now": tx.now, "agents": list(agents)}).all())


def proposals_with(tx: Tx, among: Collection[str] | None, public: S, limit: int) -> list[str]:
    """The oldest proposals that have an action in this state."""
    query = sa.select(ACTIONS.c.proposal_id).where(ACTIONS.c.state.in_(shown_as(public)))
    query = query if among is None else query.where((ACTIONS.c.agent + "").in_(among))
    return list(tx.execute(query.order_by(ACTIONS.c.seq).limit(limit)).scalars())


def count_by_agent(tx: Tx, public: S) -> dict[str, int]:
    query = sa.select(ACTIONS.c.agent, sa.func.count()).where(ACTIONS.c.state.in_(shown_as(public)))
    return dict(tx.execute(query.group_by(ACTIONS.c.agent)).all())


class Span(NamedTuple):
    states: Counter[S]
    outcomes: Counter[Outcome]


def outcomes(tx: Tx, agent: str, start: float, step: float, count: int) -> list[Span]:
    """For each of `count` spans of `step` seconds: how the actions that were proposed in it stand."""
    span = sa.func.floor((ACTIONS.c.created - start) / step).label("span")
    within = (ACTIONS.c.agent == agent, ACTIONS.c.created >= start, ACTIONS.c.created < start + step * count)
    rows = sa.select(span, *ACTIONS.c["state", "changes", "code"]).where(*within).subquery()
    found = [Span(Counter(), Counter()) for _ in range(count)]
    for index, state, changes, code, number in tx.execute(
        sa.select(*rows.c, sa.func.count()).group_by(*rows.c)
    ):
        own = found[min(int(index), count - 1)]
        own.states[S(state).public] += number
        own.outcomes[of_state(S(state), changes=changes, recurred=code == Code.RECURRED)] += number
    return found


def to_check(tx: Tx, agents: Collection[str]) -> list[StoredAction]:
    """Those whose verification is due to look again, whose wait is over, or whose alert may be back."""
    return tx.all(StoredAction, _TO_CHECK, {"now": tx.now, "agents": list(agents)})


def postpone_checks(tx: Tx, ids: Collection[str], until: float | None) -> None:
    tx.execute(ACTIONS.update().where(ACTIONS.c.id.in_(ids)).values(check_at=until))


def target_is_busy(tx: Tx, step: Step) -> bool:
    """For a write that may begin the step. A no holds until its commit."""
    if ("target", step.target) not in tx.known:
        others = (each for proposal in proposals.not_begun(tx) for each in proposal.steps if each.changes)
        targets = [
            each for each in {step.target, *(s.target for s in others)} if ("target", each) not in tx.known
        ]
        postgres = tx.connection.dialect.name == "postgresql"
        held = locks.targets_held_by_others(tx.connection, targets) if postgres else ()
        changing = _changing(tx, targets)
        tx.known.update((("target", each), {""} if each in held else changing[each]) for each in targets)
    return bool(tx.known["target", step.target] - {step.id})


def target_is_being_changed(tx: Tx, step: Step) -> bool:
    """By another step. It takes no lock."""
    return bool(_changing(tx, [step.target])[step.target] - {step.id})


def _changing(tx: Tx, targets: Collection[str]) -> defaultdict[str, set[str]]:
    """The ids of the steps whose calls to each target are under way."""
    found = defaultdict(set)
    for part in chunks(targets):
        for target, step_id in tx.execute(_BUSY, {"targets": part, "now": tx.now}).all():
            found[target].add(step_id)
    return found


def later_change(tx: Tx, proposal: Proposal, step: Step) -> str | None:
    """The run in which another proposal has since done the same to this step's target, if that may stand."""
    same = (
        ACTIONS.c.agent == proposal.agent,
        ACTIONS.c.target == step.target,
        ACTIONS.c.action == step.action,
    )
    stands = (
        ACTIONS.c.spent_at > (step.spent_at or step.updated),
        ACTIONS.c.state + "" != S.ROLLED_BACK.value,
        ~ACTIONS.c.simulated,
    )
    query = sa.select(ACTIONS.c.run_id).where(*same, *stands, ACTIONS.c.proposal_id + "" != proposal.id)
    return tx.execute(query.limit(1)).scalar()


def earlier_plans(tx: Tx, agent: str, step: Step, other_types: Collection[str] = ()) -> list[Plan]:
    """Of earlier actions of the same type that may yet land: the agent's, and others' on a shared target."""
    own = ACTIONS.alias()
    earlier = ACTIONS.c.seq < sa.select(own.c.seq).where(own.c.id == step.id).scalar_subquery()
    may_land = ACTIONS.c.state.in_([S.PENDING, S.AWAITING_APPROVAL, S.APPLYING, *shown_as(S.UNKNOWN)])
    query = sa.select(ACTIONS.c.agent, ACTIONS.c.plan).where(
        may_land, ACTIONS.c.type.in_([step.type, *other_types]), earlier
    )
    found = [(whose, Plan(**plan)) for whose, plan in tx.execute(query.order_by(ACTIONS.c.seq)) if plan]
    return [
        plan
        for whose, plan in found
        if whose == agent or (isinstance(plan.change, dict) and plan.change.get("shared"))
    ]
