"""The chat in Chromium, against the real process and the model stand-in."""

import threading

import pytest
from playwright.sync_api import expect

from tests.console import hostile
from tests.providers.script import Reply, call
from tests.servers.process import wait_until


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
    expect(proposal).to_contain_text("Awaiting approval")
    assert target.calls == []
    proposal.get_by_role("button", name="Approve").click()
    expect(proposal).to_contain_text("Applied")
    assert [each.body for each in target.calls] == [{"pod": "web-7"}]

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
