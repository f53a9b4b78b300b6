"""The run in which a model looked at an incident, and indexes for an agent's figures and the trail's search."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_RUNS = sa.table("standwatch_runs", *map(sa.column, ("seq", "id", "trigger")), sa.column("stages", sa.JSON))
_INCIDENTS = sa.table("standwatch_incidents", sa.column("id"), sa.column("model_run"))


def upgrade() -> None:
    op.add_column("standwatch_incidents", sa.Column("model_run", sa.Text(), nullable=True))
    runs = sa.select(*_RUNS.c["id", "stages"]).where(_RUNS.c.trigger == "incident").order_by(_RUNS.c.seq)
    for run in op.get_bind().execute(runs).all():
        if incident := run.stages.get("incident", {}).get("id"):
            op.execute(_INCIDENTS.update().where(_INCIDENTS.c.id == incident).values(model_run=run.id))

    op.drop_index("standwatch_proposals_by_agent_created", "standwatch_proposals")
    figures = ["agent", "created", "rule", "outcome", "tried", "verified_after", "earn_after"]
    for table, name, columns, where in (
        ("standwatch_proposals", "agent_created", figures, sa.text("tried IS NOT NULL")),
        ("standwatch_audit", "seq", ["seq"], sa.text("(action_id IS NULL OR target IS NULL)")),
    ):
        op.create_index(f"{table}_by_{name}", table, columns, sqlite_where=where, postgresql_where=where)
