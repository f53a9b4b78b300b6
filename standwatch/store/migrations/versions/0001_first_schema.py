"""Runs, readings, actions, events, the audit trail and their companions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_REFUSAL = "the audit trail is append-only"


def upgrade() -> None:
    op.create_table(
        "standwatch_actions",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("changes", sa.Boolean(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("terms", sa.JSON()),
        sa.Column("proposal", sa.JSON()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("plan", sa.JSON()),
        sa.Column("plan_hash", sa.Text()),
        sa.Column("approvals", sa.JSON()),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("receipt", sa.JSON()),
        sa.Column("verification", sa.JSON()),
        sa.Column("undo", sa.Text()),
        sa.Column("created", sa.Float(), nullable=False),
        sa.Column("updated", sa.Float(), nullable=False),
        sa.Column("expires_at", sa.Float()),
        sa.Column("check_at", sa.Float()),
        sa.Column("busy_until", sa.Float()),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("cooled_at", sa.Float()),
        sa.Column("spent_at", sa.Float()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("standwatch_actions_by_agent_created", "standwatch_actions", ["agent", "created"])
    op.create_index(
        "standwatch_actions_by_agent_spent_at",
        "standwatch_actions",
        ["agent", "spent_at"],
        sqlite_where=sa.text("spent_at IS NOT NULL"),
        postgresql_where=sa.text("spent_at IS NOT NULL"),
    )
    op.create_index(
        "standwatch_actions_by_agent_target_spent_at_simulated",
        "standwatch_actions",
        ["agent", "target", "spent_at", "simulated"],
        sqlite_where=sa.text("spent_at IS NOT NULL"),
        postgresql_where=sa.text("spent_at IS NOT NULL"),
    )
    op.create_index(
        "standwatch_actions_by_check_at",
        "standwatch_actions",
        ["check_at"],
        sqlite_where=sa.text("check_at IS NOT NULL"),
        postgresql_where=sa.text("check_at IS NOT NULL"),
    )
    op.create_index("standwatch_actions_by_id", "standwatch_actions", ["id"], unique=True)
    op.create_index(
        "standwatch_actions_by_problem_cooled_at",
        "standwatch_actions",
        ["problem", "cooled_at"],
        sqlite_where=sa.text("cooled_at IS NOT NULL"),
        postgresql_where=sa.text("cooled_at IS NOT NULL"),
    )
    op.create_index("standwatch_actions_by_problem_open", "standwatch_actions", ["problem", "open"])
    op.create_index("standwatch_actions_by_run_id_state", "standwatch_actions", ["run_id", "state"])
    op.create_index("standwatch_actions_by_state_seq", "standwatch_actions", ["state", "seq"])
    op.create_index(
        "standwatch_actions_by_target_busy_until",
        "standwatch_actions",
        ["target", "busy_until"],
        sqlite_where=sa.text("busy_until IS NOT NULL"),
        postgresql_where=sa.text("busy_until IS NOT NULL"),
    )
    op.create_index("standwatch_actions_by_unit", "standwatch_actions", ["unit"])
    op.create_table(
        "standwatch_alerts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("started", sa.Float()),
        sa.Column("updated", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "standwatch_audit",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("action_id", sa.Text()),
        sa.Column("subject", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("standwatch_audit_by_run_id", "standwatch_audit", ["run_id"])
    op.create_table(
        "standwatch_events",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("agent", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("data", sa.JSON()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "standwatch_marks",
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("mark"),
    )
    op.create_table(
        "standwatch_outbox",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("delivered", sa.JSON()),
        sa.Column("due", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "standwatch_readings",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("observations", sa.JSON()),
        sa.Column("payload", sa.JSON()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("standwatch_readings_by_agent_at", "standwatch_readings", ["agent", "at"])
    op.create_index("standwatch_readings_by_run_id", "standwatch_readings", ["run_id"])
    op.create_table(
        "standwatch_runs",
        sa.Column("seq", _SERIAL, autoincrement=True, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("idempotency_key", sa.Text()),
        sa.Column("signals", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.Column("created", sa.Float(), nullable=False),
        sa.Column("finished", sa.Float()),
        sa.Column("stages", sa.JSON()),
        sa.Column("report", sa.JSON()),
        sa.Column("cancelled_by", sa.Text()),
        sa.Column("flow_run_id", sa.Text()),
        sa.Column("gate", sa.JSON()),
        sa.Column("parked", sa.Boolean(), nullable=False),
        sa.Column("holder", sa.Text()),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("due", sa.Float()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "standwatch_runs_by_agent_idempotency_key",
        "standwatch_runs",
        ["agent", "idempotency_key"],
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    )
    op.create_index("standwatch_runs_by_agent_seq", "standwatch_runs", ["agent", "seq"])
    op.create_index(
        "standwatch_runs_by_due",
        "standwatch_runs",
        ["due"],
        sqlite_where=sa.text("due IS NOT NULL"),
        postgresql_where=sa.text("due IS NOT NULL"),
    )
    op.create_index("standwatch_runs_by_id", "standwatch_runs", ["id"], unique=True)
    op.create_index("standwatch_runs_by_status_seq", "standwatch_runs", ["status", "seq"])
    op.create_table(
        "standwatch_specs",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("document", sa.JSON()),
        sa.Column("loaded", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "standwatch_values",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON()),
        sa.PrimaryKeyConstraint("scope", "key"),
    )
    _make_audit_append_only()


def _make_audit_append_only() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE OR REPLACE FUNCTION standwatch_refuse() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER standwatch_audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE "
            "ON standwatch_audit EXECUTE FUNCTION standwatch_refuse()"
        )
        return
    for verb in ("update", "delete"):
        op.execute(
            f"CREATE TRIGGER standwatch_audit_no_{verb} BEFORE {verb} ON standwatch_audit "
            f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
        )
