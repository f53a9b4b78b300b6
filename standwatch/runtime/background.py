"""Runs a spec's `agents:` in a sandbox whose memory is the store and whose signals go to intake."""

from typing import Any

from standwatch.agents.sandbox import Sandbox
from standwatch.background import Agent, Finding
from standwatch.engine.engine import Engine
from standwatch.engine.signals import plain
from standwatch.model import SIGNAL
from standwatch.plugin import Entry
from standwatch.spec.background import BackgroundBlock
from standwatch.spec.spec import Spec

_CHILDREN = 50


async def run_agents(engine: Engine, agent: str) -> None:
    """Until they are all done or it is cancelled. It closes its event loop's clients, so give it its own."""
    spec = engine.agents[agent]

    async def submit(finding: Finding) -> None:
        plain(finding.body)  # a body that intake cannot read is the agent's error
        # As a stream's entry, so that one which is sent again after a crash is known by its id.
        entry = Entry(f"{finding.agent}\n{finding.id}", finding.body)
        await engine.intake.take_entries(engine.agents[agent], SIGNAL, [entry], by=f"agent:{finding.agent}")

    blocks = spec.document.agents
    sandbox = Sandbox(context=engine.context(spec, ""), on_signal=submit, max_agents=len(blocks) + _CHILDREN)
    for name, block in blocks.items():
        sandbox.add(_make(spec, block), name)
    await sandbox.run()


def _make(spec: Spec, block: BackgroundBlock) -> Agent[Any]:
    kind, keys = block.find("agent", block.type, spec.folder), block.keys
    if "llm" in kind.config_model.model_fields:
        keys.setdefault("llm", spec.document.decide.llm)
    return kind(kind.config_model.model_validate(keys, context={"folder": spec.folder}))
