"""The model's side of the decide stage: recall, investigate, report, and later remember the outcome."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

from standwatch.agents import prompt
from standwatch.agents.investigation import Findings, investigate
from standwatch.agents.memory import notes
from standwatch.agents.models.budget import Budget
from standwatch.agents.models.client import ModelClient, provider_class
from standwatch.agents.text import clean, cut
from standwatch.agents.tools.bench import Bench, Call, Offer
from standwatch.agents.tools.toolset import open_tools
from standwatch.engine.advice import Advice, ModelProposal
from standwatch.engine.engine import Engine
from standwatch.model import Json, Reading
from standwatch.plugin import Permanent
from standwatch.runtime import model_use
from standwatch.runtime.memory import memory_of
from standwatch.spec.llm import Llm
from standwatch.spec.spec import Spec
from standwatch.store import readings as stored_readings

_WHY = 600  # characters of the report that stand beside a proposal


class ModelAdvisor:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def advise(self, spec: Spec, run_id: str, readings: Sequence[Reading]) -> Advice:
        engine, llm = self._engine, _llm(spec)
        context = engine.context(spec, "llm")
        budget = Budget(llm.budget, context.state, engine.store.clock)
        await asyncio.to_thread(provider_class, llm)
        try:
            client = ModelClient(llm, budget, context.clients)
        except Permanent as error:
            return Advice(_report(Findings(f"Stopped: {error}"), budget), error=str(error))
        recalled = await self._recall(spec, readings)
        wishes: list[tuple[str, dict[str, Json]]] = []

        async def propose(action: str, params: dict[str, Json]) -> str:
            if (action, params) in wishes:
                return "You have already proposed this."
            wishes.append((action, params))
            return "Proposed. It has not run, and its outcome will not be known during this run."

        async def on_call(call: Call) -> None:
            model_use.count_call(spec.name, run_id, call)
            engine.emit(spec.name, run_id, "tool", call.to_json())

        async def on_analysis(text: str) -> None:
            engine.emit(spec.name, run_id, "analysis", {"text": text})

        seen = [{"source": r.source, **each.to_json()} for r in readings for each in r.observations]
        run = {"run_id": run_id, "observations": seen, "memories": recalled["memories"]}
        try:
            async with open_tools(llm, context, run) as toolset:
                bench = Bench(llm, toolset, offers(spec), propose, on_call)
                task = prompt.task_message(
                    llm, engine.store.clock(), readings, run["memories"], toolset.errors
                )
                findings = await investigate(llm, client, bench, task, on_analysis)
        finally:
            model_use.count_budget(spec.name, run_id, budget)
        report = _report(findings, budget, bench.calls, toolset.errors) | recalled
        why = cut(findings.text, _WHY)
        return Advice(
            report, [ModelProposal(action, params, why) for action, params in wishes], findings.error
        )

    async def remember(self, spec: Spec, run: Mapping[str, Json]) -> None:
        if not _llm(spec).memory.enabled:
            return
        store, run_id = self._engine.store, run["id"]
        stored = await store.read(lambda tx: stored_readings.of_run(tx, run_id))
        observed = notes.situation(
            [reading for purpose, reading in stored if purpose in ("rules", "context")]
        )
        memory = memory_of(spec, store, self._engine.clients)
        if text := notes.report_note(run, observed):
            await memory.add(text, "report", run_id=run_id, key=f"report:{run_id}")
        if text := notes.outcome_note(run, observed):
            await memory.add(text, "outcome", run_id=run_id, key=f"outcome:{run_id}")

    async def _recall(self, spec: Spec, readings: Sequence[Reading]) -> dict[str, Json]:
        """The report's keys about memory."""
        if not _llm(spec).memory.enabled:
            return {"memories": []}
        memory = memory_of(spec, self._engine.store, self._engine.clients)
        found = await memory.recall(notes.situation(readings))
        return {"memories": found.memories, "memory_search": found.search, "memory_note": found.note}


def offers(spec: Spec) -> list[Offer]:
    """Each action of `may_propose` under its name, and under its type's `tool_name` if no other has that."""
    offered, aliases = [], []
    for name in dict.fromkeys(_llm(spec).may_propose):
        action = spec.actions[name]
        description = action.block.description or (action.plugin.__doc__ or "").strip().partition("\n")[0]
        offered.append(Offer(name, name, description, spec.params_schema(name)))
        if alias := getattr(action.plugin, "tool_name", None):
            aliases.append(dataclasses.replace(offered[-1], name=alias))
    uses = Counter(offer.name for offer in (*offered, *aliases))
    return offered + [alias for alias in aliases if uses[alias.name] == 1]


def _llm(spec: Spec) -> Llm:
    assert spec.document.decide.llm, "the engine asks only for agents with a model"
    return spec.document.decide.llm


def _report(
    findings: Findings, budget: Budget, calls: Sequence[Call] = (), tool_errors: Sequence[str] = ()
) -> dict[str, Json]:
    return {
        "text": clean(findings.text),
        "tool_calls": [call.to_json() for call in calls],
        "api_calls": budget.api_calls,
        "tokens": budget.tokens,
        "budget_exhausted": budget.exhausted is not None,
        "budget_limit": budget.exhausted,
        "tool_errors": list(tool_errors),
    }
