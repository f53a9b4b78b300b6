"""The replies, as OpenAPI describes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema

from standwatch.model import ActionState, Code, RunStatus
from standwatch.policy.outcomes import Outcome

_PUBLIC = tuple(state.value for state in ActionState if state.public is state)
PublicState = Annotated[str, GetPydanticSchema(lambda *_: core_schema.literal_schema(list(_PUBLIC)))]


class Shape(BaseModel):
    model_config = ConfigDict(extra="allow")


class Stage(Shape):
    status: Literal["pending", "running", "awaiting_approval", "completed", "failed", "skipped"]


class Stages(Shape):
    observe: Stage
    decide: Stage
    act: Stage


class RunbookStep(Shape):
    name: str
    number: str
    role: Literal["step", "fallback", "on_failure"]
    item: Any
    changes: bool
    conditions: list[str]
    excused: bool
    wait_until: float | None


class Action(Shape):
    id: str
    proposal_id: str
    incident_id: str | None
    sender: str | None
    proposer: str | None
    name: str
    rule: str
    target: str
    target_name: str
    summary: str
    state: PublicState
    outcome: Outcome
    code: Code | None
    left_in_place: bool
    kept_by: str | None
    reason: str | None
    why: str
    before: Any
    after: Any
    plan_hash: str | None
    approvals: list[dict[str, Any]]
    approvers: int
    approve_by: list[str]
    expires_at: float | None
    output: Any
    runbook: RunbookStep | None
    can_retry: bool
    retry_of: str | None
    retried_in: str | None


class Run(Shape):
    id: str
    agent: str
    status: RunStatus
    result: str
    payload: Any
    ts: float
    flow_run_id: str | None
    flow_run_url: str | None
    stages: Stages
    actions: list[Action]
    plan_hash: str | None
    report: dict[str, Any] | None
    continued_in: str | None


class Runs(Shape):
    runs: list[Run]
    next: str | None


class Actions(Shape):
    actions: list[Action]
    cursor: str | None
    next: str | None


class WholeAction(Action):
    undo: Any
    history: list[dict[str, Any]]


class Alert(Shape):
    id: str
    title: str
    name: str
    labels: dict[str, str]
    status: Literal["firing", "resolved", "moved"]
    explained_by: str | None
    hold: Literal["waiting", "symptom", "recovering"] | None


class Incident(Shape):
    id: str
    agent: str
    title: str
    status: Literal["open", "closed"]
    severity: str | None
    opened: float
    closed: float | None
    cause: Alert | None
    counts: dict[str, int]
    diagnosis: dict[str, Any] | None
    model_run_id: str | None
    alerts: list[Alert]
    actions: list[Action]


class WholeIncident(Incident):
    timeline: list[dict[str, Any]]
    durations: dict[str, float | None]


class Incidents(Shape):
    incidents: list[Incident]
    next: str | None


class Result(Shape):
    id: str
    status: Literal["approved", "awaiting_approval", "rejected", "refused", "not_found"]
    detail: str | None
    actions: list[Action]


class Results(Shape):
    results: list[Result]


class Started(Shape):
    run_id: str


class Accepted(Shape):
    accepted: int
    duplicates: int
    run_ids: list[str]


class Health(Shape):
    status: Literal["ok", "degraded"]
    mode: str
    checks: dict[str, str]
