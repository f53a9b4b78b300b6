"""What a fair queue needs to know of a run, and the audit trail's indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("standwatch_runs", sa.Column("rules", sa.JSON(), nullable=True))
    op.add_column("standwatch_runs", sa.Column("bytes", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("standwatch_audit_by_at", "standwatch_audit", ["at"])
    op.create_index("standwatch_audit_by_agent_seq", "standwatch_audit", ["agent", "seq"])
