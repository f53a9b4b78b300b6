"""A session's cookie, whom it stands for, and each way that it ends."""

import asyncio

import pytest
import yaml
from websockets.exceptions import ConnectionClosed, InvalidStatus

from standwatch.api import sockets
from standwatch.engine import restoring
from standwatch.store import backup, retention
from standwatch.store.session_tables import SESSIONS
from tests.docs.pages import find
from tests.harness.specs import agent, alert
from tests.sign_in.conftest import ORIGIN

sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
NAME = "pay@example.com"


async def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        async with asyncio.timeout(30):
            while True:
                await socket.recv()
    return closed.value.rcvd.code


async def stored(team):
    return await team.rig.store.read(lambda tx: tx.execute(SESSIONS.select()).all())


async def test_a_session_works_on_every_process_and_a_sign_out_ends_it_on_all(team, monkeypatch):
    monkeypatch.setattr(sockets, "IDENTIFY_EVERY", 0.1)
    first, second, browser = await team.serve(), await team.serve(), await team.browser()
    answer = team.provider.authorize(await browser.begin())
    browser.proxy.api = second
    await browser.get(answer)
    [secret], kept = browser.cookies.values(), browser.cookie
    assert secret not in str(await stored(team))
    async with browser.socket() as socket:
        browser.proxy.api = first
        assert (await browser.me())["name"] == NAME
        assert (await browser.change("DELETE", "/auth/session")).json() == {"ended": True}
        assert await closing_code(socket) == 1008
    assert not browser.cookies and (await browser.get("/agent/me", headers=kept)).status_code == 401
    assert await team.audited() == [(NAME, "signed_in"), (NAME, "signed_out")]


@sqlite
async def test_the_cookie_counts_only_for_our_own_page(team):
    browser = await team.signed_in()
    for origin in (
        None,
        "null",
        "https://other.test",
        "https://app.ops.test",
        "http://ops.test",
        f"{ORIGIN}:8443",
    ):
        for method, path in (("PUT", "/agent/halt"), ("DELETE", "/auth/session")):
            reply = await browser.request(method, path, headers={"Origin": origin} if origin else {})
            assert reply.status_code in (401, 403)
        with pytest.raises(InvalidStatus):
            await browser.socket(origin)
    for site in ("cross-site", "same-site"):
        assert (await browser.get("/agent/logs", headers={"Sec-Fetch-Site": site})).status_code == 401
    assert (await browser.get("/agent/me", headers={"Authorization": "Bearer a-guess"})).status_code == 401
    assert (await browser.change("PUT", "/agent/halt")).is_success


async def test_a_session_expires_and_is_then_pruned(team):
    team.edit({"session_lifetime": "1h"})
    browser = await team.signed_in()
    team.rig.now += 3599
    await retention.prune(team.rig.store, 86400)
    assert await browser.me()
    team.rig.now += 1
    assert await browser.me() is None
    assert (await retention.prune(team.rig.store, 86400))[SESSIONS.name] == 1


@sqlite
async def test_a_removed_grant_is_gone_at_once_and_other_settings_end_the_session_for_good(team):
    browser = await team.signed_in()
    async with browser.socket() as socket:
        team.edit({"label": "Company login"}, grants=[])
        assert (await browser.get("/agent/logs")).status_code == 403
        await closing_code(socket)
    for oidc in ({"groups_claim": "roles"}, None):
        team.edit()
        await browser.sign_in()
        async with browser.socket() as socket:
            team.edit(oidc)
            assert await browser.me() is None
            assert await closing_code(socket) == 1008
        async with asyncio.timeout(30):
            while await stored(team):
                await asyncio.sleep(0.05)
        team.edit()
        assert await browser.me() is None


async def test_an_administrator_ends_all_of_one_persons_sessions(team):
    team.edit(grants=[{"to": ["payments"], "role": "approver", "agents": ["shop"]}])
    admin, phone, laptop = await team.serve(), await team.signed_in(), await team.signed_in()
    colleague = await team.signed_in(sub="u2", email="second@example.com")
    assert (await colleague.change("DELETE", f"/auth/sessions?name={NAME}")).status_code == 403
    assert (await colleague.get("/auth/sessions")).status_code == 403
    assert (await admin.http.delete("/auth/sessions?name=pya@example.com")).status_code == 404
    async with phone.socket() as socket:
        assert (await admin.http.delete(f"/auth/sessions?name={NAME.upper()}")).json() == {"ended": 2}
        assert await closing_code(socket) == 1008
    assert await laptop.me() is None and await colleague.me()
    assert (await team.audited())[-1] == ("admin", "sessions_ended")


async def test_a_restored_backup_revives_no_session(team, tmp_path):
    browser = await team.signed_in()
    kept = browser.cookie
    await asyncio.to_thread(backup.write, team.rig.url, tmp_path / "backup")
    await browser.change("DELETE", "/auth/session")
    await asyncio.to_thread(
        restoring.restore, team.rig.store, tmp_path / "backup", by="admin", overwrite=True
    )
    assert (await browser.get("/agent/me", headers=kept)).status_code == 401


@sqlite
async def test_one_person_has_twenty_sessions_at_most(team):
    first, browser = await team.signed_in(), await team.browser()
    for _ in range(20):
        team.rig.now += 1
        browser.cookies.clear()
        await browser.sign_in()
    assert len(await stored(team)) == 20 and await first.me() is None


@sqlite
async def test_a_new_address_or_a_token_does_not_make_a_second_approver(team, target, monkeypatch):
    monkeypatch.setenv("FIRST_TOKEN", "first-secret-1")
    people = yaml.safe_load(find("docs/sign-in.md", "accounts:").text)["people"]
    team.edit(people=people, grants=[{"to": ["everyone"], "role": "approver"}])
    await team.rig.serve(agent(target, action={"approval": {"count": 2}}))
    approve = f"/agent/approve/{(await team.rig.run(alert('web')))['id']}"
    first = await team.signed_in(email="OnCall@example.com")
    assert (await first.change("POST", approve)).is_success
    renamed = await team.signed_in(email="alias@example.com")
    for again in (
        await renamed.change("POST", approve),
        await renamed.post(approve, headers={"Authorization": "Bearer first-secret-1"}),
    ):
        assert "first-on-call has already approved" in again.text
    assert (await (await team.signed_in(sub="u2")).change("POST", approve)).is_success
    await team.rig.settle()
    assert len(target.to("/fix")) == 1


@sqlite
async def test_a_name_stays_with_its_account_until_it_is_freed(team):
    admin = await team.serve()
    await team.signed_in()
    assert "belongs to another account" in await (await team.signed_in(sub="u2")).failure()
    assert (await team.audited())[-1] == ("standwatch", "sign_in_refused")
    await admin.http.delete(f"/auth/sessions?name={NAME}&forget=true")
    assert (await (await team.signed_in(sub="u2")).me())["name"] == NAME
    shared = await team.signed_in(sub="u3", email="team@example.com", groups=["Team@example.com"])
    assert "name of a group" in await shared.failure()


@sqlite
async def test_a_user_name_passes_for_no_group_token_or_reserved_actor(team):
    grants = [{"to": ["payments", "lead", "oidc:chosen", "oidc:other"], "role": "approver"}]
    team.edit({"name_claim": "preferred_username"}, grants=grants, people={"lead": {"groups": ["payments"]}})
    for name in ("payments", "lead", "admin", "standwatch", "chosen"):
        me = await (
            await team.signed_in(sub=name, preferred_username=name, groups=["lead", "oidc:other"])
        ).me()
        assert (me["name"], me["role"]) == (f"oidc:{name}", "approver" if name == "chosen" else None)


@sqlite
async def test_removing_an_entry_ends_its_sessions_and_gives_no_second_approval(team, target):
    await team.rig.serve(agent(target, mode="manual", approvers=2))
    team.edit(people={"on-call": {"accounts": {"oidc": NAME}}})
    browser, run = await team.signed_in(), await team.rig.run(alert("a"))
    assert (await browser.change("POST", f"/agent/approve/{run['id']}")).is_success
    team.edit()
    assert await browser.me() is None
    await browser.sign_in()
    assert (await browser.me())["name"] == NAME
    assert (await browser.change("POST", f"/agent/approve/{run['id']}")).status_code == 409
