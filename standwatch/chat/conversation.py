"""Runs an AssistantAgent for one speaker: it streams its reply and calls tools."""

from collections.abc import Sequence
from typing import Protocol

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import ModelClientStreamingChunkEvent, ToolCallRequestEvent
from autogen_core import CancellationToken
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import CreateResult

from standwatch.chat import history
from standwatch.chat.masking import StreamMask
from standwatch.llm.client import ModelClient
from standwatch.llm.prompt import GROUND_RULES
from standwatch.llm.tools.workbench import GuardedWorkbench
from standwatch.spec.chat import Chat, Member
from standwatch.spec.llm import Llm

_CHAT = "You are in a chat with a person. Answer in Markdown."
_CUT_OFF = ("length", "content_filter", "unknown")


class Audience(Protocol):
    """Receives a turn's output. All text is masked."""

    speaker: str
    entries: list[history.Entry]
    """The conversation, with what this turn has added."""

    def stream(self, text: str) -> None: ...

    async def pause(self, incomplete: str | None = None, thought: str | None = None) -> None:
        """End the current reply: the text streamed since the last call becomes one transcript entry."""


class Conversation:
    def __init__(
        self,
        llm: Llm,
        chat: Chat,
        client: ModelClient,
        workbench: GuardedWorkbench,
        audience: Audience,
        token: CancellationToken,
        now: str,
        background: str,
    ) -> None:
        self.client, self.token = client, token
        self._llm, self._chat, self._workbench, self._audience = llm, chat, workbench, audience
        self._now, self._background = now, background

    @property
    def entries(self) -> Sequence[history.Entry]:
        return history.bounded(self._audience.entries, self._chat.history_chars)

    async def speak(self, member: Member | None = None) -> Response:
        """Raises what the client raises, and CancelledError once the token is cancelled."""
        audience, mask = self._audience, StreamMask()
        if member:
            audience.speaker = member.name
        told = history.messages(self.entries, member.name if member else None, self._background)
        agent = AssistantAgent(
            "agent",
            self.client,
            workbench=self._workbench,
            system_message=self._system_message(member),
            model_context=UnboundedChatCompletionContext(told),
            model_client_stream=True,
            max_tool_iterations=self._llm.budget.max_api_calls
            + 1,  # no limit of its own, so that the budget stops it
        )
        async for event in agent.on_messages_stream([], self.token):
            if isinstance(event, ModelClientStreamingChunkEvent):
                audience.stream(mask.feed(event.content))
            elif isinstance(event, ToolCallRequestEvent | Response):
                result = self.client.result
                if result.finish_reason not in _CUT_OFF:
                    audience.stream(mask.flush())
                mask = StreamMask()  # what it still holds of a cut-off reply may be half a secret
                await audience.pause(_incomplete(result), result.thought)
                if isinstance(event, Response):
                    response = event
                else:
                    await self._workbench.notice(event.content)
        return response

    def _system_message(self, member: Member | None) -> str:
        parts = [self._llm.instructions.strip()]
        if member and self._chat.team:
            others = [each for each in self._chat.team.members if each is not member]
            parts += [
                member.instructions.strip(),
                f"You are {member.name}, and speak only for yourself. Your teammates:\n{roles(others)}",
            ]
        return "\n\n".join(filter(None, (*parts, _CHAT, GROUND_RULES, f"It is {self._now}.")))


def _incomplete(result: CreateResult) -> str | None:
    if result.finish_reason in _CUT_OFF:
        return result.finish_reason
    return "empty" if isinstance(result.content, str) and not result.content.strip() else None


def roles(members: Sequence[Member]) -> str:
    about = {each.name: " ".join((each.description or each.instructions).split())[:300] for each in members}
    return "\n".join(f"- {name}: {text}" for name, text in about.items())
