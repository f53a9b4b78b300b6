"""Whether runs can execute, and what is down."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from standwatch.engine.engine import Engine
from standwatch.runtime.service import Service
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import MODEL, targets_of
from standwatch.store.transaction import Tx

_PATIENCE = 5


@dataclass(frozen=True)
class Health:
    checks: dict[str, str]
    """"ok", or what is wrong."""
    cause: str | None
    """Set if no run can execute."""
    of_agents: Collection[str] = ()
    """The checks that are about one agent."""

    @property
    def status(self) -> str:
        return "down" if self.cause else "ok" if set(self.checks.values()) == {"ok"} else "degraded"


async def intake_problem(service: Service) -> str | None:
    """Makes a real write, since a full disk can still be read."""
    try:
        async with asyncio.timeout(_PATIENCE):
            await service.engine.store.write(Commit.UPKEEP, lambda tx: tx.put("probe", "intake", tx.now))
    except StoreUnavailable as error:
        return str(error)
    except TimeoutError:
        return "the database does not answer"
    return None


async def budgets(engine: Engine, agents: Collection[str]) -> dict[str, str | None]:
    """For each of these agents whose model has a limit for the day: why it is out of budget, or None."""
    found = {}
    for spec in (engine.agents[name] for name in agents):
        if (llm := spec.document.decide.llm) and (
            llm.budget.max_api_calls_per_day or llm.budget.max_tokens_per_day
        ):
            from standwatch.llm.budget import Budget  # an agent without a model loads none of this

            state = engine.context(spec, "llm").state
            found[spec.name] = await Budget(llm.budget, state, engine.store.clock).spent()
    return found


async def check(service: Service, agents: Collection[str]) -> Health:
    engine = service.engine

    def prefix_of(agent: str) -> str:
        return f"{agent}/" if len(engine.agents) > 1 else ""

    def parts(tx: Tx) -> dict[str, str]:
        found = {}
        for agent in agents:
            spec = engine.agents[agent]
            prefix = prefix_of(agent)
            for part, seen in tx.values(f"health:{agent}").items():
                kind, _, name = part.partition(":")
                if (part == MODEL and spec.document.decide.llm) or name in {
                    "source": [*spec.all_sources, *(each.name for each in spec.enrichers)],
                    "agent": spec.document.agents,
                }.get(kind, targets_of(spec)):
                    found[prefix + part] = "ok" if seen["ok"] else seen["error"]
            if aside := engine.set_aside.identities(spec):
                found[f"{prefix}signals"] = f"set aside, after two deaths of the process: {', '.join(aside)}"
        return found

    database, sources = await intake_problem(service), {}
    try:
        if not database:
            sources = await engine.store.read(parts)
            for agent, spent in (await budgets(engine, agents)).items():
                part = prefix_of(agent) + MODEL
                sources[part] = spent or sources.get(part, "ok")
    except StoreUnavailable as error:
        database = str(error)
    stopping = "Standwatch is shutting down" if engine.draining else None
    core = {
        "database": engine.store.damage or database,
        "prefect": service.executor.problem or service.executor.refusal,
        "executor": stopping,
    }
    checks = {name: problem or "ok" for name, problem in (core | service.presses.problems).items()} | sources
    return Health(checks, next(filter(None, core.values()), None), of_agents=sources.keys())
