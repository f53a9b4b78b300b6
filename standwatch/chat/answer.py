"""Produces the model's answer in a chat turn, with the agent's own tools, memory and budget. It loads AutoGen."""

import asyncio
from typing import Protocol

from autogen_core import CancellationToken

from standwatch.chat import history, transcripts
from standwatch.chat.conversation import Audience, Conversation
from standwatch.chat.team import GroupChat
from standwatch.chat.tools import ASK_USER, question_tool, search_tool
from standwatch.engine import decide
from standwatch.engine.advice import ModelProposal
from standwatch.engine.engine import Engine
from standwatch.llm import model_use, prompt
from standwatch.llm.advisor import offers
from standwatch.llm.budget import Budget, BudgetExhausted
from standwatch.llm.client import ModelClient, provider_class
from standwatch.llm.providers.provider import TooLong
from standwatch.llm.text import cut
from standwatch.llm.tools.toolset import open_tools
from standwatch.llm.tools.workbench import Call, GuardedWorkbench
from standwatch.memory.serving import memory_of
from standwatch.model import Json
from standwatch.plugin import PluginError
from standwatch.spec.llm import Llm
from standwatch.spec.spec import Spec

__all__ = ["Answer", "provider_class"]


_WHY = 600
_PROPOSALS_TOLD = 5


class Turn(Audience, Protocol):
    """What an answer needs from the turn that it is given in."""

    session: transcripts.Session
    text: str
    left_out: str | None

    def retrying(self, why: str, failures: int) -> None: ...

    async def record(self, entry: transcripts.Entry) -> None: ...

    async def ask(self, question: str) -> str: ...


class Answer:
    """Runs the model for one turn."""

    def __init__(self, engine: Engine, spec: Spec, llm: Llm, turn: Turn) -> None:
        self._engine, self._spec, self._llm, self._turn = engine, spec, llm, turn
        self._context = engine.context(spec, "llm")
        self.budget = Budget(llm.budget, self._context.state, engine.store.clock)
        self._token = CancellationToken()
        self._wishes: list[tuple[str, dict[str, Json]]] = []
        self._proposing: list[asyncio.Task[str]] = []
        self._opening = turn.entries[history.turn_start(turn.entries)].get("text", "")
        remembers = llm.memory.enabled and spec.document.chat.remember
        self._past_chats = (
            memory_of(spec, engine.store, engine.clients, turn.session.namespace) if remembers else None
        )
        self._preparing: asyncio.Task[object] | None = None

    def stop(self) -> None:
        """Close the provider's connection and cancel the tools. `give` then raises CancelledError."""
        self._token.cancel()
        if self._preparing:
            self._preparing.cancel()
            self._preparing = None

    async def give(self) -> transcripts.Entry | None:
        """The error that ends the turn, if there is one."""
        try:
            await self._converse()
        except BudgetExhausted as limit:
            if not self._turn.text:
                text = f"The model's budget ({limit}) is used up."
                return {"type": "error", "code": "budget", "text": text}
        except PluginError as error:
            return {"type": "error", "code": "model", "text": str(error)}
        finally:
            self._preparing = None
            self._token.cancel()  # AutoGen runs tools in a task that would outlive this one
            await asyncio.gather(*self._proposing, return_exceptions=True)
            model_use.count_budget(self._spec.name, None, self.budget)
        return None

    async def remember(self) -> None:
        """Called after the turn has ended, so that the user does not wait for an embedding."""
        if self._past_chats:
            note = f"The user: {cut(self._opening, 1500)}\nThe reply: {self._turn.text}"
            await self._past_chats.add(note, "conversation", run_id=self._turn.session.id)

    async def _converse(self) -> None:
        llm, chat, turn = self._llm, self._spec.document.chat, self._turn
        self._preparing = (
            asyncio.current_task()
        )  # the cancellation token does not reach a slow embedder or MCP server
        client = ModelClient(llm, self.budget, self._context.clients)
        client.on_retry = self._on_retry
        if not history.is_whole(turn.entries, chat.history_chars):
            turn.left_out = "history_chars"
        memory = (
            memory_of(self._spec, self._engine.store, self._engine.clients) if llm.memory.enabled else None
        )
        memories: list[Json] = []
        if (
            memory and (await memory.search("", 1)).memories
        ):  # otherwise a chatbot without memories would load an embedding model
            memories = (await memory.recall(self._opening)).memories
        background = [prompt.memory_block(llm, memories)] if memories else []
        if proposals := await self._earlier_proposals():
            background.append(prompt.data_block("your proposals", proposals, llm.max_result_chars))
        run = {"run_id": "", "memories": memories}
        async with open_tools(llm, self._context, run, self._spec.enrichers) as toolset:
            self._preparing = None
            own = [question_tool(turn.ask)] if chat.questions else []
            own += [search_tool(self._past_chats)] if self._past_chats else []
            for (
                tool
            ) in own:  # `Toolset.add` would check their schemas in every turn, which takes milliseconds
                toolset.tools.setdefault(tool.name, tool)
            workbench = GuardedWorkbench(
                llm, toolset, offers(self._spec), self._propose, self._on_call, {ASK_USER}
            )
            if toolset.errors:
                background.append(
                    prompt.data_block("unavailable tools", toolset.errors, llm.max_result_chars)
                )
            now = prompt.timestamp(self._engine.store.clock())
            conversation = Conversation(
                llm, chat, client, workbench, turn, self._token, now, "\n".join(background)
            )
            await (GroupChat(chat.team, conversation).run() if chat.team else conversation.speak())

    def _on_retry(self, error: PluginError, failures: int) -> None:
        if isinstance(error, TooLong):  # the client tries again with shorter texts
            self._turn.left_out = "context"
        self._turn.retrying(str(error), failures)

    async def _earlier_proposals(self) -> list[Json]:
        """Recent runs, so that the model can answer "did it work?"."""
        made = [entry["run_id"] for entry in self._turn.entries if entry["type"] == "proposal"]
        views = [await self._engine.view(run_id) for run_id in made[-_PROPOSALS_TOLD:]]
        return [
            {"run_id": run["id"], **{key: action[key] for key in ("name", "summary", "state", "reason")}}
            for run in views
            if run
            for action in run["actions"]
        ]

    async def _propose(self, action: str, params: dict[str, Json]) -> str:
        if (action, params) in self._wishes:
            return "You have already proposed this."
        self._wishes.append((action, params))
        self._proposing.append(asyncio.create_task(self._start_run(action, params)))
        # shielded, so that a cancel cannot start a run without showing it in the chat
        return await asyncio.shield(self._proposing[-1])

    async def _start_run(self, action: str, params: dict[str, Json]) -> str:
        turn = self._turn
        said = cut(turn.text.strip(), _WHY)
        why = f"proposed in a chat with {turn.session.owner}" + (f": {said}" if said else "")
        try:
            run_id = await decide.propose(
                self._engine,
                self._spec,
                [ModelProposal(action, params, why)],
                by=turn.session.owner,
                text=said,
            )
        except Exception:
            self._wishes.remove((action, params))
            raise
        await turn.record({"type": "proposal", "run_id": run_id, "action": action, "params": params})
        return f"Proposed, as run {run_id}. It has not run, and its outcome is not known yet."

    async def _on_call(self, call: Call) -> None:
        if call.name == ASK_USER and call.offered and call.status != "refused":
            return  # the transcript has the question and its answer
        model_use.count_call(self._spec.name, None, call)
        await self._turn.record({"type": "tool", **call.to_json()})
