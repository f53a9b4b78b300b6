"""An outside agent: the official SDK's client, over real HTTP."""

import asyncio
import contextlib
import json

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.console.api import serve_api
from tests.harness.specs import agent

TOKENS = ",".join(
    f"{name}:{role}:{name}-token-1"
    for name, role in {
        "ana": "approver",
        "ben": "approver",
        "holmes": "proposer",
        "kagent": "proposer",
    }.items()
)


def offering(target, name="shop", *, action=None, mcp=None, mode="manual", **safety):
    """`restart` posts the pod that it is given, or else its alert's. The rule only makes an incident of an alert."""
    pod = '${{ params.pod != "" ? params.pod : labels.pod }}'
    spec = agent(target, mode=mode, **safety) | {
        "agent": {"name": name},
        "decide": {},
        "incidents": {"wait": 0},
    }
    restart = {"type": "http", "url": f"{target.url}/{name}", "json": {"pod": pod}, "target": pod}
    restart |= {"description": "Restart a pod", "params": {"pod": {"type": "string", "default": ""}}}
    spec["act"]["actions"]["restart"] = restart | (action or {})
    return spec | {"mcp": {"may_propose": ["restart"], **(mcp or {})}}


class Proposer:
    def __init__(self, rig, api, client):
        self.rig, self.api, self.client = rig, api, client

    async def __call__(self, tool, **arguments):
        """The result, with `error` added. The rig has no executor of its own, so this one works meanwhile."""
        calling = asyncio.create_task(self.client.call_tool(tool, arguments))
        while not (await asyncio.wait([calling], timeout=0.01))[0]:
            await self.rig.settle()
        await self.rig.settle()
        result = calling.result()
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content | {"error": result.is_error}

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


@contextlib.asynccontextmanager
async def connect(rig, api, name="holmes", path="/mcp", **options):
    headers = {"Authorization": f"Bearer {name}-token-1"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(api.origin + path, http_client=http), cache=None, **options) as client,
    ):
        yield Proposer(rig, api, client)


@contextlib.asynccontextmanager
async def proposer(rig, **options):
    async with serve_api(rig, TOKENS) as api, connect(rig, api, **options) as holmes:
        yield holmes
