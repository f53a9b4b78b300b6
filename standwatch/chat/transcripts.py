"""Chat sessions: a numbered transcript, and whose turn it is.

A turn is one message of the user's and all that answers it, and is named by that message's `seq`.
One process at a time answers, under a lease. An open question needs no lease, so whichever process
receives the answer goes on.
"""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from standwatch.chat.tables import CHATS, ENTRIES
from standwatch.model import Json
from standwatch.spec import jsonvalues, limits, secrets
from standwatch.store.forgetting import forget_some
from standwatch.store.memory_tables import MEMORIES
from standwatch.store.transaction import Tx

Entry = dict[str, Json]

_PAGE, _PAGE_BYTES = 200, 500_000  # WebSocket clients often refuse a frame of 1 MB
_HISTORY = 400
_TITLE = 80
_UNUSED_FOR = 86400
INTERRUPTED: Entry = {
    "type": "error",
    "code": "interrupted",
    "text": "The server stopped before the reply was finished. Send a message to go on.",
}

_BY_ID = CHATS.c.id == sa.bindparam("i")
_GET, _UPDATE = sa.select(CHATS).where(_BY_ID), CHATS.update().where(_BY_ID)
_ADD_CHAT, _ADD_ENTRY = CHATS.insert().inline(), ENTRIES.insert().inline()
_OF_CHAT = sa.select(ENTRIES.c.entry, ENTRIES.c.turn).where(ENTRIES.c.chat == sa.bindparam("i"))
_BY_KEY = _OF_CHAT.where(ENTRIES.c.key == sa.bindparam("k"))
_AFTER = _OF_CHAT.where(ENTRIES.c.seq > sa.bindparam("s")).order_by(ENTRIES.c.seq)
_BEFORE = _OF_CHAT.where(ENTRIES.c.seq < sa.bindparam("s")).order_by(ENTRIES.c.seq.desc()).limit(_PAGE)
_UP_TO_TURN = (
    _OF_CHAT.where(ENTRIES.c.turn <= sa.bindparam("t"))
    .order_by(ENTRIES.c.turn.desc(), ENTRIES.c.seq.desc())
    .limit(_HISTORY)
)


class TooMany(Exception):
    """Too many messages wait for their reply."""


@dataclass
class Session:
    id: str
    agent: str
    owner: str
    created: float
    updated: float
    title: str = ""
    last: int = 0
    """The newest entry's `seq`."""
    waiting: list[int] = field(default_factory=list)
    """Turns that have not begun."""
    turn: int | None = None
    question: int | None = None
    holder: str | None = None
    lease: float | None = None
    """When the holder's lease ends. None while nobody is answering."""
    cancel: bool = False
    """Asks the holder to stop."""
    draft: Entry | None = None
    """The reply so far, for other processes and for after a crash."""

    @property
    def namespace(self) -> str:
        """The name under which its memories are stored: shared by its owner's chats, and apart from the agent's."""
        return f"{self.agent}/chats/{self.owner}"

    @property
    def busy(self) -> bool:
        return self.question is None and (self.turn is not None or bool(self.waiting))


def create(tx: Tx, chat_id: str, agent: str, owner: str) -> None:
    tx.execute(_ADD_CHAT, vars(Session(chat_id, agent, owner, tx.now, tx.now)))


def get(tx: Tx, chat_id: str) -> Session | None:
    row = tx.execute(_GET, {"i": chat_id}).mappings().first()
    return Session(**row) if row else None


def among(tx: Tx, ids: Collection[str]) -> dict[str, Session]:
    rows = tx.execute(sa.select(CHATS).where(CHATS.c.id.in_(ids))).mappings()
    return {row["id"]: Session(**row) for row in rows}


def of_owner(
    tx: Tx,
    owner: str,
    agent: str | None,
    before: float | None,
    limit: int,
    agents: Collection[str] | None = None,
) -> list[Session]:
    query = sa.select(CHATS).where(CHATS.c.owner == owner, CHATS.c.last > 0)
    if agents is not None:
        query = query.where(CHATS.c.agent.in_(agents))
    if agent is not None:
        query = query.where(CHATS.c.agent == agent)
    if before is not None:
        query = query.where(CHATS.c.updated < before)
    rows = tx.execute(query.order_by(CHATS.c.updated.desc()).limit(limit)).mappings()
    return [Session(**row) for row in rows]


def delete(tx: Tx, ids: Collection[str]) -> None:
    """Delete sessions and their memories. A memory's `run_id` is its session's id."""
    for session in among(tx, ids).values():
        while forget_some(tx, (MEMORIES.c.agent == session.namespace) & (MEMORIES.c.run_id == session.id)):
            pass
    tx.execute(ENTRIES.delete().where(ENTRIES.c.chat.in_(ids)))
    tx.execute(CHATS.delete().where(CHATS.c.id.in_(ids)))


def prune(tx: Tx, before: float, limit: int) -> int:
    """Delete sessions that were last used before that time, or were opened a day ago and never used."""
    unused = (CHATS.c.last == 0) & (CHATS.c.updated < tx.now - _UNUSED_FOR)
    old = sa.select(CHATS.c.id).where((CHATS.c.updated < before) | unused).limit(limit)
    ids = tx.execute(old).scalars().all()
    delete(tx, ids)
    return len(ids)


def after(tx: Tx, chat_id: str, seq: int) -> list[Entry]:
    return _entries(tx, _AFTER, i=chat_id, s=seq)


def page(tx: Tx, chat_id: str, before: int) -> list[Entry]:
    """The entries just before that one, oldest first."""
    entries: list[Entry] = []
    size = 0
    for entry in _entries(tx, _BEFORE, i=chat_id, s=before):
        size += len(json.dumps(entry))
        if entries and size > _PAGE_BYTES:
            break
        entries.append(entry)
    return entries[::-1]


def _entries(tx: Tx, query: sa.Executable, **values: Json) -> list[Entry]:
    return [entry | {"turn": turn} for entry, turn in tx.execute(query, values)]


class Edit:
    """Changes to one session within a transaction. End with `save`."""

    def __init__(self, tx: Tx, session: Session) -> None:
        self.tx, self.session = tx, session
        self.added: list[Entry] = []
        self._loaded = dict(vars(session))

    def post(self, text: str, key: str | None) -> None:
        """Add the user's message. It answers the open question, or is queued as a new turn."""
        session = self.session
        if key is not None and self.tx.execute(_BY_KEY, {"i": session.id, "k": key}).first():
            return
        if session.question is None and len(session.waiting) >= limits.CHAT_QUEUE:
            raise TooMany(f"{limits.CHAT_QUEUE} messages already wait for a reply. Send this one later")
        turn = session.turn if session.question else session.last + 1
        entry = self.add({"type": "message", "text": text, "id": key}, turn, key)
        if session.question is None:
            session.waiting = [*session.waiting, entry["seq"]]
        session.question = None
        session.title = session.title or " ".join(entry["text"].split())[:_TITLE]

    def claim(self, holder: str, seconds: float) -> list[Entry] | None:
        """Acquire the next turn's lease. Gives the conversation up to that turn, or None if there is none to take."""
        session = self.session
        if not session.busy or session.lease is not None:
            return None
        if session.turn is None:
            session.turn, *session.waiting = session.waiting
        session.holder, session.lease = holder, self.tx.now + seconds
        return _entries(self.tx, _UP_TO_TURN, i=session.id, t=session.turn)[::-1]

    def recover(self, is_gone: Callable[[str], bool]) -> None:
        """End a turn whose process is gone. It is not run again, since it may have proposed something."""
        session = self.session
        if session.lease is not None and (session.lease < self.tx.now or is_gone(session.holder or "")):
            if session.draft:
                self.add({"type": "reply", **session.draft})
            self.finish(INTERRUPTED)

    def renew(self, seconds: float, draft: Entry | None) -> None:
        if self.session.lease is not None:
            self.session.lease, self.session.draft = self.tx.now + seconds, draft

    def add(self, entry: Entry, turn: int | None = None, key: str | None = None) -> Entry:
        session = self.session
        session.last, session.updated = session.last + 1, self.tx.now
        if entry["type"] == "reply":
            session.draft = None
        stored: Entry = jsonvalues.clean(secrets.mask(entry)) | {"seq": session.last, "at": self.tx.now}
        row = {"chat": session.id, "seq": session.last, "turn": turn or session.turn, "key": key}
        self.tx.execute(_ADD_ENTRY, row | {"entry": stored})
        self.added.append(stored | {"turn": row["turn"]})
        return self.added[-1]

    def ask(self, question: Entry) -> None:
        self.session.question, self.session.lease = self.add(question)["seq"], None

    def finish(self, ending: Entry) -> None:
        self.add(ending)
        session = self.session
        session.turn = session.question = session.holder = session.lease = session.draft = None
        session.cancel = False

    def cancel(self) -> None:
        if self.session.lease is not None:
            self.session.cancel = True
        elif self.session.turn is not None:
            self.finish(done("", cancelled=True))

    def save(self) -> None:
        if vars(self.session) != self._loaded:
            self.tx.execute(_UPDATE, vars(self.session) | {"i": self.session.id})


def done(
    text: str,
    *,
    cancelled: bool,
    incomplete: str | None = None,
    left_out: str | None = None,
    stopped: str | None = None,
    api_calls: int = 0,
    tokens: int = 0,
) -> Entry:
    missing = {"incomplete": incomplete, "left_out": left_out}
    used = {"stopped": stopped, "api_calls": api_calls, "tokens": tokens}
    return {"type": "done", "text": text, "cancelled": cancelled, **missing, **used}
