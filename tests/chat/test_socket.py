"""/ws/chat on the real server, with the client that the documented protocol gives."""

import base64
import json
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from standwatch.spec import loader
from tests.chat.client import Chat, echo, of, outline, streamed
from tests.harness.fixtures import forget_deployments
from tests.harness.served import Served, cli, write_spec
from tests.harness.target import Target
from tests.providers.script import Failure, Reply, call
from tests.providers.server import KEY, PROVIDERS, ModelServer
from tests.servers.process import wait_until

DOCS = Path(__file__).parents[2] / "docs" / "chat.md"
ANA, BEN, VIEWER = "7-ana-token", "8-ben-token", "9-eve-token"
TOKENS = f"ana:approver:{ANA},ben:approver:{BEN},eve:viewer:{VIEWER}"


@pytest.fixture(scope="module")
def world(shared_prefect, tmp_path_factory):
    with ModelServer() as model, Target() as target:
        restart = {
            "type": "http",
            "url": f"{target.url}/restart",
            "params": {"pod": {"type": "string", "enum": ["web"]}},
            "json": {"pod": "${{ params.pod }}"},
        }
        specs = [{"agent": {"name": name}, "decide": {"llm": model.llm(name)}} for name in PROVIDERS]
        specs += [
            {"agent": {"name": "bare"}},
            {
                "agent": {"name": "shop"},
                "decide": {"llm": model.llm(may_propose=["restart"])},
                "act": {"actions": {"restart": restart}},
            },
        ]
        env = {"PREFECT_API_URL": shared_prefect.api_url, "STANDWATCH_TOKENS": TOKENS}
        with Served(specs, tmp_path_factory.mktemp("chat"), env, token=ANA) as served:
            yield SimpleNamespace(served=served, model=model, target=target)
            assert model.rejected == []
            assert "Traceback" not in served.log, served.log
    forget_deployments(shared_prefect.api_url)


@pytest.fixture
def model(world):
    world.model.script(echo)
    return world.model


@pytest.fixture
def chat(world):
    with Chat(world.served, agent="shop") as opened:
        yield opened


@pytest.mark.parametrize("provider", PROVIDERS)
def test_tokens_arrive_while_the_model_is_still_writing(world, model, provider):
    go_on = threading.Event()
    model.script(Reply("One two three", hold=go_on))
    with Chat(world.served, agent=provider) as chat:
        chat.send("Count")
        first = chat.next()
        go_on.set()
        *tokens, done = chat.until()
    assert (first["type"], first["text"], first["speaker"]) == ("token", "One ", provider)
    assert [token["text"] for token in tokens] == ["two ", "three"]
    assert (done["type"], done["text"], done["cancelled"]) == ("done", "One two three", False)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_cancel_hangs_up_at_the_provider_and_the_chat_goes_on(world, model, provider):
    model.script(Reply("One two three", hold=threading.Event()), echo)
    with Chat(world.served, agent=provider) as chat:
        chat.send("Count")
        chat.next()
        chat.cancel()
        [done] = chat.until()
        assert (done["type"], done["text"], done["cancelled"]) == ("done", "One ", True)
        wait_until(lambda: model.requests[-1].hung_up, "the provider to be hung up on")
        assert chat.ask("Again")[-1]["text"] == "You said: Again"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_next_message_answers_a_question_in_mid_task(world, model, provider):
    question = Reply(calls=call("ask_user", question="Which pod?").calls, thinking="Unclear.")
    model.script(question, lambda asked: f"Looking at {asked.results[-1]}.", echo)
    with Chat(world.served, agent=provider) as chat:
        assert outline(chat.ask("Check it")) == [("question", "Which pod?")]
        assert chat.ask("web")[-1]["text"] == "Looking at web."
        chat.ask("Thanks")
    assert [text for _, text in model.requests[-1].said] == [
        *("Check it", "Which pod?", "web", "Looking at web.", "Thanks")
    ]


def test_a_change_becomes_a_run_that_waits_for_approval(world, model, chat):
    model.script(Reply("It leaks.", call("restart", pod="web").calls), "I proposed it.", echo)
    frames = chat.ask("Restart web")
    [proposal], [tool] = of("proposal", frames), of("tool", frames)
    assert (tool["name"], tool["status"]) == ("restart", "proposed")
    assert frames[-1]["text"] == streamed(frames) == "It leaks.\n\nI proposed it."
    run = world.served.wait(proposal["run_id"], "awaiting_approval")
    assert "chat with ana: It leaks." in run["stages"]["decide"]["reasoning"]
    assert world.target.calls == []
    world.served.approve(run["id"])
    assert len(world.target.to("/restart")) == 1
    chat.ask("Did it work?")
    assert '"state": "applied"' in model.requests[-1].prompt


def test_what_the_spec_does_not_allow_is_not_proposed(model, chat):
    model.script(call("restart", pod="database"), call("drop_tables"), "I cannot.")
    frames = chat.ask("Restart the database")
    assert [tool["status"] for tool in of("tool", frames)] == ["refused", "refused"]
    assert of("proposal", frames) == []


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"\x00\xff", "bad_message"),
        ("{", "bad_message"),
        ("[" * 100_000, "bad_message"),
        ('{"type": ["message"]}', "bad_message"),
        ('{"type": "message", "text": 3}', "bad_message"),
        ('{"type": "message", "text": " "}', "bad_message"),
        ('{"type": "message", "text": "a", "id": {}}', "bad_message"),
        (json.dumps({"type": "message", "text": "a" * 32_001}), "too_large"),
        ("a" * 1_000_000, "too_large"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_frame_gets_an_error_and_the_socket_goes_on(model, chat, frame, code):
    chat.socket.send(frame)
    error = chat.next()
    assert (error["type"], error["code"]) == ("error", code)
    chat.cancel()
    assert chat.ask("Hello \0 \ud800")[-1]["text"] == "You said: Hello \ufffd \ufffd"


def test_a_ping_is_answered(chat):
    chat.socket.send('{"type": "ping"}')
    assert chat.next() == {"type": "pong"}


def test_a_plain_client_gets_no_frame_for_a_retry(model, chat):
    model.script(Failure(503, retry_after="0"), "Here")
    assert [frame["type"] for frame in chat.ask("Hello")] == ["token", "done"]


def test_a_secret_split_across_tokens_does_not_reach_the_client(world, model, chat):
    class Spelled(Reply):
        words = property(lambda self: list(self.text))

    model.script(Spelled(f"It is {KEY} at db://app:hunter22@db/x"), Failure(400, f"bad key {KEY}"))
    frames = chat.ask("What is the key?")
    assert streamed(frames) == frames[-1]["text"] == "It is ******** at db://app:********@db/x"
    [error] = chat.ask(f"Is it {KEY}?")
    assert (error["code"], error["text"]) == ("model", "the model server answered 400: bad key ********")
    assert KEY not in world.served.get(f"/agent/chats/{chat.id}").text


def test_a_silent_provider_and_a_client_that_does_not_read_hold_up_nobody(world, model, chat):
    class Flood(Reply):
        words = property(lambda self: [f"{number}{'x' * 100_000} " for number in range(60)])

    model.script(Reply("Wait for it", hold=threading.Event()), Flood("x"), echo)
    unread = {"max_queue": 1, "compression": None, "close_timeout": 0.1}
    with Chat(world.served, agent="shop") as stuck, Chat(world.served, agent="shop", options=unread) as slow:
        stuck.send("Hello")
        stuck.next()
        slow.send("Flood me")
        entries = lambda: world.served.get(f"/agent/chats/{slow.id}").json()["entries"]  # noqa: E731
        wait_until(lambda: of("done", entries()), "the unread reply to be stored")
        assert chat.ask("Anyone?")[-1]["text"] == "You said: Anyone?"
        stuck.cancel()


def test_a_reply_goes_on_without_its_socket_and_a_resumed_one_picks_it_up(world, model):
    go_on = threading.Event()
    model.script(Reply("One two", hold=go_on))
    with Chat(world.served, agent="shop", echo=1) as chat:
        chat.send("Count", id="m1")
        assert chat.until("token")[0]["entries"][0]["id"] == "m1"
    with Chat(world.served, session=chat.id) as again:
        assert (again.first["busy"], again.first["draft"]["text"]) == (True, "One ")
        assert outline(again.first["entries"]) == [("message", "Count")]
        go_on.set()
        assert [frame["text"] for frame in again.until()] == ["two", "One two"]


def test_a_session_is_its_users_alone(world, model, chat):
    served, ben = world.served, {"Authorization": f"Bearer {BEN}"}
    chat.ask("My   private\nquestion")
    assert served.get("/agent/chats").json()["chats"][0]["title"] == "My private question"
    assert served.get("/agent/chats", headers=ben).json() == {"chats": []}
    assert served.get(f"/agent/chats/{chat.id}", headers=ben).status_code == 404
    assert served.delete(f"/agent/chats/{chat.id}", headers=ben).status_code == 404
    with Chat(served, BEN, session=chat.id) as other, pytest.raises(ConnectionClosed, match="4404"):
        assert other.first["code"] == "not_found"
        other.next()
    with Chat(served, BEN, agent="shop") as other:
        other.ask("What did ana say?")
    assert "private" not in json.dumps(model.requests[-1].body)


def test_deleting_a_session_stops_its_reply_and_closes_its_socket(world, model, chat):
    model.script(Reply("One two", hold=threading.Event()))
    chat.send("Count")
    chat.next()
    assert world.served.delete(f"/agent/chats/{chat.id}").json() == {"deleted": chat.id}
    assert chat.next()["code"] == "not_found"
    wait_until(lambda: model.requests[-1].hung_up, "the provider to be hung up on")
    assert world.served.get(f"/agent/chats/{chat.id}").status_code == 404


def test_only_an_approver_on_our_own_page_may_chat(world):
    url = f"ws://127.0.0.1:{world.served.port}/ws/chat?agent=shop"

    def browser(token, origin):
        offered = ["standwatch", "bearer." + base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")]
        with connect(url, subprotocols=offered, origin=origin, proxy=None, open_timeout=60) as socket:
            return socket.subprotocol

    assert browser(ANA, world.served.url) == "standwatch"
    for token, origin in (
        (VIEWER, world.served.url),
        ("wrong", world.served.url),
        (ANA, "https://example.com"),
    ):
        with pytest.raises(InvalidStatus, match="403"):
            browser(token, origin)


def test_with_no_model_it_says_how_to_set_one(world):
    with Chat(world.served, agent="bare") as chat:
        [error] = chat.ask("Hello")
    assert (chat.first["model"], error["code"]) == (False, "no_model")
    assert "provider: anthropic" in error["text"]


def test_an_agent_has_to_be_chosen_among_several(world):
    with Chat(world.served) as chat:
        assert "choose an agent with ?agent=NAME" in chat.first["text"]


def test_the_documented_team_and_client_work(world, model, tmp_path, capsys):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", DOCS.read_text(), re.S))
    assert (
        loader.load(write_spec(blocks["yaml"], tmp_path / "agentspec.yaml"), {}).document.chat.team.turns == 4
    )
    ours = f':{world.served.port}/ws/chat?agent=shop", additional_headers={{"Authorization": "Bearer {ANA}"}}'
    exec(blocks["python"].replace(':8020/ws/chat"', ours), {})
    assert capsys.readouterr().out == "You said: How is the shop?\n"


def test_the_route_loads_no_model_library():
    code = "import sys, standwatch.api.routes.chat; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"autogen_core", "autogen_agentchat", "openai", "anthropic", "numpy"} & set(loaded.split())


def test_the_chatbot_template_goes_on_after_a_kill_in_a_reply_and_at_a_question(
    serve, model_server, tmp_path
):
    cli("init", tmp_path / "bot", "--template", "chatbot").check_returncode()
    served = serve(
        tmp_path / "bot" / "agentspec.yaml",
        env={"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model_server.url},
    )
    model_server.script(
        call("ask_user", question="Which pod?"), Reply("One two", hold=threading.Event()), echo
    )
    with Chat(served) as asking, Chat(served, echo=1) as writing:
        asking.ask("Check it")
        writing.send("Count")
        writing.until("token")
        writing.send("And then this")
        writing.until("session")
        served.kill()
    served.start()
    with Chat(served, session=asking.id) as chat:
        assert outline([chat.next()]) == [("question", "Which pod?")]
        assert chat.ask("web")[-1]["text"] == "You said: web"
    assert [text for _, text in model_server.requests[-1].said] == ["Check it", "Which pod?", "web"]
    model_server.script(echo, Reply("Three four", hold=threading.Event()))
    with Chat(served, session=writing.id) as chat:
        assert outline(chat.first["entries"])[:3] == [
            *(("message", "Count"), ("message", "And then this"), ("reply", "One"))
        ]
        assert chat.first["entries"][-1]["code"] == "interrupted"
        assert chat.until()[-1]["text"] == "You said: And then this"
        chat.send("Count on")
        chat.next()
        assert served.stop() == 0
    assert "Traceback" not in served.log
