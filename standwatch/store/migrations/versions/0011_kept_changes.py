"""Who has accepted a change that was left in place, and an index of such changes."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("standwatch_actions", sa.Column("kept_by", sa.Text(), nullable=True))
    left = sa.text("left_in_place")
    op.create_index(
        "standwatch_actions_by_kept_by",
        "standwatch_actions",
        ["kept_by"],
        sqlite_where=left,
        postgresql_where=left,
    )
