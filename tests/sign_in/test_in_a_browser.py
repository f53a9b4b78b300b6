"""The example of docs/sign-in.md: Chromium at phone width, a real provider, and a real nginx with TLS and a path."""

import contextlib
import re
import ssl
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from standwatch.cli import sessions as commands
from standwatch.engine.loops import LoopThread
from standwatch.people.directory import Directory
from tests.console.api import serve_api
from tests.console.conftest import console  # noqa: F401
from tests.docs.pages import find
from tests.harness.rig import Rig
from tests.harness.specs import agent, alert, telling
from tests.harness.target import Target
from tests.servers.browser import run_browser
from tests.servers.nginx import Nginx, make_certificate
from tests.servers.oidc_provider import OidcProvider
from tests.servers.process import free_port, scratch_folder, wait_until

ACCOUNTS = {
    team: {"email": f"{team}-on-call@example.com", "email_verified": True, "groups": [team]}
    for team in ("payments", "search", "sales")
}
SECRET, ADMIN, WALL = "client/secret+1", "admin-secret-1", "wall-secret-1"
TOKENS = f"admin:approver:{ADMIN},wall:viewer:{WALL}"
PHONE = {"viewport": {"width": 360, "height": 740}, "ignore_https_errors": True}


def example(words, replacements):
    text = find("docs/sign-in.md", words).text
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def site():
    """Playwright has this thread, so the API runs on another. `run` waits for a coroutine there."""
    with contextlib.ExitStack() as stack:
        folder, target = stack.enter_context(scratch_folder("sign-in")), stack.enter_context(Target())
        tls, port = make_certificate(folder), free_port()
        url = f"https://127.0.0.1:{port}/standwatch"
        client = {
            "client_id": "standwatch",
            "client_secret": SECRET,
            "redirect_uris": [f"{url}/auth/callback"],
        }
        provider = stack.enter_context(OidcProvider(folder, tls, client, ACCOUNTS))
        access = folder / "access.yaml"
        access.write_text(
            example("issuer:", {"https://id.example.com": f"{provider.issuer}\n  ca_file: tls.crt"})
        )
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("OIDC_SECRET", SECRET)

        thread, serving = LoopThread("api"), contextlib.AsyncExitStack()
        stack.callback(thread.stop, serving.aclose)
        stack.callback(lambda: run(serving.aclose()))

        async def start():
            rig = Rig(f"sqlite:///{folder}/test.db", folder)
            serving.push_async_callback(rig.close)
            rig.engine.public_url = url
            for name in ("search-api", "pay-api"):
                await rig.serve(agent(target, mode="manual", **telling(target)) | {"agent": {"name": name}})
            return rig, await serving.enter_async_context(
                serve_api(rig, TOKENS, access=access, public_url=url)
            )

        def run(work):
            return thread.submit(work).result(60)

        rig, api = run(start())
        local = {
            "443": f"127.0.0.1:{port}",
            "/etc/ssl/standwatch": str(folder),
            "http://127.0.0.1:8020": api.origin,
        }
        config = example("proxy_pass", local)
        nginx = stack.enter_context(Nginx(folder, config, port))
        chromium = stack.enter_context(run_browser())
        yield SimpleNamespace(**locals())


@pytest.fixture
def page(site):
    with site.chromium.new_context(**PHONE) as context:
        yield context.new_page()


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def press(tab, name):
    """With a key, which a button that has just appeared does not ignore."""
    button(tab, name).press("Enter")


def sign_in(tab, account):
    tab.get_by_role("link", name="Sign in with localhost").click()
    tab.get_by_label("Account").fill(account)
    tab.keyboard.press("Enter")


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth") <= 360


def listen(tab):
    """The tab's sockets, and the frames that they have received."""
    heard = SimpleNamespace(sockets=[], frames=[])

    def opened(socket):
        heard.sockets.append(socket)
        socket.on("framereceived", lambda frame: heard.frames.append(frame))

    tab.on("websocket", opened)
    return heard


def test_a_person_signs_in_from_a_link_and_approves_and_another_team_sees_none_of_it(site, console):  # noqa: F811
    with site.chromium.new_context(**PHONE) as other_browser:
        other = other_browser.new_page()
        own_heard, other_heard, addresses = listen(console), listen(other), []
        console.on("request", lambda request: addresses.append(request.url))
        other.goto(site.url)
        sign_in(other, "search")
        expect(other.locator(".status")).to_contain_text("Live")

        run = site.run(site.rig.run(alert("checkout-7")))
        site.run(site.rig.wait(1))
        link = re.search(r"https://[\w.:/-]+", str(site.target.to("/tell")[0].body))[0]
        assert link == f"{site.url}/console/runs/{run['id']}"
        console.goto(link)
        expect(console.get_by_label("Token")).to_be_visible()
        assert fits(console)
        sign_in(console, "payments")
        expect(console.get_by_text("payments-on-call@example.com")).to_be_visible()
        expect(console.locator(".status")).to_contain_text("Live")
        assert console.url == link
        with console.expect_response("**/agent/decisions") as answer:
            press(console, "Approve")
        assert answer.value.json()["results"][0]["status"] == "approved" and site.target.to("/fix") == []
        site.run(site.rig.settle())
        expect(console.locator(".outcome")).to_contain_text("Applied")
        expect(console.locator(".timeline").first).to_contain_text("Approved by payments-on-call@example.com")
        assert len(site.target.to("/fix")) == 1 and fits(console)
        assert [frame for frame in own_heard.frames if '"applied"' in frame]
        assert all(each.startswith((f"{site.url}/", site.provider.issuer)) for each in addresses)

        # Events come in order, so a later one of their own shows that the others were left out.
        with other_heard.sockets[0].expect_event("framereceived", lambda frame: "search-api" in frame):
            site.run(site.rig.engine.intake.start_run(site.rig.engine.agents["search-api"], None, ()))
            site.run(site.rig.settle())
        assert not [frame for frame in other_heard.frames if run["id"] in frame or "pay-api" in frame]
        for path, shown in (
            (f"runs/{run['id']}", "there is no run"),
            ("runs", "Runs"),
            ("agents", "search-api"),
        ):
            other.goto(f"{site.url}/console/{path}")
            expect(other.locator("main")).to_contain_text(shown)
            expect(other.get_by_text("Loading")).to_have_count(0)
            expect(other.locator("body")).not_to_contain_text(re.compile("pay-api|checkout-7"))

    [cookie] = [each for each in console.context.cookies(link) if "standwatch" in each["name"]]
    flags = [cookie[key] for key in ("httpOnly", "secure", "sameSite", "path")]
    assert flags == [True, True, "Lax", "/standwatch"]
    # This page has none of our scripts, so only the server can close its socket.
    bare = console.context.new_page()
    bare.goto(f"{site.url}/health/live")
    bare.evaluate(
        """url => new Promise(opened => Object.assign(new WebSocket(url), {
            onopen: () => opened(), onclose: event => { window.closedWith = event.code } }))""",
        f"{site.url.replace('https', 'wss')}/ws/agent",
    )
    press(console, "Sign out")
    assert bare.wait_for_function("window.closedWith").json_value() == 1008
    console.get_by_role("link", name="Sign in with localhost").click()
    expect(console.get_by_label("Account")).to_be_visible()  # the provider does not just let them back in


def test_behind_a_proxy_that_strips_the_path_every_refusal_has_a_way_on(site, console, monkeypatch, capsys):  # noqa: F811
    site.nginx.restart_with(site.config.replace(f"{site.api.origin};", f"{site.api.origin}/;"))
    console.goto(f"{site.url}/console/agents")
    sign_in(console, "sales")
    expect(console.locator("main")).to_contain_text("signed in as sales-on-call@example.com, but no grant")
    expect(console.locator("main")).to_contain_text("Your groups: sales")
    assert fits(console)
    site.access.write_text(site.access.read_text() + "  - {to: [sales], role: viewer}\n")
    site.run(site.api.app.state.service.reload("admin"))
    press(console, "Check again")
    expect(console.locator(".status")).to_contain_text("Live")

    with site.provider.stopped():
        console.reload()
        expect(console.locator("main")).to_contain_text("pay-api")
        for name, value in {
            "STANDWATCH_URL": site.url,
            "STANDWATCH_TOKEN": ADMIN,
            "SSL_CERT_FILE": site.tls.cert,
        }.items():
            monkeypatch.setenv(name, value)
        commands.sessions()
        commands.sign_out("sales-on-call@example.com")
        assert re.search(
            r"sales-on-call@example.com  until .*  sales\n(.*\n)*Ended 1 session\.", capsys.readouterr().out
        )
        expect(console.get_by_text("Your session has ended")).to_be_visible()
        assert fits(console)

        with httpx.Client(verify=ssl.create_default_context(cafile=site.tls.cert), trust_env=False) as http:
            wait_until(lambda: http.get(f"{site.url}/auth/sign-in").headers["location"].startswith(site.url))
        console.get_by_role("link", name="Sign in with localhost").click()
        expect(console.get_by_role("alert")).to_contain_text(
            re.compile(r"provider at localhost:\d+ cannot be reached")
        )
        assert fits(console)
        console.get_by_label("Token").fill(WALL)
        console.keyboard.press("Enter")
        expect(console.get_by_role("heading", level=1)).to_have_text("Agents")

    site.api.app.state.service.access.directory = Directory(TOKENS.replace("viewer", "sender"), site.access)
    expect(console.locator("main")).to_contain_text("wall is a sender")
    press(console, "Sign out")
    expect(console.get_by_label("Token")).to_be_visible()

    console.goto(f"{site.api.origin}/console/runs")  # directly, and without the path
    console.get_by_label("Token").fill(ADMIN)
    console.keyboard.press("Enter")
    expect(console.get_by_role("heading", level=1)).to_have_text("Runs")
    expect(console.locator(".status")).to_contain_text("Live")
