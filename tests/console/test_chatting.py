"""The chat in Chromium, on the model stand-in."""

import threading

import pytest
from playwright.sync_api import expect

from standwatch.chat import transcripts
from standwatch.store.commits import Commit
from tests.console import hostile
from tests.console.pages import PHONE, check_page
from tests.providers.script import Failure, Reply, call
from tests.servers.process import wait_until

COMMAND = "kubectl -n shop delete pod web-7 --grace-period=0 --selector app=web,tier=front"
WIDE = f"| Pod | State | Note |\n|---|---|---|\n| web-7 | CrashLoopBackOff | {'It ran out of memory. ' * 6}|"


@pytest.fixture
def served(serve, model_server, target):
    params = {"pod": {"type": "string"}}
    fix = {"type": "http", "url": f"{target.url}/fix", "params": params, "json": {"pod": "${{ params.pod }}"}}
    llm = model_server.llm(may_propose=["fix"])
    return serve({"agent": {"name": "shop"}, "decide": {"llm": llm}, "act": {"actions": {"fix": fix}}})


def say(page, text):
    page.get_by_label("Message").fill(text)
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.keyboard.press("Enter")


def test_a_chat_streams_asks_proposes_and_stops(console, served, model_server, target):
    sockets = []
    console.on("websocket", lambda socket: sockets.append(socket.url))
    console.goto(f"{served.url}/console/chat")
    expect(console.get_by_text("Ask shop")).to_be_visible()
    assert not [each for each in sockets if "/ws/chat" in each]
    log, reply = console.get_by_role("log"), console.locator(".reply .markdown").last

    class OneWordAtATime(threading.Semaphore):
        def wait(self, timeout):
            return self.acquire(timeout=timeout)

    next_word = OneWordAtATime(0)
    model_server.script(Reply("One two **three** four", hold=next_word))
    say(console, "Count to four")
    for so_far in ("One", "One two", "One two three", "One two three four"):
        expect(reply).to_have_text(so_far)
        next_word.release()
    expect(reply.locator("strong")).to_have_text("three")
    expect(log).to_have_attribute("aria-busy", "false")

    model_server.script(
        call("ask_user", question="Which pod?"),
        lambda asked: call("fix", pod="web-7" if "web-7" in asked.results[-1] else "unheard"),
        "I have proposed it.",
    )
    say(console, "Fix the pod")
    expect(console.locator(".question")).to_contain_text("Which pod?")
    say(console, "web-7")
    expect(reply).to_have_text("I have proposed it.")
    proposal = console.get_by_role("article", name="Proposal: fix")
    expect(proposal).to_contain_text("Waits for approval")
    assert target.calls == []
    check_page(console, "chat-proposal")
    proposal.get_by_role("button", name="Approve").click()
    expect(proposal).to_contain_text("Applied")
    assert [each.body for each in target.calls] == [{"pod": "web-7"}]
    console.reload()
    expect(proposal).to_contain_text("Approved by")

    model_server.script(hostile.TEXT)
    say(console, hostile.TEXT)
    hostile.expect_as_text(reply)
    hostile.expect_as_text(console.locator(".said").last)
    expect(log).to_have_attribute("aria-busy", "false")

    model_server.script(Reply("Endless talk", hold=threading.Event()))
    say(console, "Go on")
    expect(reply).to_have_text("Endless")
    console.get_by_role("button", name="Stop").click()
    expect(log).to_contain_text("Stopped.")
    wait_until(lambda: model_server.requests[-1].hung_up, "the provider to be hung up on")


def test_the_chat_goes_on_after_the_server_restarts(console, served, model_server):
    console.goto(f"{served.url}/console/chat")
    log, message = console.get_by_role("log"), console.get_by_label("Message")
    model_server.script("Noted.", "It was marigold.")
    say(console, "The word is marigold")
    expect(log).to_contain_text("Noted.")
    expect(log).to_have_attribute("aria-busy", "false")

    served.kill()
    expect(console.get_by_text("Reconnecting the chat")).to_be_visible()
    say(console, "What was the word?")
    message.fill("half a thought")
    expect(log).to_contain_text("Noted.")
    served.start()

    expect(log).to_contain_text("It was marigold.")
    assert ("assistant", "Noted.") in model_server.requests[-1].said
    expect(message).to_have_value("half a thought")
    said = ["The word is marigold", "What was the word?"]
    expect(console.locator(".said")).to_have_text(said)
    console.reload()
    expect(console.locator(".said")).to_have_text(said)
    expect(message).to_have_value("half a thought")

    console.get_by_role("link", name="New chat").click()
    expect(console.get_by_text("Ask shop")).to_be_visible()
    console.get_by_role("link", name="The word is marigold").click()
    expect(console.locator(".said")).to_have_text(said)
    console.get_by_role("button", name="Delete this chat").click()
    console.get_by_role("dialog").get_by_role("button", name="Delete this chat").click()
    expect(console.get_by_text("None yet.")).to_be_visible()
    assert served.get("/agent/chats").json()["chats"] == []


def serve_agents(site, model_server, *names):
    for name in names:
        spec = {"agent": {"name": name}, "decide": {"llm": model_server.llm()}, "chat": {"remember": False}}
        site.do(site.rig.serve(spec))


def test_a_reply_that_is_slow_cut_off_or_empty_says_so(console, site, model_server):
    serve_agents(site, model_server, "shop")
    console.goto(f"{site.url}/chat")
    log, first, second = console.get_by_role("log"), threading.Event(), threading.Event()
    model_server.script(
        Failure(502, "<html><title>Bad Gateway</title><body>nginx</body></html>", retry_after="0"),
        lambda _: first.wait(60) and Reply("\n\n".join([WIDE] * 5), thinking="Let me **see**."),
        lambda _: second.wait(60) and Reply(f"Run this:\n```sh\n{COMMAND}", ends="length"),
        Reply(""),
    )
    say(console, "How is it?")
    expect(log).to_contain_text("Try 1 failed: the model server answered 502: a web page (“Bad Gateway”)")
    say(console, "And the fix?")
    expect(log).to_contain_text("Will be answered next")
    first.set()
    expect(log.locator(".said, .reply")).to_contain_text(["How is it?", "web-7", "And the fix?"])
    expect(log).not_to_contain_text("Trying again")
    expect(log).to_contain_text("Working…")
    expect(console.get_by_role("button", name="Stop")).to_be_visible()
    second.set()
    expect(log).to_have_attribute("aria-busy", "false")
    check_page(console, "chat-cut-off")

    console.set_viewport_size(PHONE)
    log.press("Home")
    expect(console.get_by_role("button", name="Latest")).to_be_visible()
    expect(log).to_have_js_property("scrollTop", 0)  # the key's scrolling is animated, and has ended
    say(console, "Well?")
    expect(log.get_by_text("The model sent an empty reply.")).to_be_in_viewport()
    live = log.inner_html()
    console.reload()
    expect(log.locator("figure.cut")).to_have_text(f"Cut off. Do not run or copy this.{COMMAND}")
    expect(log).to_contain_text("Cut off: the reply reached its length limit.")
    expect(log.locator(".said")).to_have_count(3)
    assert log.inner_html() == live
    for wide in (log.locator("pre"), log.locator(".table").first):
        assert wide.evaluate("(box) => box.scrollWidth > box.clientWidth")
    log.get_by_text("Reasoning").press("Enter")
    expect(log).to_contain_text("Let me **see**.")

    model_server.script("All is well.")
    log.get_by_role("button", name="Try again").press("Enter")
    expect(log.locator(".said, .reply")).to_contain_text(["Well?", "Well?", "All is well."])


@pytest.mark.parametrize("site", ["ana:approver:7-ana-token,ben:approver:8-ben-token"], indirect=True)
def test_on_a_phone_each_state_has_an_address_and_a_draft_is_its_users_alone(browser, site, model_server):
    serve_agents(site, model_server, "first", "shop")
    phone = browser.new_page(viewport=PHONE, has_touch=True, is_mobile=True)
    phone.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    message = phone.get_by_label("Message")

    def use_token(token):
        phone.evaluate("(token) => sessionStorage.setItem('standwatch.token', token)", token)
        phone.reload()

    phone.goto(f"{site.url}/chat")
    use_token("7-ana-token")
    phone.get_by_label("Agent").select_option("shop")
    message.fill("One")
    message.press("Enter")
    phone.reload()
    expect(phone.get_by_text("Ask shop")).to_be_visible()
    expect(message).to_have_value("One\n")
    model_server.script("Noted.")
    phone.get_by_role("button", name="Send").tap()
    expect(phone.locator(".reply")).to_have_text("shopNoted.")
    message.tap()
    for width, height in [(740, 360), (844, 390), (740, 150)]:  # on its side, and then with the keyboard up
        phone.set_viewport_size({"width": width, "height": height})
        expect(message).to_be_in_viewport(ratio=1)
        assert phone.evaluate("document.documentElement.scrollHeight") <= height
    phone.set_viewport_size(PHONE)

    phone.get_by_role("button", name="History").tap()
    phone.reload()
    expect(phone.get_by_role("link", name="One shop")).to_be_visible()
    phone.go_back()
    expect(message).to_be_visible()
    phone.go_forward()
    phone.get_by_role("button", name="Delete this chat").press("Enter")
    phone.get_by_role("dialog").get_by_role("button", name="Delete this chat").press("Enter")
    expect(phone.get_by_text("Ask first")).to_be_visible()
    phone.go_back()
    expect(phone.get_by_text("You have no such chat")).to_be_visible()

    phone.get_by_role("link", name="New chat").tap()
    message.fill("For my eyes only")
    use_token("8-ben-token")
    expect(phone.get_by_text("Ask first")).to_be_visible()
    expect(message).to_have_value("")


def test_a_released_chat_with_an_agent_that_is_not_served_can_be_read(console, site, model_server):
    def store(tx):
        transcripts.create(tx, "old", "retired", owner)
        edit = transcripts.Edit(tx, transcripts.get(tx, "old"))
        for reply, ending in [
            ("<think>Hm.\n```</think>It is **fine**.", {"type": "done", "cancelled": False, "stopped": None}),
            ("", {"type": "done", "cancelled": False, "stopped": None}),
            ("```\nrm -rf /var", transcripts.INTERRUPTED),
            (
                "",
                {
                    "type": "error",
                    "code": "budget",
                    "text": "The model's budget (max_api_calls_per_day) is used up.",
                },
            ),
        ]:
            edit.post("How is it?", None)
            edit.claim("gone", 1)
            if reply:
                edit.add({"type": "reply", "speaker": "retired", "part": reply, "text": reply})
            edit.finish(ending)
        edit.save()

    serve_agents(site, model_server, "shop")
    owner = site.do(site.http.get("/agent/me")).json()["name"]
    site.do(site.rig.store.write(Commit.STATE, store))
    console.goto(f"{site.url}/chat/old")
    log = console.get_by_role("log")
    expect(log.locator(".markdown strong")).to_have_text("fine")
    expect(log).not_to_contain_text("think")
    expect(log.locator("figure.cut")).to_contain_text("rm -rf /var")
    expect(log.locator(".notice")).to_contain_text(
        ["empty reply", "server stopped", "today’s limit on model requests"]
    )
    expect(console.get_by_text('this chat is with "retired"')).to_be_visible()
    expect(console.get_by_label("Message")).to_have_count(0)
    check_page(console, "chat-read-only")
