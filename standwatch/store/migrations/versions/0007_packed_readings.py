"""Polled readings are packed against baselines. Those that are already stored stay as JSON."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "standwatch_baselines",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.add_column("standwatch_readings", sa.Column("baseline", sa.Text(), nullable=True))
    op.add_column("standwatch_readings", sa.Column("packed", sa.LargeBinary(), nullable=True))
    packed = sa.text("baseline IS NOT NULL")
    op.create_index(
        "standwatch_readings_by_baseline",
        "standwatch_readings",
        ["baseline"],
        sqlite_where=packed,
        postgresql_where=packed,
    )
