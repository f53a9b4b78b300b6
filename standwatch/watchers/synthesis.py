"""The background agent `synthesis`: has the model sum up what the other agents found."""

import asyncio
from collections.abc import Sequence

import structlog
from pydantic import Field

from standwatch.background import Agent, Finding
from standwatch.fields import Config, Duration
from standwatch.llm.budget import Budget, BudgetExhausted
from standwatch.llm.prompt import GROUND_RULES, data_block, timestamp
from standwatch.plugin import Permanent
from standwatch.spec.llm import Llm

log = structlog.get_logger()

SIGNAL = "summary"
_AT_ONCE = 50  # findings in one summary; the rest go into the next
_TASK = """\
Sum up these findings of background agents for their owner, in a few sentences. \
Put the most important first, connect what belongs together, and use no fact that is not given."""


class SynthesisConfig(Config):
    every: Duration = Field(default=900, gt=0)
    """The pause between summaries. With nothing new, the model is not asked."""
    instructions: str = ""
    """What to look for, and how to write."""
    llm: Llm | None = None
    """The model, with the keys of `decide.llm`, which is the default. Its budget counts for each summary."""


class SynthesisAgent(Agent[SynthesisConfig]):
    """Emits the signal `summary`, whose text is `annotations.summary`."""

    async def run(self) -> None:
        if self.config.llm is None:
            raise Permanent("it needs a model: give it the key llm, or add decide.llm to the spec")
        while True:
            try:
                while news := await self._news():
                    await self._sum_up(self.config.llm, news[:_AT_ONCE])
                    if len(news) <= _AT_ONCE:
                        break
            except BudgetExhausted as limit:
                log.warning("the summary waits for the model's budget", name=self.name, limit=str(limit))
            await asyncio.sleep(self.config.every)

    async def _news(self) -> list[Finding]:
        # Summaries are not summarised, or two of these agents would trigger each other for ever.
        found = await self.findings(self.memory.get("read_up_to", 0))
        return [finding for finding in found if finding.body["signal"] != SIGNAL]

    async def _sum_up(self, llm: Llm, news: Sequence[Finding]) -> None:
        told = [{"at": timestamp(finding.at), **finding.body} for finding in news]
        task = data_block("findings", told, 2 * llm.max_result_chars)
        if earlier := self.memory.get("summary"):
            task += "\n" + data_block("your last summary", [earlier], llm.max_result_chars)
        text = await self._ask(llm, task)
        await self.emit(
            SIGNAL,
            value=len(news),
            annotations={"summary": text},
            data={"agents": sorted({finding.agent for finding in news})},
            id=f"{news[0].id} to {news[-1].id}",
        )
        self.memory.update(summary=text, read_up_to=news[-1].seq)
        await self.save()

    async def _ask(self, llm: Llm, task: str) -> str:
        await asyncio.to_thread(_import_client, llm)
        from autogen_core.models import SystemMessage, UserMessage

        from standwatch.llm.client import ModelClient

        client = ModelClient(llm, Budget(llm.budget, self.context.state), self.context.clients)
        rules = "\n\n".join(filter(None, (self.config.instructions.strip(), _TASK, GROUND_RULES)))
        async with asyncio.timeout(llm.timeout):
            reply = await client.create(
                [SystemMessage(content=rules), UserMessage(content=task, source="user")]
            )
        if not (isinstance(reply.content, str) and reply.content.strip()):
            raise Permanent("the model wrote no summary")
        return reply.content.strip()


def _import_client(llm: Llm) -> None:
    """AutoGen and an SDK take seconds to import, which would stall the other agents."""
    from standwatch.llm.client import provider_class

    provider_class(llm)
