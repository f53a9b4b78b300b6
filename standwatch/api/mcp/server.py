"""Speaks MCP for one HTTP request, through the official SDK. It keeps no session, so any process can answer."""

import json
from typing import Any

import mcp_types as types
import structlog
from fastapi import Response
from mcp.server.lowlevel.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

import standwatch
from standwatch.api.mcp import schemas
from standwatch.api.mcp.tools import Tools
from standwatch.engine.outside import Refused
from standwatch.llm.text import cut
from standwatch.model import Json
from standwatch.spec import jsonvalues, limits, secrets
from standwatch.store.database import StoreUnavailable

log = structlog.get_logger(__name__)


class Exchange(Response):
    """The reply to a body that has already been read, within the limits of every route."""

    def __init__(self, tools: Tools, message: Json) -> None:
        super().__init__()
        self._tools, self._message = tools, message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = [{"type": "http.request", "body": jsonvalues.as_text(self._message).encode()}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        server = Server(
            "standwatch",
            version=standwatch.__version__,
            instructions=schemas.INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        server.middleware.clear()  # OpenTelemetry
        # It gets no `security_settings`, since `api.auth` has checked Host and Origin.
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=limits.BODY_BYTES
        )
        async with manager.run():
            await manager.handle_request(scope, replay, send)

    async def _list(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": schemas.listed(self._tools.agents)})

    async def _call(self, _context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return _result(await self._tools.call(params.name, dict(params.arguments or {})))
        except Refused as refusal:
            code, message = refusal.code, str(refusal)
        except StoreUnavailable:
            code, message = (
                "unavailable",
                "the database cannot be reached. It is safe to send the same call again",
            )
        except Exception:  # the SDK would pass on its text
            log.exception("an MCP call failed", tool=params.name[:100], proposer=self._tools.proposer)
            code, message = "internal_error", "an internal error; the log has the details"
        return _result({"code": code, "message": cut(secrets.mask(message), 2000)}, is_error=True)


def _result(value: Json, *, is_error: bool = False) -> types.CallToolResult:
    """As text too, which is all that many clients give their model."""
    text = json.dumps(secrets.mask(value), ensure_ascii=False)
    content: list[Any] = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, structured_content=json.loads(text), is_error=is_error)
