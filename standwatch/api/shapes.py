"""The replies, as OpenAPI describes them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from standwatch.model import ActionState, RunStatus


class Shape(BaseModel):
    model_config = ConfigDict(extra="allow")


class Stage(Shape):
    status: Literal["pending", "running", "awaiting_approval", "completed", "failed", "skipped"]


class Stages(Shape):
    observe: Stage
    decide: Stage
    act: Stage


class Action(Shape):
    id: str
    name: str
    rule: str
    target: str
    summary: str
    state: ActionState
    reason: str | None
    why: str
    before: Any
    after: Any
    plan_hash: str | None
    approvals: list[dict[str, Any]]
    expires_at: float | None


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


class Runs(Shape):
    runs: list[Run]
    next: str | None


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
