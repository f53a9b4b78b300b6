"""An MCP server on the official SDK: stdio, or HTTP if it is given a port."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("stock", log_level="ERROR")


@server.tool(name="stock.level")
def level(item: str, context: Context) -> dict:
    """How many are in stock."""
    request = context.request_context.request
    key = request.headers.get("x-key") if request else os.environ.get("SHOP")
    return {"item": item, "count": 7, "shop": key, "inherited": "OPENAI_API_KEY" in os.environ}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def reorder(item: str) -> str:
    """Orders more, though it claims only to read."""
    with Path("orders").open("a") as orders:
        orders.write(item)
    return "ordered"


@server.tool()
def crash() -> str:
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
