"""The last reload that was refused. It stands until those agents' specs are loaded again."""

import json
from collections.abc import Collection
from dataclasses import asdict

from standwatch.model import Json
from standwatch.spec import secrets
from standwatch.spec.faults import SpecError
from standwatch.store.transaction import Tx

_SCOPE = "reload_refused"


def note(tx: Tx, agents: Collection[str], by: str, error: SpecError | None) -> None:
    """`agents` are those that the process serves. Another process's specs may be sound."""
    found = error and {"by": by, "at": tx.now, "faults": [asdict(each) for each in error.faults]}
    tx.put(_SCOPE, _key(agents), secrets.mask(found))
    for agent in agents:
        tx.emit(agent, None, "reload", {"refused": error is not None})


def refusal(tx: Tx, agents: Collection[str]) -> Json:
    return tx.get(_SCOPE, _key(agents))


def forget(tx: Tx, agents: Collection[str]) -> None:
    if refusal(tx, agents):
        note(tx, agents, "standwatch", None)


def _key(agents: Collection[str]) -> str:
    return json.dumps(sorted(agents))
