"""One turn that this process answers: its reply so far, its time limit, its open question and how it ends."""

import asyncio
import functools
import gc
import importlib
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, Protocol

import structlog

from standwatch.chat import transcripts
from standwatch.chat.transcripts import Edit, Entry, Session
from standwatch.engine.engine import Engine
from standwatch.fields import format_duration
from standwatch.model import Json
from standwatch.spec import secrets
from standwatch.spec.llm import Llm
from standwatch.store.database import StoreUnavailable

if TYPE_CHECKING:
    from standwatch.chat.answer import Answer

log = structlog.get_logger()

Stop = Literal["cancelled", "timeout", "interrupted", "dropped"]
"""`dropped` records nothing, because another process now has the turn, or its question stays open."""

NO_MODEL = """\
This agent has no model. Add one to its agentspec:

```yaml
decide:
  llm:
    provider: anthropic   # or openai, or openai-compatible with a base_url
    model: MODEL_NAME
```

Then set `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`, and start Standwatch again."""
_ANSWER_WITHIN = 900  # after this its tools are closed, and a later answer resumes from the transcript
_loads: dict[str, Future[None]] = {}


def load_model(llm: Llm) -> Future[None]:
    """Import AutoGen and the provider's SDK, once and off the event loop: it takes a second or two."""

    def load() -> None:
        importlib.import_module("standwatch.chat.answer").provider_class(llm)
        gc.freeze()  # otherwise each full collection would walk the SDK's thousands of classes, and stall every chat

    if llm.provider not in _loads:
        _loads[llm.provider] = _importer().submit(load)
    return _loads[llm.provider]


@functools.cache
def _importer() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "chat-import")


class Room(Protocol):
    """What a turn needs from the room that runs it."""

    engine: Engine
    draft: Entry | None

    def show(self, part: str, speaker: str, text: str) -> None: ...

    def show_retry(self, retry: Entry) -> None: ...

    async def write_for(self, turn: "Turn", change: Callable[[Edit], object]) -> list[Entry]: ...


class Turn:
    def __init__(self, room: Room, session: Session, entries: list[Entry]) -> None:
        self.session, self.number = session, session.turn
        self.entries: list[Mapping[str, Json]] = list(entries)
        self.speaker = session.agent
        self.text = ""
        self.left_out: str | None = None
        """The limit, if any, that kept some of the conversation from the model."""
        self.question: int | None = None
        """The `seq` of the question at which it waits."""
        self.stopped: Stop | None = None
        self._room = room
        self._part: str | None = None
        self._answer: Answer | None = None
        self._heard: asyncio.Future[str] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timeout = 0.0
        self.task = asyncio.create_task(self._run())

    def stop(self, why: Stop) -> None:
        if self.stopped is None or why == "dropped":
            self.stopped = why
        if self._answer:
            self._answer.stop()

    def hear(self, entries: list[Entry]) -> bool:
        """Resume with the user's answer. Does nothing if this is not the turn's question or the turn has stopped."""
        asked = [entry["seq"] for entry in entries if entry["type"] == "question"]
        if self.stopped or self._heard is None or self._heard.done() or asked[-1:] != [self.question]:
            return False
        self.entries, self.question = list(entries), None
        self._heard.set_result([entry for entry in entries if entry["type"] == "message"][-1]["text"])
        return True

    def stream(self, text: str) -> None:
        if not text or self.stopped:
            return
        if self._part is None:
            self._part = _new_part()
            text = f"\n\n{text}" if self.text else text
        self.text += text
        self._room.show(self._part, self.speaker, text)

    def retrying(self, why: str, failures: int) -> None:
        self._room.show_retry({"text": secrets.mask(why), "failures": failures})

    async def pause(self, incomplete: str | None = None, thought: str | None = None) -> None:
        part, self._part = self._part or _new_part(), None
        draft = self._room.draft
        text = draft["text"] if draft and draft["part"] == part else ""
        if text or incomplete or thought:
            reply = {"part": part, "text": text, "incomplete": incomplete, "thought": thought}
            await self.record({"type": "reply", **reply})

    async def record(self, entry: Entry) -> None:
        entry = {"speaker": self.speaker, **entry}
        self.entries += await self._room.write_for(self, lambda edit: edit.add(entry))

    async def ask(self, question: str) -> str:
        self._heard = asyncio.get_running_loop().create_future()
        self._stop_after(_ANSWER_WITHIN, "dropped")
        entry = {"type": "question", "speaker": self.speaker, "text": question}
        try:
            await self._room.write_for(self, lambda edit: edit.ask(entry))
            return await self._heard
        finally:
            self._stop_after(self._timeout, "timeout")

    def _stop_after(self, seconds: float, why: Stop) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.stop, why)

    async def _run(self) -> None:
        try:
            ending = await self._ending()
            await self.pause()
            stored = await self._room.write_for(self, lambda edit: edit.finish(ending))
            if stored and self._answer and ending["type"] == "done" and ending["text"]:
                await self._answer.remember()
        except StoreUnavailable as error:
            log.warning("a chat's reply was not stored", agent=self.session.agent, error=str(error))
        finally:
            if self._timer:
                self._timer.cancel()

    async def _ending(self) -> Entry:
        try:
            # In a task of its own, since stopping the answer cancels whatever awaits it.
            failure = await asyncio.create_task(self._give_answer())
        except asyncio.CancelledError:
            if self.task.cancelling():
                raise
            failure = None
        except StoreUnavailable as error:
            failure = _error("internal", str(error))
        except Exception:
            log.exception("a chat turn failed", agent=self.session.agent)
            failure = _error("internal", "An internal error; the log has the details.")
        if self.stopped == "interrupted":
            return transcripts.INTERRUPTED
        if self.stopped == "timeout":
            return _error("timeout", f"The model did not finish in {format_duration(self._timeout)}.")
        if failure and not self.stopped:
            return failure
        if self._answer is None:
            return transcripts.done("", cancelled=True)
        budget = self._answer.budget
        marks = [each.get("incomplete") for each in self.entries if each["turn"] == self.number]
        return transcripts.done(
            self.text,
            cancelled=self.stopped == "cancelled",
            incomplete=next(filter(None, marks), None),
            left_out=self.left_out,
            stopped=budget.exhausted,
            api_calls=budget.api_calls,
            tokens=budget.tokens,
        )

    async def _give_answer(self) -> Entry | None:
        engine = self._room.engine
        spec = engine.agents[self.session.agent]
        if (llm := spec.document.decide.llm) is None:
            return _error("no_model", NO_MODEL)
        try:
            if not (loading := load_model(llm)).done():
                await asyncio.shield(asyncio.wrap_future(loading))
            loading.result()
        except ImportError as error:
            return _error("model", str(error))
        from standwatch.chat.answer import Answer

        if self.stopped:
            return None
        self._answer, self._timeout = Answer(engine, spec, llm, self), llm.timeout
        self._stop_after(self._timeout, "timeout")
        return await self._answer.give()


def _new_part() -> str:
    return uuid.uuid4().hex[:12]


def _error(code: str, text: str) -> Entry:
    return {"type": "error", "code": code, "text": text}
