"""The view `standwatch_agent_logs`: each run's report and actions, newest first, for plain SQL.

It is also `agent_logs`, unless a shared database has that name already. A later migration that alters
one of the columns below has to drop both views first, and make them again.
"""

from alembic import op

revision = "0003"
down_revision = "0002"

_VIEW = """
CREATE VIEW standwatch_agent_logs AS
SELECT r.seq, r.id AS run_id, r.agent, r.created AS ts, {created_at} AS created_at, r."trigger", r.status,
       r.result, {report} AS report, ({actions}) AS actions
FROM standwatch_runs r
ORDER BY r.seq DESC
"""
_ACTION = """'id', a.id, 'name', a.name, 'target', a.target, 'state', a.state, 'reason', a.reason,
'summary', {summary}, 'receipt', {receipt}"""
_OF_RUN = "(SELECT * FROM standwatch_actions WHERE run_id = r.id ORDER BY seq) a"


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        text, created_at = "{} ->> '{}'", "to_timestamp(r.created)"
        actions = "coalesce(json_agg(json_build_object({}) ORDER BY a.seq), '[]')"
        taken = "SELECT to_regclass('agent_logs') IS NOT NULL OR to_regtype('agent_logs') IS NOT NULL"
    else:
        text, created_at = "json_extract({}, '$.{}')", "datetime(r.created, 'unixepoch')"
        actions = "json_group_array(json_object({}))"
        taken = "SELECT count(*) FROM sqlite_master WHERE lower(name) = 'agent_logs'"
    action = _ACTION.format(
        summary=text.format("a.plan", "summary"), receipt=text.format("a.receipt", "summary")
    )
    connection.exec_driver_sql(
        _VIEW.format(
            created_at=created_at,
            report=text.format("r.report", "text"),
            actions=f"SELECT {actions.format(action)} FROM {_OF_RUN}",
        )
    )
    if not connection.exec_driver_sql(taken).scalar():
        connection.exec_driver_sql(
            "CREATE VIEW agent_logs AS SELECT * FROM standwatch_agent_logs ORDER BY seq DESC"
        )
