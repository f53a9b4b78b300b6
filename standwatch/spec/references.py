"""Checks that the names in a spec point at something. It reads plain data, so other faults do not hide these."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import jsonschema

from standwatch.fields import parse_duration
from standwatch.model import SIGNAL
from standwatch.spec.annotations import Place
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.faults import Faults, suggest
from standwatch.spec.incidents import DIAGNOSE, ENRICH
from standwatch.spec.variables import at

SOURCES, RULES, ACTIONS = ("observe", "sources"), ("decide", "rules"), ("act", "actions")
RUNBOOKS = ("act", "runbooks")
_NO_REPEATS = ("decide", "llm", "no_repeats")


def entries(data: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """The items of the list at `place`, or the one value that stands for a list."""
    found = at(data, place)
    if isinstance(found, list):
        yield from (((*place, index), item) for index, item in enumerate(found))
    elif found is not None:
        yield place, found


def blocks(data: Any, place: Place) -> Iterator[tuple[Place, dict[str, Any]]]:
    """The mappings in the list or mapping at `place`."""
    found = at(data, place)
    items = found.items() if isinstance(found, dict) else enumerate(found if isinstance(found, list) else [])
    return (((*place, key), item) for key, item in items if isinstance(item, dict))


def check(data: Any, streams: Collection[str], faults: Faults) -> None:
    sources = [str(place[-1]) for place, _ in blocks(data, SOURCES)]
    actions = [str(place[-1]) for place, _ in blocks(data, ACTIONS)]
    doable = [*actions, *(str(place[-1]) for place, _ in blocks(data, RUNBOOKS))]
    polled = [name for name in sources if name not in streams]

    def refer(place: Place, kind: str, names: list[str]) -> None:
        for spot, name in entries(data, place):
            if str(name) not in names:
                faults.add(spot, f'unknown {kind} "{name}".{suggest(name, names)}')

    if SIGNAL in sources:
        faults.add((*SOURCES, SIGNAL), "this name stands for submitted signals. Choose another", at_key=True)
    seen = set()
    for place, rule in blocks(data, RULES):
        if "name" in rule and str(rule["name"]) in seen:
            faults.add((*place, "name"), "another rule has this name")
        seen.add(str(rule.get("name")))
        refer((*place, "source"), "source", [SIGNAL, *sources])
        refer((*place, "action"), "action", doable)
        if rule.get("source", SIGNAL) in (SIGNAL, *streams) and _lasts(rule.get("for")):
            advice = '"for" needs a polled source. For a signal, set "for" in the sender\'s own alert rule'
            faults.add((*place, "for"), advice, at_key=True)
        for key in ("condition", "key"):
            with contextlib.suppress(ExpressionError):
                for name in compiled(str(rule.get(key, "true"))).sources - {"*", SIGNAL, *sources}:
                    faults.add((*place, key), f'unknown source "{name}".{suggest(name, sources)}')
    for place, action in blocks(data, ACTIONS):
        refer((*place, "verify", "source"), "polled source", polled)
        _check_params(place, action.get("params"), faults)
    for place, runbook in blocks(data, RUNBOOKS):
        if str(place[-1]) in actions:
            faults.add(place, "an action has this name too", at_key=True)
        _check_params(place, runbook.get("params"), faults)
        for spot in (*_done_at(data, (*place, "steps")), *_done_at(data, (*place, "on_failure"))):
            refer(spot, "action", doable)
    refer(("decide", "llm", "may_propose"), "action", doable)
    refer(("mcp", "may_propose"), "action", doable)
    refer(("decide", "llm", "needs"), "polled source", polled)
    offered = [str(name) for _, name in entries(data, ("decide", "llm", "may_propose"))]
    for name in found if isinstance(found := at(data, _NO_REPEATS), dict) else ():
        if str(name) not in offered:
            faults.add(
                (*_NO_REPEATS, name), f'"{name}" is not in may_propose.{suggest(name, offered)}', at_key=True
            )
    for place, agent in blocks(data, ("agents",)):
        if agent.get("type") == "synthesis" and not (agent.get("llm") or at(data, ("decide", "llm"))):
            faults.add(
                place, f'agent "{place[-1]}" needs a model: give it llm, or add decide.llm', at_key=True
            )
    for place, _ in (*blocks(data, ENRICH), *entries(data, DIAGNOSE)):
        refer((*place, "sources"), "source", [SIGNAL, *sources])
    for place, _ in blocks(data, ("safety", "budgets")):
        refer((*place, "actions"), "action", actions)
    for place, _ in entries(data, ("safety", "freeze")):
        refer((*place, "actions"), "action", actions)


def _done_at(data: Any, place: Place) -> Iterator[Place]:
    """The places in a runbook's list of steps that name an action or a runbook."""
    for spot, step in entries(data, place):
        if isinstance(step, dict):
            yield (*spot, "do")
            yield from _done_at(data, (*spot, "try"))
        elif isinstance(step, str):
            yield spot


def _lasts(duration: Any) -> bool:
    try:
        return parse_duration(duration) > 0
    except ValueError:
        return False


def _check_params(place: Place, params: Any, faults: Faults) -> None:
    for name, schema in params.items() if isinstance(params, dict) else ():
        try:
            jsonschema.Draft202012Validator.check_schema(schema)
        except jsonschema.SchemaError as error:
            faults.add((*place, "params", name), f'params: "{name}" is not a JSON Schema: {error.message}')
