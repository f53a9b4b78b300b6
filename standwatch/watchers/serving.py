"""Runs a spec's `agents:` in a sandbox whose memory is the store and whose signals go to intake."""

import asyncio
from dataclasses import replace
from typing import Any

from standwatch.background import Agent, Finding
from standwatch.engine.engine import Engine
from standwatch.intake.formats import plain
from standwatch.model import SIGNAL
from standwatch.plugin import Clients, Entry
from standwatch.spec.background import BackgroundBlock
from standwatch.spec.spec import Spec
from standwatch.store.commits import Commit
from standwatch.store.health import note_health
from standwatch.watchers.sandbox import Sandbox

_CHILDREN = 50


async def run_agents(engine: Engine, spec: Spec) -> None:
    """Runs until it is cancelled. If it returned, agents that have finished would be started again."""

    async def submit(finding: Finding) -> None:
        plain(finding.body)  # a body that intake cannot read is the agent's error
        # Submitted as a stream's entry, so that a repeat after a crash is recognised by its id.
        entry = Entry(f"{finding.agent}\n{finding.id}", finding.body)
        await engine.intake.take_entries(spec, SIGNAL, [entry], by=f"agent:{finding.agent}")

    def report(name: str, error: str | None) -> None:
        if name in blocks:
            engine.store.submit(
                Commit.UPKEEP, lambda tx: note_health(tx, spec.name, f"agent:{name}", error), spec.name
            )

    blocks = spec.document.agents
    sandbox = Sandbox(
        # each agent has its own clients, which close when it stops
        context=replace(engine.context(spec, ""), clients=Clients()),
        on_signal=submit,
        on_health=report,
        max_agents=len(blocks) + _CHILDREN,
    )
    for name, block in blocks.items():
        sandbox.add(_make(spec, block), name)
        report(name, None)
    await sandbox.run()
    await asyncio.Event().wait()


def _make(spec: Spec, block: BackgroundBlock) -> Agent[Any]:
    kind, keys = block.find("agent", block.type, spec.folder), block.keys
    if "llm" in kind.config_model.model_fields and keys.get("llm") is None:
        keys["llm"] = spec.document.decide.llm
    return kind(kind.config_model.model_validate(keys, context={"folder": spec.folder}))
