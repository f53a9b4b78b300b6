"""An MCP server's tools, over stdio or streamable HTTP. AutoGen's own adapter does not import with mcp 2."""

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TextIO

from pydantic import Field, model_validator

from standwatch.fields import Config, Headers, HttpUrl
from standwatch.llm.text import clean
from standwatch.llm.tools.toolset import explain
from standwatch.model import Json
from standwatch.plugin import Context, Permanent, Tool, Tools

if TYPE_CHECKING:
    from mcp import Client

_MOST_PAGES = 100


class McpConfig(Config):
    command: str | None = None
    """The program of a stdio server. It starts in the spec's folder, with no shell."""
    args: list[str] = Field(default_factory=list)
    """The program's arguments."""
    env: Headers = Field(default_factory=dict)
    """Its environment, besides PATH, HOME and the like. It inherits no key of ours."""
    url: HttpUrl | None = None
    """The endpoint of an HTTP server."""
    headers: Headers = Field(default_factory=dict)
    """Sent with each request to `url`. Their values are treated as secrets."""
    read_only: list[str] = Field(default_factory=list)
    """The tools that run at once. A call of any other is a proposal, whatever the server says of it."""
    only: list[str] | None = None
    """The tools to offer. Default: all."""
    prefix: str = ""
    """Put before each name, to tell two servers' tools apart."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
        return self


class McpTools(Tools[McpConfig]):
    """Offers the tools of an MCP server."""

    def __init__(self, config: McpConfig, context: Context | None = None) -> None:
        super().__init__(config, context)
        self._open = contextlib.AsyncExitStack()

    async def tools(self) -> Sequence[Tool]:
        config = self.config
        # A server's stderr goes to a file, since our log would show it unmasked.
        stderr = self._open.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        try:
            client = await self._connect(stderr)
            listed, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                listed += page.tools
                if not (cursor := page.next_cursor):
                    break
        except Exception as error:
            stderr.seek(0)
            said = clean(stderr.read(100_000)).strip()[-300:]
            raise Permanent(f"{config.command or config.url}: {explain(error)} {said}") from error
        return [
            self._tool(client, tool) for tool in listed if config.only is None or tool.name in config.only
        ]

    async def close(self) -> None:
        await self._open.aclose()

    async def _connect(self, stderr: TextIO) -> "Client":
        # Imported here, so that checking a spec does not wait for it.
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        from standwatch.adapters.http import bounded

        config = self.config
        if config.url:
            http = httpx2.AsyncClient(
                headers=config.headers,
                timeout=httpx2.Timeout(self.context.timeout, read=None),
                event_hooks=bounded.hooks(),
            )
            transport = streamable_http_client(
                config.url, http_client=await self._open.enter_async_context(http)
            )
        else:
            server = StdioServerParameters(
                command=str(config.command), args=config.args, env=config.env, cwd=self.context.folder
            )
            transport = stdio_client(server, errlog=stderr)
        return await self._open.enter_async_context(Client(transport))

    def _tool(self, client: "Client", tool: Any) -> Tool:
        async def call(arguments: Mapping[str, Json]) -> Json:
            result = await client.call_tool(tool.name, dict(arguments))
            text = "\n".join(_text(block) for block in result.content)
            if result.is_error:
                raise RuntimeError(text or "the server gave no reason")
            return text or result.structured_content

        name, read_only = self.config.prefix + tool.name, tool.name in self.config.read_only
        return Tool(name, tool.description or "", tool.input_schema, call, read_only)


def _text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"[{block.type} left out]" if text is None else str(text)
