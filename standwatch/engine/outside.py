"""Takes a proposal from an outside agent: once however often it is sent, and within that agent's rate.

From there on it is a model's proposal, and goes through `decide` like one.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from standwatch.engine import advising
from standwatch.engine.advice import ModelProposal, admit
from standwatch.engine.engine import Engine
from standwatch.fields import format_duration
from standwatch.incidents.records import Alert
from standwatch.model import ActionState, Code, Json, digest
from standwatch.policy import naming, states
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import incidents, marks, proposals, readings, runs
from standwatch.store.commits import Commit
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

TRIGGER = "mcp"
REPEAT_WITHIN = 600
"""Seconds after a proposal's end in which the same call is still taken for a retry."""
RECENT = 20
_WHY, _ALERTS = 600, 2000


class Refused(Exception):
    """Nothing was proposed. The message tells the outside agent why, and what it can do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Request:
    proposer: str
    action: str
    params: Mapping[str, Json]
    reason: str = ""
    incident: str | None = None
    """A whole id, of an incident of this agent."""
    alert: str | None = None
    request_id: str | None = None

    @property
    def content(self) -> dict[str, Json]:
        """What makes two calls the same. Not the reason, which a model words anew when it tries again."""
        params = {key: value for key, value in self.params.items() if key != "reason"}
        given = {"action": self.action, "params": params, "incident": self.incident}
        return secrets.mask(given | {"alert": self.alert})

    @property
    def key(self) -> str:
        return digest([TRIGGER, self.proposer, self.request_id or self.content])


async def propose(engine: Engine, spec: Spec, request: Request) -> tuple[str, bool]:
    """The id of its run, and whether an earlier call started that. Raises Refused."""
    reason = secrets.mask(request.reason).strip()
    said = f": {naming.clip(reason, _WHY)}" if reason else ", with no reason given"
    why = f"proposed over MCP by {request.proposer}{said}"
    wish = ModelProposal(request.action, request.params, why, request.proposer)
    try:
        request = replace(request, params=admit(spec, wish).params)  # a default is the same, given or not
    except ValueError as error:
        raise Refused("bad_arguments", str(error)) from None

    def store(tx: Tx) -> tuple[str, bool] | Refused:
        """A refusal is returned, since what it has audited must still be committed."""
        try:
            if earlier := _earlier(tx, spec, request):
                return earlier.id, True
            alert = _subject(tx, request)
            _check_rate(tx, spec, request)
        except Refused as refusal:
            return refusal
        run = advising.run_for(spec, [wish], TRIGGER, request.proposer, reason)
        run.idempotency_key = request.key
        runs.release_idempotency_key(tx, spec.name, request.key)
        advising.start(tx, run, request.content, alert)
        made = [*_made(tx, spec.name, request.proposer), [tx.now, run.id]]
        tx.put(_scope(spec.name), request.proposer, made[-max(RECENT, _rate(spec)[0]) :])
        return run.id, False

    found = await engine.store.write(Commit.INTAKE, store, spec.name)
    if isinstance(found, Refused):
        raise found
    return found


def recent(tx: Tx, agents: Collection[str], proposer: str) -> list[Run]:
    """Its latest runs, newest first."""
    made = sorted((each for agent in agents for each in reversed(_made(tx, agent, proposer))), key=_age)
    return [run for _, run_id in made[:RECENT] if (run := runs.get(tx, run_id))]


def own_run(tx: Tx, agents: Collection[str], proposer: str, start: str) -> Run:
    """By its id or, for a recent one, by the start of that. Raises Refused."""
    made = {
        run_id for agent in agents for _, run_id in _made(tx, agent, proposer) if run_id.startswith(start)
    }
    if len(made) > 1:
        raise Refused("bad_arguments", f"several of your proposals start with {start}")
    run = runs.get(tx, made.pop() if made else start)
    if not (run and run.agent in agents and (run.trigger, run.by) == (TRIGGER, proposer)):
        raise Refused("not_found", f"you have no proposal {start}. Without `id`, `status` lists yours")
    return run


def _earlier(tx: Tx, spec: Spec, request: Request) -> Run | None:
    """The run of a call that this one repeats. What was blocked or dropped before any change may be asked for anew."""
    run = runs.by_idempotency_key(tx, spec.name, request.key)
    if run is not None and request.request_id:
        if digest(readings.payload(tx, run.id)) != digest(request.content):
            raise Refused("bad_arguments", "this request_id was already used with other arguments")
        return run
    if run is None or run.finished is None:
        return run
    steps = [step for each in proposals.decided_in(tx, run.id) for step in each.steps]
    is_stopped = any(step.state is ActionState.BLOCKED or step.code is Code.PROBLEM_GONE for step in steps)
    if is_stopped and not any(step.changes and step.state in states.SPENDS_BUDGET for step in steps):
        return None
    return run if tx.now < run.finished + REPEAT_WITHIN else None


def _subject(tx: Tx, request: Request) -> Alert | None:
    """The alert that the proposal answers: the one that was named, the incident's cause, or its only one."""
    if request.incident is None:
        if request.alert:
            raise Refused("bad_arguments", "`alert` needs its `incident`")
        return None
    found = incidents.get(tx, request.incident)
    alerts = incidents.alerts_of(tx, found.incident.id, _ALERTS) if found else []
    if request.alert:
        if not (named := [each for each in alerts if each.id.startswith(request.alert)]):
            raise Refused(
                "not_found", f"the incident has no alert with the id {request.alert}: {_listed(alerts)}"
            )
        if len(alerts := named) > 1:
            raise Refused("bad_arguments", f"several alerts start with {request.alert}: {_listed(named)}")
    ended = incidents.ended(tx, alerts)  # the sweep may not have seen to them yet
    if not (firing := [each for each in alerts if each.firing and each.member not in ended]):
        what = "that alert no longer fires" if request.alert else "no alert of that incident fires any more"
        raise Refused("problem_gone", what)
    if not (free := [each for each in firing if not each.is_held]):
        raise Refused(
            "symptom", f"{firing[0].title} is held as a symptom. Answer its cause, or a person can release it"
        )
    if len({each.member for each in free}) > 1 and not (free[0].explains and not free[0].cause):
        raise Refused("bad_arguments", f"several of its alerts fire, so name one as `alert`: {_listed(free)}")
    return free[0]


def _listed(alerts: list[Alert]) -> str:
    return "; ".join(f"{each.id} is {each.title}" for each in alerts[:10])


def _check_rate(tx: Tx, spec: Spec, request: Request) -> None:
    (most, per), name = _rate(spec), request.proposer
    counted = [at for at, _ in _made(tx, spec.name, name) if at > tx.now - per]
    if len(counted) < most:
        return
    limit = f"{name} has reached its limit of {most} in {format_duration(per)}"
    if marks.is_first_this_hour(tx, spec.name, TRIGGER, name):
        tx.audit(name, "proposal_refused", agent=spec.name, subject=request.action, reason=limit)
        body = f"{limit}, so its proposal of {request.action} was refused. The limit is mcp.rate."
        tx.tell(spec.name, None, "blocked", "an outside agent proposes too much", body)
    wait = format_duration(max(counted[-most] + per - tx.now, 1))
    raise Refused("rate_limit", f"{limit}. It may propose again in {wait}")


def _rate(spec: Spec) -> tuple[int, float]:
    assert spec.document.mcp, "`admit` has found the action in it"
    return spec.document.mcp.rate.max, spec.document.mcp.rate.per


def _made(tx: Tx, agent: str, proposer: str) -> list[Json]:
    """The time and the run of its latest proposals, oldest first. Retention cannot shorten this list."""
    return tx.get(_scope(agent), proposer) or []


def _scope(agent: str) -> str:
    return f"proposers:{agent}"


def _age(entry: Json) -> float:
    return -float(entry[0])
