"""What each route and socket declares, and who gets past that."""

import asyncio

import pytest
from fastapi import WebSocket
from starlette.responses import PlainTextResponse

from tests.access.teams import ACCESS, EVERYONE_READS, SQLITE, bearer, filled, named, routes, status, written
from tests.console.api import serve_api
from tests.harness.specs import alert

pytestmark = pytest.mark.parametrize(*SQLITE, indirect=True)
TOKENS = "sender:sender:sender-token-1,viewer:viewer:viewer-token-1,approver:approver:approver-token-1"
TOKENS += ",proposer:proposer:proposer-token-1"
OPEN = ("/health", "/api/health", "/console", "/docs/static/", "/favicon.ico")
SIGNING_IN = [("GET", f"/auth/{each}") for each in ("sign-in", "callback", "session")]


def admitted(method, path):
    """Written apart from the routes' own declarations, so that a wrong one fails too."""
    senders, viewers, approvers = {"sender", "hook"}, {"viewer", "watcher"}, {"approver", "admin", "payer"}
    if path in ("/", "/docs") or path.startswith(OPEN) or (method, path) in SIGNING_IN:
        return {None, "wrong", "nobody", "proposer", *senders, *viewers, *approvers}
    if path == "/auth/session":
        return {"nobody", "proposer", *senders, *viewers, *approvers}
    if path == "/mcp":
        return {"proposer"}
    if path == "/agent/me":
        return {"nobody", *viewers, *approvers}
    if path in ("/agent/reload", "/auth/sessions"):
        return {"approver", "admin"}
    if path in ("/agent/run", "/agent/signals"):
        return senders | approvers
    if method in ("GET", "HEAD") or path in ("/agent/explain", "/ws/agent"):
        return viewers | approvers
    return approvers


async def test_every_route_declares_a_permission_and_admits_only_its_roles(rig, target, tmp_path):
    await rig.serve(named("pay-api", target))
    async with serve_api(rig, TOKENS, access=written(tmp_path)) as api:
        found = list(routes(api.app))
        assert [(method, path) for method, path, need in found if need is None] == []
        assert {"/ws/agent", "/ws/chat", "/openapi.json", "/docs/static/favicon.png"} < {
            each[1] for each in found
        }
        for method, path, _ in found:
            for name in sorted(admitted("GET", "/"), key=str):
                got = await status(api, name, method, filled(path, "1"))
                if name in admitted(method, path):
                    assert got not in (401, 403, 500), (name, method, path)
                else:
                    unknown = name in (None, "wrong") and method != "SOCKET"
                    assert got == (401 if unknown else 403), (name, method, path)


@pytest.mark.parametrize("tokens", ["", TOKENS])
async def test_what_declares_nothing_is_refused_to_everyone(rig, tokens):
    async def socket(socket: WebSocket):
        await socket.accept()

    def add(app):
        app.get("/health/new")(lambda: "open")
        app.websocket("/ws/new")(socket)
        app.mount("/mounted", PlainTextResponse("open"))

    async with serve_api(rig, tokens, add) as api:
        new = [(method, path) for method, path, need in routes(api.app) if need is None]
        assert [await status(api, "approver", *each) for each in new] == [403] * 3


async def test_a_refusal_comes_before_the_body(rig, tmp_path):
    async with serve_api(rig, access=written(tmp_path)) as api:
        reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
        writer.write(
            b"POST /agent/signals HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            b"Authorization: Bearer watcher-token-1\r\n\r\n"
        )
        assert b" 403 " in await asyncio.wait_for(reader.readline(), 30)
        writer.close()


async def test_a_senders_token_only_submits_even_if_everyone_may_read(rig, target, tmp_path):
    await rig.serve(named("pay-api", target))
    await rig.serve(named("search", target))
    async with serve_api(rig, access=written(tmp_path, ACCESS + EVERYONE_READS)) as api:
        for token, expected in {"hook-token-1": 200, "payer-token-1": 401, "watcher-token-1": 401}.items():
            for way in ({"params": {"token": token}}, {"auth": ("any", token)}):
                assert (await api.http.post("/agent/signals", json=alert("a"), **way)).status_code == expected
                assert (await api.http.get("/agent/logs", **way)).status_code == 401
        assert (
            await api.http.post("/agent/signals/", json=alert("a"), headers=bearer("hook"))
        ).status_code == 200
        assert [await status(api, name, "GET", "/agent/logs") for name in ("hook", "nobody")] == [403, 200]
        elsewhere = await api.http.post("/agent/signals?agent=search&token=hook-token-1", json=alert("b"))
        assert elsewhere.json()["detail"] == 'there is no agent "search". This server has: pay-api'
        runs = (await api.http.get("/agent/logs", headers=bearer("admin"))).json()["runs"]
    assert [(run["agent"], run["by"]) for run in runs] == [("pay-api", "hook")]


async def test_someone_without_a_grant_is_told_so_and_who_they_are(rig, tmp_path):
    async with serve_api(rig, TOKENS, access=written(tmp_path)) as api:
        refusal = await api.http.get("/agent/logs", headers=bearer("nobody"))
        nobody, payer, viewer = [
            (await api.http.get("/agent/me", headers=bearer(name))).json()
            for name in ("nobody", "payer", "viewer")
        ]
    assert refusal.json()["detail"].startswith("nobody has no grant")
    assert (nobody["name"], nobody["role"], nobody["grants"]) == ("nobody", None, [])
    assert (payer["groups"], payer["grants"]) == (["payments"], [{"role": "approver", "agents": ["pay-*"]}])
    assert (viewer["name"], viewer["role"], viewer["authenticated"]) == ("viewer", "viewer", True)


async def test_a_file_with_nobody_in_it_lets_nobody_in(rig, tmp_path):
    async with serve_api(rig, access=written(tmp_path, "")) as api:
        assert await status(api, None, "GET", "/agent/logs") == 401
        assert await status(api, None, "SOCKET", "/ws/agent") == 403
