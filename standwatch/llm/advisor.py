"""The model's side of the decide stage: recall, investigate, report, and later remember the outcome."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from standwatch.engine.advice import Advice, ModelProposal, admit
from standwatch.engine.engine import Engine
from standwatch.llm import model_use, prompt
from standwatch.llm.budget import Budget
from standwatch.llm.client import ModelClient, provider_class
from standwatch.llm.investigation import Findings, investigate
from standwatch.llm.text import clean, cut
from standwatch.llm.tools.toolset import open_tools
from standwatch.llm.tools.workbench import Call, GuardedWorkbench, Offer
from standwatch.model import Code, Json, Reading
from standwatch.plugin import Action, Permanent
from standwatch.policy import guards
from standwatch.spec.llm import Llm
from standwatch.spec.spec import Spec
from standwatch.store import inbox
from standwatch.store.inbox import Message
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx

_WHY = 600  # characters of the report that stand beside a proposal


class RunMemory(Protocol):
    async def recall(self, spec: Spec, readings: Sequence[Reading]) -> dict[str, Json]:
        """The report's keys about memory."""

    async def remember(self, spec: Spec, run: Mapping[str, Json]) -> None: ...


class ModelAdvisor:
    def __init__(self, engine: Engine, memory: RunMemory) -> None:
        self._engine, self._memory = engine, memory

    async def advise(
        self, spec: Spec, run_id: str, readings: Sequence[Reading], messages: Sequence[Message]
    ) -> Advice:
        engine, llm = self._engine, _llm(spec)
        context = engine.context(spec, "llm")
        budget = Budget(llm.budget, context.state, engine.store.clock)
        await asyncio.to_thread(provider_class, llm)
        try:
            client = ModelClient(llm, budget, context.clients)
        except Permanent as error:
            return Advice(_report(Findings(f"Stopped: {error}"), budget), error=str(error))
        # Without its messages, a followed source would be shown to the model as having no data.
        followed = {name for name, source in spec.sources.items() if source.follows}
        readings = [r for r in readings if r.observations or r.error or r.source not in followed]
        lines = prompt.message_lines(llm, messages)
        sent = messages[: len(lines)]
        situation = [Reading("", 0, tuple(each.observation for each in sent)), *readings]
        recalled = await self._memory.recall(spec, situation) if llm.memory.enabled else {"memories": []}
        wishes: list[tuple[str, dict[str, Json]]] = []

        async def propose(action: str, params: dict[str, Json]) -> str:
            if (action, params) in wishes:
                return "You have already proposed this."
            before = [each for name, each in wishes if name == action]
            caveat = _kind(spec, action).caveat(params, before)
            wishes.append((action, params))
            if action in llm.no_repeats and await self._is_repeat(
                spec, ModelProposal(action, params), before
            ):
                return "This will be blocked: it repeats what you proposed a short while ago. Find something new."
            return caveat or "Proposed. It has not run, and its outcome will not be known during this run."

        async def on_call(call: Call) -> None:
            model_use.count_call(spec.name, run_id, call)
            engine.emit(spec.name, run_id, "tool", call.to_json())

        async def on_analysis(text: str) -> None:
            engine.emit(spec.name, run_id, "analysis", {"text": text})

        seen = [{"source": r.source, **each.to_json()} for r in readings for each in r.observations]
        run = {"run_id": run_id, "observations": seen, "memories": recalled["memories"]}
        if spec.has_inbox:
            earlier = await engine.store.read(lambda tx: inbox.oldest(tx, spec.name, ["done"]))
            run["messages"] = [each.to_json() for each in (*earlier, *sent)]
            seen += [each.to_json() for each in sent]
        try:
            async with open_tools(llm, context, run, spec.enrichers) as toolset:
                workbench = GuardedWorkbench(llm, toolset, offers(spec), propose, on_call)
                task = prompt.task_message(
                    llm, engine.store.clock(), readings, run["memories"], toolset.errors, lines
                )
                findings = await investigate(llm, client, workbench, task, on_analysis)
        finally:
            model_use.count_budget(spec.name, run_id, budget)
        report = _report(findings, budget, workbench.calls, toolset.errors) | recalled
        proposals = [
            ModelProposal(action, params, cut(_kind(spec, action).reason_for(params, findings.text), _WHY))
            for action, params in wishes
        ]
        # What was proposed stands even after a failure, so to give those messages again would answer them twice.
        read = _in_prompt(sent, lines, findings.seen) if wishes or _has_finished(findings, budget) else []
        return Advice(report, proposals, findings.error, sent, read)

    async def _is_repeat(self, spec: Spec, wish: ModelProposal, before: Sequence[Mapping[str, Json]]) -> bool:
        """`before` has the params of this run's earlier proposals of that action, which are not stored yet."""
        proposal = admit(spec, wish)
        if any(admit(spec, ModelProposal(wish.action, each)).key == proposal.key for each in before):
            return True
        candidate = guards.Candidate(proposal.rule, proposal.key, wish.action, "")

        def check(tx: Tx) -> bool:
            found = guards.check(candidate, spec, StoredLedger(tx, spec.name, spec.simulated), tx.now)
            return found is not None and found.code is Code.COOLDOWN

        return await self._engine.store.read(check)

    async def remember(self, spec: Spec, run: Mapping[str, Json]) -> None:
        if _llm(spec).memory.enabled:
            await self._memory.remember(spec, run)


def offers(spec: Spec) -> list[Offer]:
    """Each entry of `may_propose` under its type's `tool_name` if no other has that, or else under its name."""
    offered, aliases = [], []
    for name in dict.fromkeys(_llm(spec).may_propose):
        offered.append(Offer(name, name, spec.description_of(name), spec.params_schema(name)))
        if name in spec.actions and (alias := getattr(spec.actions[name].plugin, "tool_name", None)):
            aliases.append(dataclasses.replace(offered[-1], name=alias))
    uses = Counter(offer.name for offer in (*offered, *aliases))
    renamed = {alias.action: alias for alias in aliases if uses[alias.name] == 1}
    return [renamed.get(offer.action, offer) for offer in offered]


def _kind(spec: Spec, action: str) -> type[Action[Any]]:
    """A runbook or a workflow has the defaults."""
    kind = spec.actions[action].plugin if action in spec.actions else Action
    return kind if issubclass(kind, Action) else Action


def _has_finished(findings: Findings, budget: Budget) -> bool:
    """A run's own limit would stop it on the same messages again. The day's limit passes."""
    return findings.reported or not (findings.error or (budget.exhausted or "").endswith("_per_day"))


def _in_prompt(sent: Sequence[Message], lines: Sequence[str], seen: str) -> Sequence[Message]:
    """Those that were not cut out to fit the model's context. The first counts even so, or it would wait for ever."""
    return [
        each for each, line in zip(sent, lines, strict=True) if seen and (line in seen or each is sent[0])
    ]


def _llm(spec: Spec) -> Llm:
    assert spec.document.decide.llm, "the engine asks only for agents with a model"
    return spec.document.decide.llm


def _report(
    findings: Findings, budget: Budget, calls: Sequence[Call] = (), tool_errors: Sequence[str] = ()
) -> dict[str, Json]:
    return {
        "text": clean(findings.text),
        "cut_off": findings.cut_off,
        "tool_calls": [call.to_json() for call in calls],
        "api_calls": budget.api_calls,
        "tokens": budget.tokens,
        "budget_exhausted": budget.exhausted is not None,
        "budget_limit": budget.exhausted,
        "tool_errors": list(tool_errors),
    }
