"""One chat session in this process: its sockets, and the turn that this process answers, if any.

Every change is committed first and then sent to the sockets, in commit order. So a second socket, another process
and a restart all see the same transcript.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from standwatch.chat import transcripts
from standwatch.chat.transcripts import Edit, Entry, Session
from standwatch.chat.turn import Turn
from standwatch.engine.engine import Engine
from standwatch.engine.leases import holder_is_dead
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.transaction import Tx

T = TypeVar("T")
Change = Callable[[Edit], object]

_DRAFT_EVERY = 1.0


class Listener(Protocol):
    """A socket. Neither method blocks, so a slow client delays no other."""

    def send(self, frame: Entry) -> None: ...

    def gone(self) -> None:
        """The session was deleted."""


@dataclass(frozen=True, slots=True)
class _Update:
    session: Session
    added: list[Entry]
    unseen: list[Entry]
    """The entries that this room has not yet sent to its sockets, whichever process wrote them."""
    claimed: list[Entry] | None
    page: list[Entry]


class Room:
    def __init__(self, engine: Engine, chat_id: str) -> None:
        self.engine, self.id = engine, chat_id
        self.draft: Entry | None = None
        """The part of the current reply that has been sent to the sockets."""
        self._retry: Entry | None = None
        self._listeners: list[Listener] = []
        self._turn: Turn | None = None
        self._seq: int | None = None
        self._renewed = 0.0
        self._closing = False
        self._lock = asyncio.Lock()
        self._jobs: set[asyncio.Task[Any]] = set()

    @property
    def idle(self) -> bool:
        return not (self._listeners or self._jobs)

    async def join(self, listener: Listener, new: tuple[str, str] | None = None) -> None:
        """`new` is the agent and the owner of a session that is yet to be stored."""
        await self._write(lambda _: None, joiner=listener, new=new)

    def leave(self, listener: Listener) -> None:
        if listener in self._listeners:
            self._listeners.remove(listener)
        if self._turn and self._turn.question and not self._listeners:
            self._turn.stop("dropped")

    async def post(self, text: str, key: str | None) -> None:
        await self._write(lambda edit: edit.post(text, key))

    async def cancel(self) -> None:
        if (turn := self._answering) is not None:
            turn.stop("cancelled")
        else:
            await self._write(Edit.cancel)

    async def close(self) -> None:
        """Called when the process stops. An open question stays open."""
        self._closing = True
        if self._turn:
            self._turn.stop("dropped" if self._turn.question else "interrupted")
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=3)

    async def refresh(self) -> None:
        """Catch up with the store, and renew the lease."""
        await self._write(lambda _: None)

    def is_behind(self, session: Session | None, now: float) -> bool:
        """Whether `refresh` has anything to do, judged by a recently read `session`."""
        if self._lock.locked() or self._seq is None:
            return False
        if session is None or session.last > self._seq:
            return True
        if self._answering:
            changed = self.draft != session.draft
            pause = _DRAFT_EVERY if changed else self.engine.lease_seconds / 4
            return session.cancel or time.monotonic() - self._renewed > pause
        if session.lease is None:
            return session.busy and not self.engine.draining
        return session.draft != self.draft or session.lease < now or self._is_gone(session.holder or "")

    def show(self, part: str, speaker: str, text: str) -> None:
        so_far = self.draft["text"] if self.draft and self.draft["part"] == part else ""
        self.draft = {"part": part, "speaker": speaker, "text": so_far + text}
        self._retry = None
        self._tell({"type": "token", "text": text, "speaker": speaker, "part": part})

    def show_retry(self, retry: Entry) -> None:
        """It is not stored, and holds until the model next says or does anything."""
        self._retry = {"type": "retry", **retry}
        self._tell(self._retry)

    async def write_for(self, turn: Turn, change: Change) -> list[Entry]:
        """Write only while this process still holds the turn. It retries through a short outage of the database."""
        give_up = time.monotonic() + self.engine.lease_seconds
        while turn.stopped != "dropped":
            try:
                return await self._write(change, by=turn)
            except StoreUnavailable:
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.5)
        return []

    @property
    def _answering(self) -> Turn | None:
        turn = self._turn
        live = turn and not (turn.question or turn.stopped == "dropped" or turn.task.done())
        return turn if live else None

    def _is_gone(self, holder: str) -> bool:
        return holder == self.engine.holder or holder_is_dead(self.engine, holder)

    def _keep(self, job: asyncio.Task[T]) -> asyncio.Task[T]:
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def _write(
        self,
        change: Change,
        *,
        by: Turn | None = None,
        joiner: Listener | None = None,
        new: tuple[str, str] | None = None,
    ) -> asyncio.Future[list[Entry]]:
        """Shielded, because a commit may claim a turn, which must then be started even if the caller was cancelled."""

        async def write() -> list[Entry]:
            async with self._lock:
                work = self._work(change, by, bool(joiner), new)
                return self._follow(await self.engine.store.write(Commit.STATE, work), joiner)

        return asyncio.shield(self._keep(asyncio.create_task(write())))

    def _work(
        self, change: Change, by: Turn | None, joins: bool, new: tuple[str, str] | None
    ) -> Callable[[Tx], _Update | None]:
        """The write runs on the store's thread, so the room's state is copied beforehand."""
        me, seconds, seen, draft = self.engine.holder, self.engine.lease_seconds, self._seq, self.draft
        answering, may_claim = self._answering, not (self._closing or self.engine.draining)
        outdated = by is not None and by is not self._turn

        def work(tx: Tx) -> _Update | None:
            if new:
                transcripts.create(tx, self.id, *new)
            if (session := transcripts.get(tx, self.id)) is None:
                return None
            edit, before = Edit(tx, session), session.last
            if answering and (session.holder, session.turn) == (me, answering.number):
                edit.renew(seconds, draft)
            else:
                edit.recover(self._is_gone)
            if by is None or (not outdated and (session.holder, session.turn) == (me, by.number)):
                change(edit)
            claimed = edit.claim(me, seconds) if may_claim else None
            edit.save()
            unseen = edit.added if seen in (None, before) else transcripts.after(tx, self.id, seen or 0)
            page = transcripts.page(tx, self.id, session.last + 1) if joins and session.last else []
            return _Update(session, edit.added, unseen, claimed, page)

        return work

    def _follow(self, update: _Update | None, joiner: Listener | None) -> list[Entry]:
        if update is None:
            self._end(joiner)
            return []
        session = update.session
        self._seq, self._renewed = session.last, time.monotonic()
        for entry in update.unseen:
            if entry["type"] == "reply":
                self._catch_up(entry)
            if entry["type"] in ("reply", "done", "error"):
                self.draft = None
            if entry["type"] != "message":
                self._retry = None
            self._tell(entry)
        if session.draft and session.holder != self.engine.holder:
            self._catch_up(session.draft)
        if joiner:
            self._greet(joiner, session, update.page)
        self._steer(session, update.claimed)
        return update.added

    def _steer(self, session: Session, claimed: list[Entry] | None) -> None:
        if turn := self._turn:
            ours = (session.holder, session.turn) == (self.engine.holder, turn.number)
            if ours and claimed is not None and turn.hear(claimed):
                return
            if not ours or claimed is not None or (session.question and not self._listeners):
                turn.stop("dropped")
                self._turn = None
            elif session.cancel:
                turn.stop("cancelled")
            elif session.question:
                turn.question = session.question
        if claimed is not None:
            self._turn = Turn(self, session, claimed)
            self._keep(self._turn.task)

    def _catch_up(self, draft: Entry) -> None:
        """Stream what another process has written of a reply."""
        shown = self.draft["text"] if self.draft and self.draft["part"] == draft["part"] else ""
        if len(draft["text"]) > len(shown) and draft["text"].startswith(shown):
            self.show(draft["part"], draft["speaker"], draft["text"][len(shown) :])

    def _greet(self, listener: Listener, session: Session, page: list[Entry]) -> None:
        has_model = self.engine.agents[session.agent].document.decide.llm is not None
        about = {"type": "session", "id": self.id, "agent": session.agent, "owner": session.owner}
        past = {"entries": page, "more": bool(page) and page[0]["seq"] > 1}
        present = {"model": has_model, "busy": session.busy, "draft": self.draft, "retry": self._retry}
        listener.send(about | past | present)
        for entry in page:
            if entry["seq"] == session.question:
                listener.send(entry)
        self._listeners.append(listener)

    def _tell(self, frame: Entry) -> None:
        for listener in self._listeners:
            listener.send(frame)

    def _end(self, joiner: Listener | None) -> None:
        if self._turn:
            self._turn.stop("dropped")
        for listener in filter(None, (*self._listeners, joiner)):
            listener.gone()
        self._listeners, self._turn = [], None
