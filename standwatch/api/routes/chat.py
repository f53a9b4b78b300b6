"""The chat socket, and the caller's stored chats."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, WebSocket
from pydantic import BaseModel
from starlette.requests import HTTPConnection

from standwatch.api import grants
from standwatch.api.auth import SUBPROTOCOL
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import caller_of, service_of
from standwatch.chat import transcripts
from standwatch.chat.frames import NOT_FOUND, BadFrame, Message, Outlet, read_frame
from standwatch.chat.room import Room
from standwatch.chat.rooms import Chats, no_such_chat
from standwatch.chat.turn import NO_MODEL
from standwatch.people.approvals import NotAllowed, NotFound
from standwatch.store.database import StoreUnavailable


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.chats = Chats(app.state.service.engine)
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(app.state.chats.close)
        yield


router = APIRouter(tags=["Chat"], lifespan=_lifespan)


class ChatSummary(BaseModel):
    id: str
    agent: str
    title: str
    created: float
    updated: float


class ChatList(BaseModel):
    chats: list[ChatSummary]


class Transcript(ChatSummary):
    entries: list[dict[str, Any]]
    more: bool


@router.get("/agent/chats", response_model=ChatList)
@needs("read")
async def list_chats(
    request: Request,
    agent: Annotated[str | None, Query(description="Left out: with every agent.")] = None,
    before: Annotated[float | None, Query(description="A chat's `updated`.", allow_inf_nan=False)] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> dict[str, Any]:
    """The caller's chats, the most recently used first."""
    owner, among = caller_of(request).name, await grants.among(request)
    found = await service_of(request).engine.store.read(
        lambda tx: transcripts.of_owner(tx, owner, agent, before, limit, among)
    )
    return {"chats": [vars(session) for session in found]}


@router.get("/agent/chats/{chat_id}", response_model=Transcript)
@needs("read")
async def show_chat(
    request: Request,
    chat_id: str,
    before: Annotated[int | None, Query(ge=1, description="An entry's `seq`.")] = None,
) -> dict[str, Any]:
    """The newest entries, oldest first. `more` says that there are earlier ones."""
    session = await _own_chat(request, chat_id)
    end = min(before or session.last + 1, session.last + 1)
    entries = await service_of(request).engine.store.read(lambda tx: transcripts.page(tx, chat_id, end))
    return vars(session) | {"entries": entries, "more": bool(entries) and entries[0]["seq"] > 1}


@router.delete("/agent/chats/{chat_id}")
@needs("control")
async def delete_chat(request: Request, chat_id: str) -> dict[str, str]:
    """Stops its reply and closes its sockets. The runs that it proposed stay."""
    await _chats(request).delete(await _own_chat(request, chat_id))
    return {"deleted": chat_id}


@router.websocket("/ws/chat")
@needs("control")
async def chat(socket: WebSocket) -> None:
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope.get("subprotocols", ()) else None)
    outlet = Outlet(socket, echo=socket.query_params.get("echo") in ("1", "true"))
    try:
        room, agent = await _join(socket, outlet)
    except (HTTPException, NotFound, NotAllowed) as error:
        outlet.refuse("not_found", error.detail if isinstance(error, HTTPException) else str(error))
        outlet.close(NOT_FOUND)
        await outlet.sending
    except StoreUnavailable as error:
        outlet.refuse("unavailable", str(error))
        outlet.close()
        await outlet.sending
    else:
        try:
            while (received := await socket.receive())["type"] == "websocket.receive":
                await _take(received.get("text"), room, agent, outlet)
        finally:
            room.leave(outlet)
    finally:
        outlet.sending.cancel()


async def _join(socket: WebSocket, outlet: Outlet) -> tuple[Room, str]:
    owner, opened = caller_of(socket).name, _chats(socket)
    if chat_id := socket.query_params.get("session"):
        session = await _own_chat(socket, chat_id)
        return await opened.resume(session, outlet), session.agent
    agent = spec_of(socket, socket.query_params.get("agent") or None).name
    return await opened.start(agent, owner, outlet), agent


async def _take(text: str | None, room: Room, agent: str, outlet: Outlet) -> None:
    try:
        message = read_frame(text)
    except BadFrame as error:
        return outlet.refuse(error.code, str(error), error.key)
    key = message.key if isinstance(message, Message) else None
    try:
        if message == "ping":
            outlet.send({"type": "pong"})
        elif message == "cancel":
            await room.cancel()
        elif room.engine.agents[agent].document.decide.llm is None:
            outlet.refuse("no_model", NO_MODEL, key)
        else:
            await room.post(message.text, key)
    except transcripts.TooMany as error:
        outlet.refuse("too_many", str(error), key)
    except StoreUnavailable as error:
        outlet.refuse("unavailable", str(error), key)


async def _own_chat(connection: HTTPConnection, chat_id: str) -> transcripts.Session:
    session = await _chats(connection).find(chat_id, caller_of(connection).name)
    grants.check(connection, session.agent, no_such_chat(chat_id))
    return session


def _chats(connection: HTTPConnection) -> Chats:
    opened: Chats = connection.app.state.chats
    return opened
