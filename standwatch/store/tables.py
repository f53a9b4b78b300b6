"""The tables. Each is prefixed `standwatch_`, so a database can be shared.

Most tables declare their columns in a plain model, which is also the type that their queries return.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from standwatch.model import ActionState, Code, RunStatus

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


def index(
    table: str, *columns: str, where: str | None = None, unique: bool = False, covers: Sequence[str] = ()
) -> sa.Index:
    """`covers` are further columns, held only so that a query need not read the table."""
    partial = None if where is None else sa.text(where)
    name = f"standwatch_{table}_by_{'_'.join(columns)}"
    return sa.Index(name, *columns, *covers, unique=unique, sqlite_where=partial, postgresql_where=partial)


NEVER_REUSE_NUMBERS = {"sqlite_autoincrement": True}
PASSED_OVER = "state IN ('blocked', 'skipped')"
NO_ACTION_OR_TARGET = "(action_id IS NULL OR target IS NULL)"


class Row(SQLModel):
    metadata = metadata


class Run(Row):
    seq: int = serial()
    id: str = text()
    agent: str = text()
    version: str = text()
    """Of the spec that it began with."""
    trigger: str = text()
    """`manual`, `signal`, `schedule`, `prefect`, `chat`, `mcp`, `retry` or `incident`."""
    by: str = text("standwatch")
    idempotency_key: str | None = text()
    signals: int = 0
    bytes: int = 0
    """Of its signals and their bodies, as stored."""
    rules: list[str] | None = json()
    """Those that its signals may match. The queue gives each its turn."""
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
    released: bool = False
    """True after the first lease release."""
    shown: bool = False
    """True once it has been shown as waiting for approval."""
    continued_in: str | None = text()
    """The run that took over the proposals which asked for approval after that."""
    failures: int = 0
    """Passes in a row that ended with an error."""
    holder: str | None = text()
    epoch: int = 0
    lease_until: float | None = None
    """The end of the holder's lease. None without a holder."""
    ready_at: float | None = None
    """Since when it has waited for an executor. None while it has one, and while it needs none."""


class Runs(Run, table=True):
    __tablename__ = "standwatch_runs"
    __table_args__ = (
        index("runs", "id", unique=True),
        index("runs", "agent", "idempotency_key", unique=True, where="idempotency_key IS NOT NULL"),
        index("runs", "agent", "seq"),
        index("runs", "status", "seq"),
        index("runs", "ready_at", where="ready_at IS NOT NULL"),
        index("runs", "lease_until", where="lease_until IS NOT NULL"),
        NEVER_REUSE_NUMBERS,
    )


class StoredReading(Row):
    seq: int = serial()
    agent: str = text()
    run_id: str | None = text()
    source: str = text()
    purpose: str = text()
    """`rules` if rules were or could be evaluated on it, and `held` if they were again after a hold.
    Else `context`, `copy`, `duplicate`, `recheck` or `verify`."""
    at: float = 0
    error: str | None = text()
    observations: list[dict[str, Any]] | None = json([])
    """None if they are in `packed`."""
    baseline: str | None = text()
    packed: bytes | None = None
    """A polled source's observations, as `store.packing` stores them against `baseline`."""
    payload: Any = json()
    """The body that it came in."""
    sender: str | None = text()


class Readings(StoredReading, table=True):
    __tablename__ = "standwatch_readings"
    __table_args__ = (
        index("readings", "run_id"),
        index("readings", "agent", "at"),
        index("readings", "baseline", where="baseline IS NOT NULL"),
        NEVER_REUSE_NUMBERS,
    )


class Baselines(Row, table=True):
    """What packed readings have in common. A row never changes, and is kept while a reading names it."""

    __tablename__ = "standwatch_baselines"
    id: str = text(primary_key=True)
    """A digest of the agent, the source and the content."""
    content: bytes = b""


class Problems(Row, table=True):
    """One rule and one key."""

    __tablename__ = "standwatch_problems"
    __table_args__ = (index("problems", "agent", "rule", where="status = 'open'"),)
    id: str = text(primary_key=True)
    """A digest of agent, rule and key."""
    agent: str = text()
    rule: str = text()
    key: str = text()
    status: str = text()
    """`policy.problems` lists them."""
    since: float = 0
    """When it got this status."""


class Members(Row, table=True):
    """The firing alerts and the matching series of each open problem."""

    __tablename__ = "standwatch_problem_members"
    __table_args__ = (index("problem_members", "member"), index("problem_members", "problem", "heard"))
    problem: str = text(primary_key=True)
    member: str = text(primary_key=True)
    """The agent's name and the observation's identity. For an alert, this is its id in `standwatch_alerts`."""
    heard: float = 0
    no_data: bool = False


class Proposals(Row, table=True):
    """`model.Proposal` describes the columns. Its steps are in `standwatch_actions`."""

    __tablename__ = "standwatch_proposals"
    __table_args__ = (
        index("proposals", "run_id"),
        index("proposals", "decided_in"),
        index("proposals", "incident", "outcome"),
        index("proposals", "waits_until", where="waits_until IS NOT NULL"),
        index(
            "proposals",
            "agent",
            "created",
            where="tried IS NOT NULL",
            covers=("rule", "outcome", "tried", "verified_after", "earn_after"),
        ),
    )
    id: str = text(primary_key=True)
    run_id: str = text()
    decided_in: str = text()
    """The run that proposed it, which `run_id` is too unless it was moved."""
    reading: int | None = Field(None, sa_type=sa.BigInteger)
    agent: str = text()
    problem: str = text()
    incident: str | None = text()
    alert: str | None = text()
    actions: list[str] = json([])
    why: str = text()
    source: str | None = text()
    observation: dict[str, Any] = json({})
    params: dict[str, Any] = json({})
    runbook: dict[str, Any] | None = json()
    retry_of: str | None = text()
    retried_in: str | None = text()
    sender: str | None = text()
    proposer: str | None = text()
    edition: str = text("")
    approvers: int = 1
    terms: dict[str, Any] | None = json()
    break_after: int = 3
    earn_after: int | None = None
    created: float = 0
    expires_at: float | None = None
    waits_until: float | None = None
    """`expires_at` while it waits for approval, and otherwise None."""
    waits_on_problem: bool = True
    freezes: list[str] | None = json()
    decisions: list[dict[str, Any]] = json([])
    outcome: str | None = text()
    rule: str | None = text()
    """This and the next two sum its steps up, so that `store.worth` needs no join."""
    tried: str | None = text()
    """Once it has made or attempted a real change: `asked` if it has asked for approval, and else `alone`."""
    verified_after: float | None = None
    """Seconds from `created` to its last change that is verified."""


class StoredAction(Row):
    """A `model.Step`. Up to `created`, the columns repeat its proposal's, so that the guards need no join."""

    seq: int = serial()
    proposal_id: str = text()
    run_id: str = text()
    agent: str = text()
    rule: str = text()
    key: str = text()
    problem: str = text()
    sender: str | None = text()
    simulated: bool = False
    created: float = 0
    id: str = text()
    action: str = text()
    name: str = text()
    type: str = text()
    target: str = text("")
    changes: bool = True
    state: ActionState = text(ActionState.PENDING)
    open: bool = True
    """Whether `state` is one of `policy.states.OPEN`."""
    code: Code | None = text()
    reason: str | None = text()
    plan: dict[str, Any] | None = json()
    plan_hash: str | None = text()
    approved: bool = False
    sent: bool = True
    receipt: dict[str, Any] | None = json()
    verification: dict[str, Any] | None = json()
    workflow_step: int | None = None
    must_wait: bool = False
    on_failure: bool = False
    place: dict[str, Any] | None = json()
    undecided: str = text("")
    excused: bool = False
    carried: str | None = text()
    taken_back: bool = False
    left_in_place: bool = False
    kept_by: str | None = text()
    updated: float = 0
    check_at: float | None = None
    busy_until: float | None = None
    cooled_at: float | None = None
    spent_at: float | None = None
    searched: str | None = text()
    """The text in which a search looks, case-folded."""


class Actions(StoredAction, table=True):
    __tablename__ = "standwatch_actions"
    __table_args__ = (
        index("actions", "id", unique=True),
        index("actions", "run_id", "state"),
        index("actions", "proposal_id"),
        index("actions", "problem", "open"),
        index("actions", "problem", "cooled_at", where="cooled_at IS NOT NULL"),
        index("actions", "problem", "created", where=PASSED_OVER),
        index("actions", "agent", "spent_at", where="spent_at IS NOT NULL"),
        index("actions", "agent", "target", "spent_at", "simulated", where="spent_at IS NOT NULL"),
        index("actions", "agent", "created"),
        index("actions", "state", "seq"),
        index("actions", "kept_by", where="left_in_place"),
        index("actions", "check_at", where="check_at IS NOT NULL"),
        index("actions", "target", "busy_until", where="busy_until IS NOT NULL"),
        NEVER_REUSE_NUMBERS,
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
    __table_args__ = (NEVER_REUSE_NUMBERS,)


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
    target: str | None = text()
    diff: str | None = text()
    """What an edit of a spec changed."""


class Audit(AuditEntry, table=True):
    __tablename__ = "standwatch_audit"
    __table_args__ = (
        index("audit", "run_id"),
        index("audit", "at"),
        index("audit", "agent", "seq"),
        index("audit", "target", "seq", where="target IS NOT NULL"),
        index("audit", "seq", where=NO_ACTION_OR_TARGET),
        index("audit", "actor", "seq", where="actor <> 'standwatch'"),
        index("audit", "actor", "action_id", where="actor <> 'standwatch'"),
        NEVER_REUSE_NUMBERS,
    )


class Marks(Row, table=True):
    """Signals and stream entries already seen."""

    __tablename__ = "standwatch_marks"
    mark: str = text(primary_key=True)
    until: float = 0


class Alerts(Row, table=True):
    """`policy.problems.Alert` describes the columns."""

    __tablename__ = "standwatch_alerts"
    id: str = text(primary_key=True)
    status: str = text()
    started: float | None = None
    ended: float | None = None
    fired: bool = True
    changes: int = 0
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
BASELINES = metadata.tables["standwatch_baselines"]
PROBLEMS = metadata.tables["standwatch_problems"]
MEMBERS = metadata.tables["standwatch_problem_members"]
PROPOSALS = metadata.tables["standwatch_proposals"]
ACTIONS = metadata.tables["standwatch_actions"]
EVENTS = metadata.tables["standwatch_events"]
AUDIT = metadata.tables["standwatch_audit"]
MARKS = metadata.tables["standwatch_marks"]
ALERTS = metadata.tables["standwatch_alerts"]
SPECS = metadata.tables["standwatch_specs"]
VALUES = metadata.tables["standwatch_values"]
