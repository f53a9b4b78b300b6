"""The outside agent that made a proposal."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("standwatch_proposals", sa.Column("proposer", sa.Text(), nullable=True))
