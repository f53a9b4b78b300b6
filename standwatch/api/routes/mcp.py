"""Proposals from outside agents, over MCP's streamable HTTP."""

import asyncio
import importlib
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import RootModel

from standwatch.api import grants
from standwatch.api.permissions import needs
from standwatch.api.requests import body_as, caller_of, documented, service_of

router = APIRouter(tags=["Proposals from outside"])


class Message(RootModel[dict[str, Any]]):
    """One JSON-RPC message."""


@router.post("/mcp", openapi_extra=documented(Message, required=True))
@needs("propose")
async def exchange(request: Request) -> Response:
    """For an MCP client with a proposer's token. Its tools read incidents, and propose what `mcp.may_propose` lists."""
    message = await body_as(request, Message)
    # The SDK is slow to load, so that waits for the first use, and must not hold up the API's loop.
    await asyncio.to_thread(importlib.import_module, "standwatch.api.mcp.server")
    from standwatch.api.mcp.server import Exchange
    from standwatch.api.mcp.tools import Tools

    agents = {name: spec for name, spec in grants.served(request, "propose").items() if spec.document.mcp}
    return Exchange(Tools(service_of(request).engine, caller_of(request).name, agents), message.root)


@router.api_route("/mcp", methods=["GET", "DELETE"], include_in_schema=False)
@needs("propose")
async def no_session() -> None:
    """Clients try both, and take 405 to mean that there is no stream to open and no session to end."""
    raise HTTPException(405, "this MCP server keeps no session, and takes only POST", {"Allow": "POST"})
