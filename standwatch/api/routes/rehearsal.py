"""Why a run acted or did not, what a signal would do, and a run as a spec test. Nothing here stores anything."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from standwatch.api import grants
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, bodies_of, documented, service_of
from standwatch.model import SIGNAL, Json, Reading
from standwatch.people.approvals import Conflict, NotFound
from standwatch.policy import naming
from standwatch.rehearsal import cases, export, samples
from standwatch.rehearsal.explanation import Explanation, explain
from standwatch.spec import secrets
from standwatch.spec.faults import SpecError, suggest
from standwatch.spec.spec import Spec
from standwatch.store import readings, runs
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Rehearsal"])
_SAMPLE = {"type": "object", "examples": [{"signal": "test"}]}
_LARGEST_SAMPLE = 1000  # signals
_NAMED = 3


@dataclass(frozen=True)
class Unanswered(Explanation):
    """One delivery that started no run."""

    id: str
    signals: list[str]
    """The names and labels of its first few."""
    omitted: int


@dataclass(frozen=True)
class Explanations:
    explanations: list[Unanswered]
    next: str | None


@dataclass(frozen=True)
class Exported:
    yaml: str


@router.get("/agent/explain/{run_id}", response_model=Explanation)
@needs("read")
async def explain_run(request: Request, run_id: str) -> Response:
    """Each rule with the values that it saw, why it did or did not match, and each guard's verdict."""
    spec, run = await _run(request, run_id)
    found = await service_of(request).engine.store.read(lambda tx: explain(cases.of_run(tx, spec, run)))
    return _reply(asdict(found))


@router.get("/agent/explain", response_model=Explanations)
@needs("read")
async def explain_signals_without_a_run(
    request: Request,
    agent: AgentName = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63, description="`next` of the page before.")] = None,
) -> Response:
    """The latest signals that started no run, newest first: duplicates, and those that nothing matched."""
    spec = spec_of(request, agent)

    def read(tx: Tx) -> Explanations:
        found = readings.without_run(tx, spec.name, limit + 1, cursor)
        shown = [_unanswered(spec, *each) for each in found[:limit]]
        return Explanations(shown, shown[-1].id if len(found) > limit else None)

    return _reply(asdict(await service_of(request).engine.store.read(read)))


@router.post("/agent/explain", response_model=Explanation, openapi_extra=documented(_SAMPLE))
@needs("read")
async def explain_sample(
    request: Request,
    agent: AgentName = None,
    source: Annotated[str, Query(description="Read the sample as if this source had given it.")] = SIGNAL,
) -> Response:
    """What this signal would do now."""
    spec = spec_of(request, agent)
    if source not in (known := [SIGNAL, *spec.sources]):
        raise NotFound(f'{spec.name} has no source "{source[:100]}".{suggest(source[:100], known)}')
    store = service_of(request).engine.store
    async with bodies_of(request).signals(
        request, partial(samples.read, spec, source, store.clock())
    ) as sample:
        if len(sample.observations) > _LARGEST_SAMPLE:
            raise HTTPException(413, f"a sample holds at most {_LARGEST_SAMPLE:,} signals")
        return _reply(asdict(await store.read(lambda tx: sample.explain(tx.now, tx))))


@router.get("/agent/export/{run_id}")
@needs("read")
async def export_run(request: Request, run_id: str) -> Exported:
    """The run as a file for `standwatch test`."""
    spec, run = await _run(request, run_id)
    if run.trigger == "retry":
        raise Conflict("a spec test cannot retry. Export the run that this one tried again")
    if "at" not in run.stages.get("decide", {}):
        raise Conflict(f"the run has not decided anything to test: it is {run.status}")
    return Exported(await service_of(request).engine.store.read(lambda tx: export.as_test(tx, spec, run)))


def _unanswered(spec: Spec, purpose: str, reading: Reading) -> Unanswered:
    named = [
        (naming.observed(each) or "a signal without a name") + " (resolved)" * (each.status == "resolved")
        for each in reading.observations[:_NAMED]
    ]
    found = vars(explain(cases.without_run(spec, purpose, reading)))
    return Unanswered(
        **found, id=str(reading.seq), signals=named, omitted=len(reading.observations) - len(named)
    )


async def _run(request: Request, run_id: str) -> tuple[Spec, Run]:
    await grants.check_run(request, run_id)
    engine = service_of(request).engine
    run = await engine.store.read(lambda tx: runs.get(tx, run_id))
    if run is None:
        raise NotFound(f"there is no run {run_id}")
    try:
        return await engine.spec_of(run.agent, run.version), run
    except SpecError as error:
        raise Conflict(
            f"the spec that this run began with no longer loads: {error.faults[0].message}"
        ) from None
    except KeyError:
        raise NotFound(f"this server does not serve {run.agent}") from None


def _reply(value: Json) -> Response:
    return Response(json.dumps(secrets.mask(value)), media_type="application/json")
