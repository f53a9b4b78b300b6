"""Answers one proposer's tool calls."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from standwatch.api.mcp import schemas, views
from standwatch.engine import outside
from standwatch.engine.engine import Engine
from standwatch.engine.outside import Refused
from standwatch.llm.tools.schema import fault
from standwatch.model import ActionState, Json
from standwatch.spec import jsonvalues, limits
from standwatch.spec.spec import Spec
from standwatch.store import incidents
from standwatch.store.incidents import Stored
from standwatch.store.transaction import Tx

PLANNED_WITHIN = 5.0
"""Seconds for which proposing waits, so that its reply can already say "blocked" or "waits for approval"."""
_UNDER_WAY = (ActionState.PENDING, ActionState.APPLYING)  # a runbook applies its first reads before it asks
_REPEATED = "That is the earlier proposal: this call proposed nothing. A new `request_id` makes a new one."


@dataclass(frozen=True)
class Tools:
    engine: Engine
    proposer: str
    agents: Mapping[str, Spec]
    """Those that have `mcp`, and that the proposer is granted. Nothing of any other is found."""

    async def call(self, name: str, arguments: dict[str, Json]) -> dict[str, Json]:
        """Raises Refused."""
        if len(jsonvalues.as_text(arguments)) > limits.PROPOSAL_CHARS:
            raise Refused(
                "bad_arguments", f"the arguments are longer than {limits.PROPOSAL_CHARS:,} characters"
            )
        if offering := [spec for spec in self.agents.values() if name in spec.offered]:
            return await self._propose(name, offering, arguments)
        if not (self.agents and name in schemas.READING):
            names = ", ".join(each["name"] for each in schemas.listed(self.agents)) or "none"
            raise Refused("not_found", f'there is no tool "{name[:100]}". You are offered: {names}')
        given = _checked(schemas.READING[name][1], arguments)
        if name == "status":
            return await self._status(**given)
        return await (self._incident(**given) if name == "incident" else self._incidents(**given))

    async def _propose(self, name: str, offering: list[Spec], arguments: dict[str, Json]) -> dict[str, Json]:
        own = _checked(
            schemas.PROPOSING, {key: arguments.get(key) for key in schemas.PROPOSING["properties"]}
        )
        agent, incident = own.pop("agent", None), own.pop("incident", None)
        found = await self.engine.store.read(lambda tx: self._find(tx, incident)) if incident else None
        if found and agent not in (None, found.agent):
            raise Refused("bad_arguments", f"that incident belongs to the agent {found.agent}")
        spec = _choose(name, offering, found.agent if found else agent)
        params = _params(spec.params_schema(name), arguments)
        request = outside.Request(self.proposer, name, params, incident=found and found.incident.id, **own)
        run_id, repeated = await outside.propose(self.engine, spec, request)
        view = await self._follow(run_id, PLANNED_WITHIN, lambda now: now["state"] not in _UNDER_WAY)
        if repeated and view["done"]:
            view["message"] = f"{view['message']}\n{_REPEATED}"
        return view | {"repeated": repeated}

    async def _status(self, id: str | None = None, wait: float = 0) -> dict[str, Json]:
        if id is not None:
            return await self._follow(id, wait, lambda now: now["done"])

        def read(tx: Tx) -> list[Json]:
            found = outside.recent(tx, self.agents, self.proposer)
            return [views.proposal(tx, self.engine, run, whole=False) for run in found]

        return {"proposals": await self.engine.store.read(read)}

    async def _follow(self, run_id: str, seconds: float, until: Callable[[Json], bool]) -> dict[str, Json]:
        """It polls, since another process may be the one that carries the proposal out."""

        def read(tx: Tx) -> dict[str, Json]:
            return views.proposal(tx, self.engine, outside.own_run(tx, self.agents, self.proposer, run_id))

        end, pause = time.monotonic() + seconds, 0.02
        while not until(view := await self.engine.store.read(read)):
            if (left := end - time.monotonic()) <= 0 or self.engine.draining:
                break
            await asyncio.sleep(min(pause := min(pause * 1.5, 0.5), left))
        return view

    async def _incidents(
        self, status: str = "open", q: str | None = None, limit: int = 20, cursor: str | None = None
    ) -> dict[str, Json]:
        def read(tx: Tx) -> dict[str, Json]:
            wanted, before, most = None if status == "all" else status, cursor and int(cursor), int(limit)
            found = incidents.page(
                tx, among=list(self.agents), status=wanted, q=q, before=before or None, limit=most + 1
            )
            return {
                "incidents": [views.incident_in_brief(tx, each) for each in found[:most]],
                "next": str(found[most - 1].seq) if found[most:] else None,
            }

        return await self.engine.store.read(read)

    async def _incident(self, id: str) -> dict[str, Json]:
        return await self.engine.store.read(lambda tx: views.incident(tx, self._find(tx, id)))

    def _find(self, tx: Tx, start: str) -> Stored:
        ids = incidents.starting_with(tx, start, list(self.agents))
        if len(ids) > 1:
            raise Refused("bad_arguments", f"several incidents start with {start}")
        if not (found := incidents.get(tx, ids[0]) if ids else None):
            raise Refused("not_found", f"there is no incident {start}")
        return found


def _checked(schema: Mapping[str, Json], arguments: Mapping[str, Json]) -> dict[str, Json]:
    """Models often send null or "" for an argument that they mean to leave out."""
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    if wrong := fault(schema, given):
        raise Refused("bad_arguments", wrong)
    return given


def _params(schema: Mapping[str, Json], arguments: Mapping[str, Json]) -> dict[str, Json]:
    """The action's own. A null counts as left out unless the param takes one, and 2.0 as 2."""
    declared, params = schema["properties"], {}
    for key, value in arguments.items():
        is_its_own = key in declared or key not in schemas.PROPOSING["properties"]
        if is_its_own and not (value is None and fault({**schema, "required": []}, {key: None})):
            is_whole = (
                isinstance(value, float)
                and declared.get(key, {}).get("type") == "integer"
                and value.is_integer()
            )
            params[key] = int(value) if is_whole else value
    return params


def _choose(action: str, offering: list[Spec], agent: str | None) -> Spec:
    chosen = [spec for spec in offering if agent in (None, spec.name)]
    if len(chosen) == 1:
        return chosen[0]
    names = ", ".join(spec.name for spec in offering)
    if agent is None:
        raise Refused(
            "bad_arguments", f"several agents offer {action}, so give `agent` or `incident`: {names}"
        )
    raise Refused("not_found", f'no agent "{agent}" offers {action} to you. These do: {names}')
