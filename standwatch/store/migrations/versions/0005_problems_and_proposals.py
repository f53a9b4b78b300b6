"""Tables for problems and proposals, reason codes, a rollback's own states, and `due` as two columns."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Row = Mapping[Any, Any]
_FLAGS = ("must_wait", "on_failure", "excused", "taken_back", "left_in_place")
_NEW_COLUMNS: list[tuple[str, str, Any, Any]] = [
    ("readings", "sender", sa.Text(), None),
    ("runs", "shown", sa.Boolean(), sa.false()),
    ("runs", "continued_in", sa.Text(), None),
    ("runs", "failures", sa.Integer(), "0"),
    ("alerts", "ended", sa.Float(), None),
    ("alerts", "fired", sa.Boolean(), sa.true()),
    ("alerts", "changes", sa.Integer(), "0"),
    ("actions", "code", sa.Text(), None),
    ("actions", "workflow_step", sa.Integer(), None),
    ("actions", "place", sa.JSON(), None),
    ("actions", "undecided", sa.Text(), ""),
    ("actions", "carried", sa.Text(), None),
    ("actions", "sent", sa.Boolean(), sa.true()),
    *(("actions", flag, sa.Boolean(), sa.false()) for flag in _FLAGS),
]
_IN_PROGRESS = ("pending", "awaiting_approval", "applying", "verifying")
_ROLLBACK_STATES = {"verifying": "rollback_pending", "unknown": "rollback_unknown"}
# For each state: a phrase of schema 0004's reasons, and its code. The empty phrase matches any reason.
_CODES = {
    "blocked": {
        "an earlier action for this": "open_action",
        "an action for this problem": "open_action",
        "halted by": "halt",
        "the agent is now in simulation": "simulation_mode",
        **{f"{guard}:": guard for guard in ("cooldown", "budget", "freeze", "breaker")},
        "": "limit",
    },
    "awaiting_approval": {
        "in manual mode": "manual_mode",
        "the agent is in manual": "manual_mode",
        "the rule has": "not_earned",
        "restored from": "restored",
        "": "approval_required",
    },
    "stale": {"the alert ": "problem_gone", "the problem has gone": "problem_gone", "": "target_moved"},
    "expired": {"nobody": "not_approved", "": "approval_lapsed"},
    "failed": {
        "settled by": "by_person",
        "could not plan": "plan_failed",
        "cannot evaluate": "bad_arguments",
        "bad arguments": "bad_arguments",
        "internal error": "internal_error",
        "": "target_error",
    },
    "unknown": {"restored from": "restored", "the process stopped": "interrupted", "": "no_answer"},
    "unverified": {"restored from": "restored", "": "no_data"},
    **{state: {"": "by_person"} for state in ("rejected", "cancelled")},
    **{state: {"": "problem_remains"} for state in ("ineffective", "rolled_back")},
    "skipped": {"": "other_step"},
}


def upgrade() -> None:
    connection = op.get_bind()
    _change_view(connection)
    _split_due()
    for table, name, kind, default in _NEW_COLUMNS:
        op.add_column(
            f"standwatch_{table}", sa.Column(name, kind, nullable=default is None, server_default=default)
        )
    op.execute("UPDATE standwatch_runs SET shown = true WHERE status = 'awaiting_approval'")
    problems, members, proposals = _create_tables()
    op.drop_index("standwatch_actions_by_unit", "standwatch_actions")
    op.execute("ALTER TABLE standwatch_actions RENAME COLUMN unit TO proposal_id")
    op.create_index("standwatch_actions_by_proposal_id", "standwatch_actions", ["proposal_id"])
    _fill(connection, problems, members, proposals)
    _complete_records(connection)
    for column in ("terms", "proposal", "approvals", "undo", "expires_at"):
        op.execute(f"ALTER TABLE standwatch_actions DROP COLUMN {column}")


def _change_view(connection: sa.Connection) -> None:
    """The view of 0003 selects every column of the actions. It keeps its columns and the public states."""
    postgres = connection.dialect.name == "postgresql"
    text = "{} ->> '{}'" if postgres else "json_extract({}, '$.{}')"
    state = """CASE WHEN a.state IN ('rollback_pending', 'rolling_back') THEN 'verifying'
        WHEN a.state = 'rollback_unknown' THEN 'unknown' ELSE a.state END"""
    action = f"""'id', a.id, 'name', a.name, 'target', a.target, 'state', {state}, 'reason', a.reason,
        'summary', {text.format("a.plan", "summary")}, 'receipt', {text.format("a.receipt", "summary")}"""
    if postgres:
        created_at, actions = (
            "to_timestamp(r.created)",
            f"coalesce(json_agg(json_build_object({action}) ORDER BY a.seq), '[]')",
        )
    else:
        created_at, actions = "datetime(r.created, 'unixepoch')", f"json_group_array(json_object({action}))"
        connection.exec_driver_sql("DROP VIEW standwatch_agent_logs")
    connection.exec_driver_sql(f"""
        CREATE {"OR REPLACE" if postgres else ""} VIEW standwatch_agent_logs AS
        SELECT r.seq, r.id AS run_id, r.agent, r.created AS ts, {created_at} AS created_at, r."trigger", r.status,
               r.result, {text.format("r.report", "text")} AS report,
               (SELECT {actions} FROM (SELECT seq, id, name, target, state, reason, plan, receipt
                                       FROM standwatch_actions WHERE run_id = r.id ORDER BY seq) a) AS actions
        FROM standwatch_runs r
        ORDER BY r.seq DESC""")


def _split_due() -> None:
    op.drop_index("standwatch_runs_by_due", "standwatch_runs")
    op.execute("ALTER TABLE standwatch_runs RENAME COLUMN due TO ready_at")
    op.execute("ALTER TABLE standwatch_runs RENAME COLUMN parked TO released")
    op.add_column("standwatch_runs", sa.Column("lease_until", sa.Float()))
    op.execute("UPDATE standwatch_runs SET lease_until = ready_at, ready_at = NULL WHERE holder IS NOT NULL")
    for column in ("ready_at", "lease_until"):
        _partial_index("runs", [column], f"{column} IS NOT NULL")


def _create_tables() -> tuple[sa.Table, sa.Table, sa.Table]:
    def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name in names]

    problems = op.create_table(
        "standwatch_problems",
        *required(sa.Text(), "id", "agent", "rule", "key", "status"),
        *required(sa.Float(), "since"),
        sa.PrimaryKeyConstraint("id"),
    )
    _partial_index("problems", ["agent", "rule"], "status = 'open'")
    members = op.create_table(
        "standwatch_problem_members",
        *required(sa.Text(), "problem", "member"),
        *required(sa.Float(), "heard"),
        *required(sa.Boolean(), "no_data"),
        sa.PrimaryKeyConstraint("problem", "member"),
    )
    for columns in (["member"], ["problem", "heard"]):
        op.create_index(
            f"standwatch_problem_members_by_{'_'.join(columns)}", "standwatch_problem_members", columns
        )
    proposals = op.create_table(
        "standwatch_proposals",
        *required(sa.Text(), "id", "run_id", "decided_in", "agent", "problem", "why", "edition"),
        *required(sa.Integer(), "approvers", "break_after"),
        *required(sa.Float(), "created"),
        *(sa.Column(name, sa.JSON()) for name in ("actions", "observation", "params", "decisions")),
        *(sa.Column(name, sa.Text()) for name in ("source", "sender", "outcome", "retry_of", "retried_in")),
        sa.Column("runbook", sa.JSON(none_as_null=True)),
        *required(sa.Boolean(), "waits_on_problem"),
        *(sa.Column(name, sa.Float()) for name in ("expires_at", "waits_until")),
        sa.Column("earn_after", sa.Integer()),
        sa.Column("reading", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    for column in ("run_id", "decided_in"):
        op.create_index(f"standwatch_proposals_by_{column}", "standwatch_proposals", [column])
    _partial_index("proposals", ["waits_until"], "waits_until IS NOT NULL")
    return problems, members, proposals


def _partial_index(table: str, columns: list[str], where: str) -> None:
    name, only = f"standwatch_{table}_by_{'_'.join(columns)}", sa.text(where)
    op.create_index(name, f"standwatch_{table}", columns, sqlite_where=only, postgresql_where=only)


def _fill(connection: sa.Connection, problems: sa.Table, members: sa.Table, proposals: sa.Table) -> None:
    actions = sa.Table("standwatch_actions", sa.MetaData(), autoload_with=connection)
    alerts = {row.id: row for row in connection.execute(sa.text("SELECT * FROM standwatch_alerts"))}
    found: dict[str, Row] = {}
    heard: dict[tuple[str, str], float] = {}
    for lists in _lists(connection, actions):
        connection.execute(proposals.insert(), [_proposal(steps) for steps in lists])
        changed = [{"row": step["seq"], **new} for steps in lists for step in steps if (new := _step(step))]
        if changed:
            connection.execute(actions.update().where(actions.c.seq == sa.bindparam("row")), changed)
        for steps in lists:
            first, seen = steps[0], steps[0]["proposal"]["observation"]
            member, tracked = (
                f"{first['agent']}/{seen['identity']}",
                seen["alert"] and seen["status"] == "firing",
            )
            alert, is_open = alerts.get(member), any(step["open"] for step in steps)
            if tracked and first["proposal"]["source"] and (alert.status == "firing" if alert else is_open):
                heard[first["problem"], member] = alert.updated if alert else first["created"]
            # A polled problem is `unknown` until its source is next read.
            names = {
                "id": first["problem"],
                "agent": first["agent"],
                "rule": first["rule"],
                "key": first["key"],
            }
            found[first["problem"]] = names | {
                "status": "closed" if tracked else "unknown",
                "since": first["created"],
            }
    for problem, _ in heard:
        found[problem] = {**found[problem], "status": "open"}
    op.bulk_insert(problems, [dict(each) for each in found.values()])
    op.bulk_insert(
        members, [{"problem": p, "member": m, "heard": at, "no_data": False} for (p, m), at in heard.items()]
    )


def _complete_records(connection: sa.Connection) -> None:
    """Rules' records lacked these outcomes. They are counted from the proposals that retention has left."""
    values = sa.table("standwatch_values", sa.column("scope"), sa.column("key"), sa.column("value", sa.JSON))
    counts = sa.text("""
        SELECT p.agent, a.rule, p.outcome, count(DISTINCT p.id)
        FROM standwatch_proposals p JOIN standwatch_actions a ON a.proposal_id = p.id
        WHERE p.outcome IN ('applied', 'stale', 'cancelled') AND NOT a.simulated GROUP BY 1, 2, 3""")
    for agent, rule, outcome, count in connection.execute(counts).all():
        own = (values.c.scope == f"record:{agent}", values.c.key == rule)
        if record := connection.execute(sa.select(values.c.value).where(*own)).scalar():
            connection.execute(values.update().where(*own).values(value=record | {outcome: count}))


def _lists(connection: sa.Connection, actions: sa.Table) -> Iterator[list[list[Row]]]:
    """The steps of each proposal, a page at a time. Those of one proposal have consecutive numbers."""
    runs = sa.table("standwatch_runs", sa.column("id"), sa.column("by"))
    audit = sa.table("standwatch_audit", *map(sa.column, ("run_id", "action_id", "event", "actor")))
    rejection = sa.select(audit.c.actor).where(
        audit.c.run_id == actions.c.run_id, audit.c.action_id == actions.c.id, audit.c.event == "rejected"
    )
    rejected_by = sa.case((actions.c.state == "rejected", rejection.limit(1).scalar_subquery()))
    query = sa.select(actions, runs.c.by, rejected_by.label("rejected_by")).order_by(actions.c.seq)
    query, after = query.outerjoin(runs, runs.c.id == actions.c.run_id), 0
    while rows := list(connection.execute(query.where(actions.c.seq > after).limit(2000)).mappings()):
        rest = query.where(
            actions.c.proposal_id == rows[-1]["proposal_id"], actions.c.seq + 0 > rows[-1]["seq"]
        )
        rows += connection.execute(rest).mappings()
        after = rows[-1]["seq"]
        yield [list(steps) for _, steps in itertools.groupby(rows, lambda row: row["proposal_id"])]


def _proposal(steps: Sequence[Row]) -> dict[str, Any]:
    first, terms = steps[0], steps[0]["terms"]
    decisions: dict[tuple[str, bool], dict[str, Any]] = {}
    for step in steps:
        given = [each | {"approve": True} for each in step["approvals"]]
        if step["rejected_by"]:
            given.append(
                {"by": step["rejected_by"], "at": step["updated"], "reason": step["reason"], "approve": False}
            )
        for each in given:
            decision: dict[str, Any] = {key: each[key] for key in ("by", "at", "approve", "reason")} | {
                "plans": {}
            }
            decisions.setdefault((each["by"], each["approve"]), decision)["plans"][step["id"]] = step[
                "plan_hash"
            ]
    expires_at = max(filter(None, (step["expires_at"] for step in steps)), default=None)
    return {
        **{key: first[key] for key in ("run_id", "agent", "problem", "created")},
        **{key: first["proposal"][key] for key in ("actions", "source", "observation", "params")},
        **{key: terms[key] for key in ("edition", "approvers", "break_after")},
        "id": first["proposal_id"],
        "decided_in": first["run_id"],
        "why": steps[-1]["proposal"]["why"],
        "sender": first["by"],
        "earn_after": max(filter(None, (step["terms"]["earn_after"] for step in steps)), default=None),
        "expires_at": expires_at,
        "waits_until": expires_at if any(step["state"] == "awaiting_approval" for step in steps) else None,
        "waits_on_problem": first["state"] == "awaiting_approval",
        "runbook": _runbook(steps),
        "decisions": list(decisions.values()),
        "outcome": _outcome(steps),
    }


def _runbook(steps: Sequence[Row]) -> dict[str, Any] | None:
    """A list of actions, in which each workflow package is a group."""
    parts: list[dict[str, Any]] = []
    for step in steps:
        leaf, terms = {"kind": "step", "step": step["id"]}, step["terms"]
        if terms["workflow_step"] is None:
            parts.append(leaf | {"name": step["action"]})
            continue
        own = [each for each in parts if each["kind"] == "package" and each["name"] == step["action"]]
        if not terms["on_failure"] and (terms["workflow_step"] == 0 or not own):
            own.append({"kind": "package", "name": step["action"], "undo": terms["undo_on_failure"]})
            parts.append(own[-1])
        own[-1].setdefault("on_failure" if terms["on_failure"] else "parts", []).append(leaf)
    if len(parts) > 1:
        return {"kind": "list", "parts": parts}
    return parts[0] if parts[0]["kind"] == "package" else None


def _outcome(steps: Sequence[Row]) -> str | None:
    """What schema 0004 has already counted in the rule's record."""
    states = [step["state"] for step in steps if not step["terms"]["on_failure"] and not _taken_back(step)]
    stopper: str | None = next((s for s in states if s not in ("applied", "verified", "simulated")), None)
    if stopper is not None:
        return None if stopper in _IN_PROGRESS else stopper
    return next((state for state in ("verified", "simulated") if state in states), "applied")


def _step(step: Row) -> dict[str, Any] | None:
    """The new columns. None for the usual action, which needs none."""
    state, terms, reason = step["state"], step["terms"], step["reason"] or ""
    code = next((code for phrase, code in _CODES.get(state, {}).items() if reason.startswith(phrase)), None)
    if step["undo"] and state == "ineffective":
        code = "rollback_failed"
    elif step["undo"] and state != "unknown":
        code = "other_step" if _taken_back(step) else "problem_remains"
    if step["undo"]:
        state = (
            "rolling_back"
            if (state, step["undo"]) == ("verifying", "started")
            else _ROLLBACK_STATES.get(state, state)
        )
    if code is None and terms["workflow_step"] is None:
        return None
    return {
        **{key: terms[key] for key in ("workflow_step", "must_wait", "on_failure")},
        "state": state,
        "code": code,
        "taken_back": _taken_back(step),
        "left_in_place": code == "rollback_failed",
        "check_at": step["check_at"] if state == "verifying" else None,
    }


def _taken_back(step: Row) -> bool:
    return step["undo"] is not None and step["verification"] is None
