"""Columns and indexes for searching actions, and for an agent's figures."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_ACTIONS = sa.table(
    "standwatch_actions",
    *map(sa.column, ("seq", "proposal_id", "name", "target", "rule", "sender", "searched")),
    sa.column("plan", sa.JSON),
    sa.column("place", sa.JSON),
)
_PROPOSALS = sa.table(
    "standwatch_proposals", sa.column("id"), sa.column("sender"), sa.column("observation", sa.JSON)
)
_OWN_CHANGES = (
    "FROM standwatch_actions WHERE proposal_id = standwatch_proposals.id AND changes AND NOT simulated"
)
_SUM_UP = f"""
    UPDATE standwatch_proposals SET
        rule = (SELECT max(rule) FROM standwatch_actions WHERE proposal_id = standwatch_proposals.id),
        tried = CASE
            WHEN NOT EXISTS (SELECT 1 {_OWN_CHANGES} AND (spent_at IS NOT NULL OR state = 'failed')) THEN NULL
            WHEN freezes IS NOT NULL OR EXISTS (SELECT 1 {_OWN_CHANGES} AND approved) THEN 'asked'
            ELSE 'alone'
        END,
        verified_after = (SELECT max(updated) {_OWN_CHANGES} AND state || '' = 'verified') - created
"""


def upgrade() -> None:
    for table, name, kind in (
        ("actions", "sender", sa.Text()),
        ("actions", "searched", sa.Text()),
        ("proposals", "rule", sa.Text()),
        ("proposals", "tried", sa.Text()),
        ("proposals", "verified_after", sa.Float()),
    ):
        op.add_column(f"standwatch_{table}", sa.Column(name, kind, nullable=True))
    op.execute(_SUM_UP)
    _fill_actions()
    for table, columns, where in (
        ("actions", ["problem", "created"], sa.text("state IN ('blocked', 'skipped')")),
        ("proposals", ["agent", "created"], sa.text("tried IS NOT NULL")),
        ("audit", ["actor", "action_id"], sa.text("actor <> 'standwatch'")),
    ):
        name = f"standwatch_{table}_by_{'_'.join(columns)}"
        op.create_index(name, f"standwatch_{table}", columns, sqlite_where=where, postgresql_where=where)


def _fill_actions() -> None:
    own = _ACTIONS.c["seq", "name", "target", "rule", "plan", "place"]
    rows = sa.select(*own, *_PROPOSALS.c["sender", "observation"])
    rows = rows.join_from(_ACTIONS, _PROPOSALS, _PROPOSALS.c.id == _ACTIONS.c.proposal_id)
    rows = rows.order_by(_ACTIONS.c.seq).limit(1000)
    update = _ACTIONS.update().where(_ACTIONS.c.seq == sa.bindparam("row"))
    connection, after = op.get_bind(), 0
    while page := connection.execute(rows.where(_ACTIONS.c.seq > after)).all():
        connection.execute(
            update, [{"row": row.seq, "sender": row.sender, "searched": _searched(row)} for row in page]
        )
        after = page[-1].seq


def _searched(row: Any) -> str:
    seen = row.observation or {}
    parts = [f"{row.name} on {row.target}", row.rule, (row.plan or {}).get("summary")]
    parts += [(row.place or {}).get("runbook"), seen.get("name")]
    parts += [f"{name}={value}" for name, value in seen.get("labels", {}).items()]
    text = "\n".join(filter(None, parts)).casefold()
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
