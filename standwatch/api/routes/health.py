"""Health, for people and for probes, and metrics."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Gauge, Metric, generate_latest
from prometheus_client.registry import Collector

from standwatch.api import health, shapes
from standwatch.api.errors import problem
from standwatch.api.permissions import needs
from standwatch.api.requests import caller_of, service_of
from standwatch.model import ActionState
from standwatch.people.access import Caller
from standwatch.spec.spec import Spec
from standwatch.store import actions, inbox, proposals, queue
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Health"])
WAITING = Gauge("standwatch_approvals_waiting", "Actions that wait for a person.", ["agent"])
UNKNOWN = Gauge("standwatch_actions_unknown", "Actions whose outcome a person must settle.", ["agent"])
HALTED = Gauge("standwatch_halted", "1 while the kill switch is on.", ["agent"])
BREAKER_OPEN = Gauge(
    "standwatch_breaker_open", "1 for each rule that its breaker stopped.", ["agent", "rule"]
)
SOURCES_DOWN = Gauge("standwatch_sources_down", "Sources whose last read failed.", ["agent"])
OUT_OF_BUDGET = Gauge(
    "standwatch_model_out_of_budget", "1 while a limit for the day stops the model.", ["agent"]
)
UNREAD = Gauge("standwatch_messages_waiting", "Messages that wait for the model.", ["agent"])
QUEUE = Gauge("standwatch_queue_depth", "Signals and runs that wait for an executor.")
UP = Gauge("standwatch_dependency_up", "1 if it can be used.", ["dependency"])


@router.get("/health", response_model=shapes.Health)
@router.get("/api/health", response_model=shapes.Health, name="api_health")
@needs("nothing")
async def readiness(request: Request) -> Any:
    """200 once runs can execute: `ok`, or `degraded` if a source, target or model is down or out of budget."""
    service, caller = service_of(request), request.scope["state"]["caller"]
    agents = service.engine.agents
    own = [name for name in agents if caller and (caller.may("read", name) or caller.may("submit", name))]
    found = await health.check(service, own or agents)
    found.checks.update(request.app.state.sign_in.checks)
    checks, cause = found.checks, found.cause
    if not _is_told_all(caller):  # errors name hosts and quote replies
        told = found.of_agents if own else ()
        checks = {name: said if said == "ok" or name in told else "down" for name, said in checks.items()}
        cause = cause and next(f"{name} is unavailable" for name, said in checks.items() if said != "ok")
    if service.directory.path and not own:  # the names of agents and their sources are a team's own
        fine = all(checks[name] == "ok" for name in ("database", *found.of_agents))
        checks = {name: said for name, said in checks.items() if name not in found.of_agents}
        checks["agents"] = "ok" if fine else "down"
    if cause:
        return problem(503, cause, checks=checks)
    modes = {agents[name].document.agent.mode for name in own or agents}
    return {"status": found.status, "mode": modes.pop() if len(modes) == 1 else "mixed", "checks": checks}


@router.get("/health/live")
@needs("nothing")
async def liveness() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/health/intake", response_model=dict[str, str])
@needs("nothing")
async def intake(request: Request) -> Any:
    """Signals can be stored, even if Prefect is down."""
    cause = await health.intake_problem(service_of(request))
    if cause is None:
        return {"status": "ok"}
    return problem(
        503, cause if _is_told_all(request.scope["state"]["caller"]) else "the database is unavailable"
    )


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
@needs("read")
async def metrics(request: Request) -> Response:
    service = service_of(request)

    def measure(tx: Tx) -> list[tuple[str, str]]:
        waiting, unknown = (
            proposals.queued_actions(tx),
            actions.count_by_agent(tx, ActionState.UNKNOWN),
        )
        QUEUE.set(queue.total(tx).signals)
        for agent, spec in service.engine.agents.items():
            seen = tx.values(f"health:{agent}")
            WAITING.labels(agent).set(waiting.get(agent, 0))
            UNKNOWN.labels(agent).set(unknown.get(agent, 0))
            HALTED.labels(agent).set(StoredLedger(tx, agent).halt() is not None)
            if spec.has_inbox:
                UNREAD.labels(agent).set(inbox.count_unread(tx, agent))
            SOURCES_DOWN.labels(agent).set(
                sum(not seen.get(f"source:{n}", {"ok": True})["ok"] for n in spec.sources)
            )
        return [(spec.name, rule) for spec in service.engine.agents.values() for rule in _stopped(tx, spec)]

    database_up = False
    with contextlib.suppress(StoreUnavailable):
        stopped = await service.engine.store.read(measure)
        budgets = await health.budgets(service.engine, service.engine.agents)
        OUT_OF_BUDGET.clear()
        for agent, spent in budgets.items():
            OUT_OF_BUDGET.labels(agent).set(spent is not None)
        BREAKER_OPEN.clear()  # here and not in the store's thread, so that no other scrape sees it half filled
        for agent, rule in stopped:
            BREAKER_OPEN.labels(agent, rule).set(1)
        database_up = True
    UP.clear()  # a reload may have removed the sign-in provider
    UP.labels("database").set(database_up)
    UP.labels("prefect").set(service.executor.problem is None)
    for name, said in request.app.state.sign_in.checks.items():
        UP.labels(name).set(said == "ok")
    caller = caller_of(request)
    shown = REGISTRY if caller.may_for_all("read") else _OwnSeries(caller)
    return Response(generate_latest(shown), media_type=CONTENT_TYPE_LATEST)


def _stopped(tx: Tx, spec: Spec) -> list[str]:
    """The rules whose breaker is open. One that has left the spec keeps its record, but stops nothing."""
    return [
        rule
        for rule, record in StoredLedger(tx, spec.name).records().items()
        if record.bad_in_a_row >= spec.safety.break_after and spec.edition(rule)
    ]


class _OwnSeries(Collector):
    """The series of the caller's agents. Those without an agent sum up every team's work, so they are left out."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def collect(self) -> Iterator[Metric]:
        yield from UP.collect()
        for family in REGISTRY.collect():
            own = copy.copy(family)
            own.samples = [
                each
                for each in family.samples
                if "agent" in each.labels and self._caller.may("read", each.labels["agent"])
            ]
            if own.samples:
                yield own


def _is_told_all(caller: Caller | None) -> bool:
    return caller is not None and (caller.may_for_all("read") or caller.may_for_all("submit"))
