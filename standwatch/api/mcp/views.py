"""Proposals and incidents for an outside model. Each field is picked by name, and lists are cut to fit a prompt."""

from collections.abc import Mapping
from datetime import UTC, datetime

from standwatch.engine import incident_views, views
from standwatch.engine.engine import Engine
from standwatch.llm.text import cut, to_text
from standwatch.model import ActionState as S
from standwatch.model import Json, Proposal, Step
from standwatch.policy import approval, naming, standing, states
from standwatch.policy.runbook import progress
from standwatch.store import proposals, readings
from standwatch.store.incidents import Stored
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

_LISTED, _ENTRIES, _OUTPUT, _ANNOTATION = 50, 100, 4000, 1000
_ACTION = ("name", "target_name", "summary", "state", "code", "reason")
_ALERT = ("id", "title", "name", "labels", "value", "status", "explained_by", "hold")


def proposal(tx: Tx, engine: Engine, run: Run, *, whole: bool = True) -> dict[str, Json]:
    """`run` is the one that the proposer started. If a person has had it tried again, this follows that."""
    found = next(iter(proposals.decided_in(tx, run.id)), None)
    while found and found.retried_in and (later := proposals.decided_in(tx, found.retried_in)):
        found = later[0]
    asked = readings.payload(tx, run.id) or {}
    view = {"id": run.id, "agent": run.agent, "action": asked.get("action"), "params": asked.get("params")}
    view |= {"proposed_at": _time(run.created), "link": engine.link(found.run_id if found else run.id)}
    if found is None:
        done = run.status in states.FINISHED_RUN
        said = run.result if done else "It waits for an executor."
        return view | {
            "state": run.status if done else S.PENDING,
            "done": done,
            "code": None,
            "message": said,
        }
    step = _deciding_step(found)
    said = standing.status(found, approval.terms_now(found, engine.agents.get(run.agent)))
    return view | {
        "state": _state(found),
        "done": found.outcome is not None,
        "code": step and step.code,
        "message": said,
        "incident": found.incident,
        **({"steps": list(map(_step, views.action_views(found)))} if whole else {}),
    }


def _deciding_step(found: Proposal) -> Step | None:
    """The one that waits, or that ended it, which may be a read."""
    if found.waiting or found.outcome is None:
        return naming.main_step(found) if found.waiting else None
    return progress.standing(found).stopper or naming.main_step(found)


def _state(found: Proposal) -> S:
    if found.outcome is not None:
        return found.outcome.public
    present = {step.state.public for step in found.steps}
    return next(
        (each for each in (S.AWAITING_APPROVAL, S.APPLYING, S.VERIFYING) if each in present), S.PENDING
    )


def _step(action: Mapping[str, Json]) -> dict[str, Json]:
    output = None if action["output"] is None else cut(to_text(action["output"]), _OUTPUT)
    return _pick(action, *_ACTION, "left_in_place") | {"output": output}


def incident_in_brief(tx: Tx, found: Stored) -> dict[str, Json]:
    incident, told = found.incident, incident_views.summary(tx, found.incident.id)
    return {
        "id": incident.id,
        "agent": found.agent,
        "title": told.title,
        "status": incident.status,
        "severity": told.severity,
        "opened": _time(incident.opened),
        "closed": _time(incident.closed),
        "counts": {"alerts": told.alerts, "firing": told.firing, "held": told.held},
    }


def incident(tx: Tx, found: Stored) -> dict[str, Json]:
    whole = incident_views.whole(tx, found)
    causes, entries = (whole["diagnosis"] or {}).get("causes", ()), whole["timeline"]
    return incident_in_brief(tx, found) | {
        "cause": whole["cause"] and _alert(whole["cause"]),
        "diagnosis": [{key: each.get(key) for key in ("service", "score", "why")} for each in causes],
        "alerts": list(map(_alert, whole["alerts"][:_LISTED])),
        "actions": [_pick(each, *_ACTION, "rule", "proposer") for each in whole["actions"][:_LISTED]],
        "timeline": [{"at": _time(each["at"]), **_pick(each, "text", "by")} for each in entries[-_ENTRIES:]],
        "left_out": {
            "alerts": max(whole["counts"]["alerts"] - _LISTED, 0),
            "actions": len(whole["actions"][_LISTED:]),
            "timeline": len(entries[:-_ENTRIES]),
        },
    }


def _alert(alert: Mapping[str, Json]) -> dict[str, Json]:
    annotations = {name: cut(to_text(text), _ANNOTATION) for name, text in alert["annotations"].items()}
    return _pick(alert, *_ALERT) | {"annotations": annotations, "received": _time(alert["received"])}


def _pick(view: Mapping[str, Json], *keys: str) -> dict[str, Json]:
    return {key: view[key] for key in keys}


def _time(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
