"""The tables. Each is prefixed `standwatch_`, so a database can be shared.

A table's fields stand in a plain model, which is also the typed value that its queries return.
"""

from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from standwatch.model import ActionState, RunStatus

metadata = sa.MetaData()


class Text(sa.TypeDecorator[str]):
    """PostgreSQL refuses NUL, and both databases refuse half a surrogate pair."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        return value.replace("\0", "\ufffd").encode(errors="replace").decode()


def text(default: Any = None, **options: Any) -> Any:
    return Field(default, sa_type=Text, **options)


def json(default: Any = None) -> Any:
    kind: Any = sa.JSON(none_as_null=True)
    return Field(default, sa_type=kind, nullable=True)


def serial() -> Any:
    kind: Any = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return Field(0, sa_column=sa.Column(kind, primary_key=True, autoincrement=True))


def _index(table: str, *columns: str, where: str | None = None, unique: bool = False) -> sa.Index:
    partial = None if where is None else sa.text(where)
    name = f"standwatch_{table}_by_{'_'.join(columns)}"
    return sa.Index(name, *columns, unique=unique, sqlite_where=partial, postgresql_where=partial)


_NEVER_REUSE_NUMBERS = {"sqlite_autoincrement": True}


class Row(SQLModel):
    metadata = metadata


class Run(Row):
    seq: int = serial()
    id: str = text()
    agent: str = text()
    version: str = text()
    """Of the spec that it began with."""
    trigger: str = text()
    """`manual`, `signal`, `schedule`, `prefect` or `chat`."""
    by: str = text("standwatch")
    idempotency_key: str | None = text()
    signals: int = 0
    status: RunStatus = text(RunStatus.QUEUED)
    result: str | None = text()
    created: float = 0
    finished: float | None = None
    stages: dict[str, Any] = json({})
    report: dict[str, Any] | None = json()
    cancelled_by: str | None = text()
    flow_run_id: str | None = text()
    gate: dict[str, Any] | None = json()
    """What Prefect's form shows: its key, and the plan hash of each action."""
    parked: bool = False
    """It has once given up its slot, to wait or for good."""
    holder: str | None = text()
    epoch: int = 0
    due: float | None = None
    """When an executor should take it up. While it has a holder, the end of the lease."""


class Runs(Run, table=True):
    __tablename__ = "standwatch_runs"
    __table_args__ = (
        _index("runs", "id", unique=True),
        _index("runs", "agent", "idempotency_key", unique=True, where="idempotency_key IS NOT NULL"),
        _index("runs", "agent", "seq"),
        _index("runs", "status", "seq"),
        _index("runs", "due", where="due IS NOT NULL"),
        _NEVER_REUSE_NUMBERS,
    )


class StoredReading(Row):
    seq: int = serial()
    agent: str = text()
    run_id: str | None = text()
    source: str = text()
    purpose: str = text()
    """`rules` if rules were or could be evaluated on it; else `context`, `duplicate`, `recheck` or `verify`."""
    at: float = 0
    error: str | None = text()
    observations: list[dict[str, Any]] = json([])
    payload: Any = json()
    """The body that started its run."""


class Readings(StoredReading, table=True):
    __tablename__ = "standwatch_readings"
    __table_args__ = (_index("readings", "run_id"), _index("readings", "agent", "at"), _NEVER_REUSE_NUMBERS)


class StoredAction(Row):
    seq: int = serial()
    id: str = text()
    run_id: str = text()
    agent: str = text()
    rule: str = text()
    key: str = text()
    problem: str = text()
    """A digest of agent, rule and key."""
    action: str = text()
    """Its name in the spec. `name` adds a workflow's step."""
    name: str = text()
    type: str = text()
    unit: str = text()
    """Shared by the steps of one list."""
    target: str = text("")
    changes: bool = True
    simulated: bool = False
    terms: dict[str, Any] = json({})
    """What the spec asked of it when it was proposed: see `engine.terms`."""
    proposal: dict[str, Any] = json({})
    state: ActionState = text(ActionState.PENDING)
    reason: str | None = text()
    plan: dict[str, Any] | None = json()
    plan_hash: str | None = text()
    approvals: list[dict[str, Any]] = json([])
    approved: bool = False
    receipt: dict[str, Any] | None = json()
    verification: dict[str, Any] | None = json()
    undo: str | None = text()
    """While it is `verifying`: `due` when it is to be rolled back, `started` once that intent is stored."""
    created: float = 0
    updated: float = 0
    expires_at: float | None = None
    check_at: float | None = None
    """When a sweep should next look at it: for expiry, or to verify."""
    busy_until: float | None = None
    """While a write is under way, other changes to its target queue until this time at most."""
    open: bool = True
    cooled_at: float | None = None
    spent_at: float | None = None


class Actions(StoredAction, table=True):
    __tablename__ = "standwatch_actions"
    __table_args__ = (
        _index("actions", "id", unique=True),
        _index("actions", "run_id", "state"),
        _index("actions", "unit"),
        _index("actions", "problem", "open"),
        _index("actions", "problem", "cooled_at", where="cooled_at IS NOT NULL"),
        _index("actions", "agent", "spent_at", where="spent_at IS NOT NULL"),
        _index("actions", "agent", "target", "spent_at", "simulated", where="spent_at IS NOT NULL"),
        _index("actions", "agent", "created"),
        _index("actions", "state", "seq"),
        _index("actions", "check_at", where="check_at IS NOT NULL"),
        _index("actions", "target", "busy_until", where="busy_until IS NOT NULL"),
        _NEVER_REUSE_NUMBERS,
    )


class Event(Row):
    seq: int = serial()
    at: float = 0
    agent: str | None = text()
    run_id: str | None = text()
    type: str = text()
    data: dict[str, Any] = json({})


class Events(Event, table=True):
    __tablename__ = "standwatch_events"
    __table_args__ = (_NEVER_REUSE_NUMBERS,)


class AuditEntry(Row):
    seq: int = serial()
    at: float = 0
    actor: str = text()
    event: str = text()
    agent: str | None = text()
    run_id: str | None = text()
    action_id: str | None = text()
    subject: str | None = text()
    reason: str | None = text()


class Audit(AuditEntry, table=True):
    __tablename__ = "standwatch_audit"
    __table_args__ = (_index("audit", "run_id"), _NEVER_REUSE_NUMBERS)


class Message(Row):
    seq: int = serial()
    agent: str = text()
    run_id: str | None = text()
    title: str = text()
    body: str = text()
    tries: int = 0
    delivered: list[str] = json([])
    """Digests of the URLs that have it, so that one broken service does not repeat it to the others."""
    due: float = 0


class Outbox(Message, table=True):
    __tablename__ = "standwatch_outbox"
    __table_args__ = (_NEVER_REUSE_NUMBERS,)


class Marks(Row, table=True):
    """Signals and stream entries already seen."""

    __tablename__ = "standwatch_marks"
    mark: str = text(primary_key=True)
    until: float = 0


class Alerts(Row, table=True):
    """The latest known state of each alert."""

    __tablename__ = "standwatch_alerts"
    id: str = text(primary_key=True)
    status: str = text()
    started: float | None = None
    updated: float = 0


class Specs(Row, table=True):
    __tablename__ = "standwatch_specs"
    version: str = text(primary_key=True)
    agent: str = text()
    path: str = text()
    document: dict[str, Any] = json({})
    loaded: float = 0


class Values(Row, table=True):
    """Small state by name: halts, rule records, `for` timers, source health, plug-ins' state."""

    __tablename__ = "standwatch_values"
    scope: str = text(primary_key=True)
    key: str = text(primary_key=True)
    value: Any = json()


RUNS = metadata.tables["standwatch_runs"]
READINGS = metadata.tables["standwatch_readings"]
ACTIONS = metadata.tables["standwatch_actions"]
EVENTS = metadata.tables["standwatch_events"]
AUDIT = metadata.tables["standwatch_audit"]
OUTBOX = metadata.tables["standwatch_outbox"]
MARKS = metadata.tables["standwatch_marks"]
ALERTS = metadata.tables["standwatch_alerts"]
SPECS = metadata.tables["standwatch_specs"]
VALUES = metadata.tables["standwatch_values"]
