"""Past each limit the real server refuses, stays under 1 GiB, and goes on acting for other callers."""

import contextlib
import gzip
import json
import resource
import select
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as open_socket

from standwatch.spec import limits
from tests.adapters.service import Service
from tests.harness.fixtures import forget_deployments
from tests.harness.served import Served
from tests.harness.specs import agent, alert
from tests.harness.target import Target
from tests.limits import capped
from tests.limits.replies import gzip_in_gzip
from tests.limits.wire import Connection, head
from tests.servers.process import wait_until

CHUNKED = head(transfer_encoding="chunked") + b"\r\n"
MIB = 2**20


@pytest.fixture(scope="module")
def target():
    with Target() as made:
        yield made


@pytest.fixture(scope="module")
def served(shared_prefect, target, tmp_path_factory):
    with Service(lambda _: gzip_in_gzip()) as inflating:
        spec = agent(target)
        conditions = {
            "replace": 'labels.s.replace("a", labels.s) != ""',
            "exists": "data.ids.exists(id, id == -1)",
            "inflate": "true",
        }
        spec["decide"]["rules"] += [
            {"name": name, "condition": f'name == "{name}" && {condition}', "action": "call"}
            for name, condition in conditions.items()
        ]
        spec["act"]["actions"]["call"] = {"type": "http", "url": inflating.url}
        env = {"PREFECT_API_URL": shared_prefect.api_url}
        with Served([spec], tmp_path_factory.mktemp("limits"), env, command=capped.COMMAND) as made:
            yield made
    forget_deployments(shared_prefect.api_url)


@pytest.fixture(autouse=True)
def stays_well(served):
    start = len(served.log)
    with capped.under_a_gibibyte(served.process.pid):
        yield
    assert served.signal({"signal": "other", "id": uuid.uuid4().hex})["accepted"] == 1
    assert "Traceback" not in served.log[start:]


@pytest.fixture
def connect(served):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))

    def connect(start=b""):
        connection = opened.enter_context(Connection(served.port))
        connection.offer(start)
        return connection

    with contextlib.ExitStack() as opened:
        yield connect


@pytest.fixture
def impatient(served):
    served.process.send_signal(signal.SIGUSR1)
    served.get("/health/live").raise_for_status()  # by its answer, the handler has run
    yield
    served.process.send_signal(signal.SIGUSR2)


def assert_others_go_on(served, target):
    """On new connections, a halt is taken and an alert is acted on."""
    fresh, pod = {"Connection": "close"}, uuid.uuid4().hex
    served.get("/health/live", headers=fresh)
    assert served.put("/agent/halt", headers=fresh).json()["halted"] is True
    assert served.delete("/agent/halt", headers=fresh).json()["halted"] is False
    served.post("/agent/signals", json=alert(pod), headers=fresh).raise_for_status()
    wait_until(lambda: any(call.body == {"pod": pod} for call in target.calls), "the alert's action")


def answered(connections):
    poll = select.poll()
    for each in connections:
        poll.register(each, select.POLLIN)
    ready = dict(poll.poll(0))
    return [each for each in connections if each.fileno() in ready]


def post_gzip(served, body, route="/agent/signals"):
    reply = served.post(route, content=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
    return reply.status_code, reply.json().get("detail")


@pytest.mark.parametrize(
    ("start", "repeated", "told"),
    [
        (head("GET /health/live"), b"X-More: 1\r\n", "more than 200 headers"),
        (head("GET /health/live") + b"X-Long: ", b"a", "larger than 64 kB"),
        (b"GET /health/live?", b"a", "larger than 64 kB"),
        (CHUNKED + b"2\r\n{}\r\n0\r\n", b"X-More: 1\r\n", "more than 200 headers"),
        (CHUNKED + b"2\r\n{}\r\n0\r\nX-Long: ", b"a", "larger than 64 kB"),
        (CHUNKED + b"2;extension=", b"a", "larger than 64 kB"),
    ],
    ids=["headers", "one header", "URL", "trailers", "one trailer", "chunk extension"],
)
def test_what_never_ends_is_refused(connect, start, repeated, told):
    connection, part = connect(start), repeated * (MIB // len(repeated))
    assert not all(connection.offer(part) for _ in range(100))
    status, detail = connection.answer()
    assert status == 431 and told in detail


def test_large_headers_within_the_limit_are_taken_again_and_again(connect):
    connection = connect()
    for _ in range(3):
        connection.offer(head("GET /health/live", cookie="a" * 60_000) + b"\r\n")
        assert connection.answer() == (200, None)


def test_a_flood_of_pipelined_requests_closes_its_connection(connect):
    connection = connect((head("GET /health/live") + b"\r\n") * 5000)
    replies = b""
    with contextlib.suppress(ConnectionError):
        while part := connection.recv(MIB):
            replies += part
    assert replies.count(b"HTTP/1.1 200") <= limits.PIPELINED


def test_a_client_that_leaves_with_replies_pending_causes_no_error(served, connect):
    connection = connect((head("GET /docs/static/swagger-ui-bundle.js") + b"\r\n") * 50)
    assert connection.recv(12) == b"HTTP/1.1 200"
    connection.close()
    served.get("/docs/static/swagger-ui-bundle.js").raise_for_status()
    assert "Traceback" not in served.log


def test_unfinished_requests_make_room_for_other_callers(served, target, connect):
    starts = [b"", head(), head(content_length=100) + b"\r\n{"]
    connections = [connect(starts[number % 3]) for number in range(1100)]
    assert_others_go_on(served, target)
    closed = answered(connections)
    assert len(closed) >= 1100 - 341 and connections[-1] not in closed
    assert {each.answer() for each in closed[:100]} == {
        (503, "the server has 341 connections open. Connect again")
    }


def test_websockets_take_at_most_half_of_the_connections(served, target):
    url = f"ws://127.0.0.1:{served.port}/ws/agent"
    with contextlib.ExitStack() as opened:
        for _ in range(170):
            connection = opened.enter_context(Connection(served.port))
            upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec_websocket_version": 13}
            connection.offer(head("GET /ws/agent", **upgrade, sec_websocket_key="a" * 22 + "==") + b"\r\n")
            assert connection.recv(12) == b"HTTP/1.1 101"
        with pytest.raises(InvalidStatus) as refusal, open_socket(url, proxy=None):
            pass
        assert refusal.value.response.status_code == 503
        assert b"170 WebSockets" in refusal.value.response.body
        assert_others_go_on(served, target)


def next_reply(socket):
    """Skips events, since an earlier test's run may still be going."""
    while (frame := json.loads(socket.recv(60)))["seq"] is not None:
        pass
    return frame


def test_a_websocket_message_past_the_limit_closes_its_socket(served):
    with open_socket(f"ws://127.0.0.1:{served.port}/ws/agent", proxy=None) as socket:
        socket.send("a" * MIB)
        assert "larger than" in next_reply(socket)["text"]
        with pytest.raises(ConnectionClosed) as closed:
            socket.send("a" * (MIB + 1))
            next_reply(socket)
    assert closed.value.rcvd.code == 1009


def test_only_some_unfinished_large_bodies_are_held(served, target, connect):
    almost = head(content_length=16 * MIB) + b"\r\n" + b" " * (16 * MIB - 1)
    connections = [connect(almost) for _ in range(50)]
    wait_until(lambda: len(answered(connections)) >= 42, "all but eight to be refused")
    assert {each.answer() for each in answered(connections)} == {
        (503, "128 MB of large bodies are already in flight. Send it again shortly")
    }
    assert_others_go_on(served, target)
    for each in connections:
        each.close()
    large = b'{"signal": "large"}' + b" " * MIB
    wait_until(lambda: served.post("/agent/signals", content=large).is_success, "a large body to be taken")


def test_clients_that_stall_or_trickle_are_timed_out_and_a_steady_one_is_not(impatient, connect):
    with_body = head(content_length=MIB) + b"\r\n"
    silent = [connect(start) for start in (b"", head(), with_body + b"{")]
    trickling = [connect(start) for start in (head() + b"X-Slow: ", with_body)]
    steady = connect(CHUNKED)

    def all_refused():
        for each in trickling:
            each.offer(b" ")
        steady.offer(b"1000\r\n" + b" " * 0x1000 + b"\r\n")
        return len(answered(silent + trickling)) == 5

    wait_until(all_refused, "the slow clients to be refused", timeout=20)
    assert {each.answer() for each in silent + trickling} == {
        (408, "the request stalled for 1 s, or came at under 1 kB/s")
    }
    steady.offer(b'e\r\n{"signal":"a"}\r\n0\r\n\r\n')
    assert steady.answer() == (200, None)


@pytest.mark.parametrize("route", ["/agent/signals", "/agent/run", "/agent/explain"])
def test_a_long_receiver_is_not_copied_into_each_alert(served, route):
    body = alert(*(f"web-{number}" for number in range(1000))) | {"receiver": "r" * 500_000}
    before = len(served.runs())
    assert post_gzip(served, json.dumps(body).encode(), route) == (
        413,
        '"receiver" is longer than 1,024 bytes',
    )
    assert len(served.runs()) == before


def test_millions_of_empty_objects_are_refused_before_they_are_decoded(served):
    body = b"[" + b"{}," * 5_500_000 + b"{}]"
    with ThreadPoolExecutor() as pool:
        replies = set(pool.map(lambda _: post_gzip(served, body), range(2)))
    assert replies == {(413, "the JSON holds more than 1,000,000 values. Send it in parts")}


def test_a_command_with_too_many_values_is_refused(served):
    reply = served.put("/agent/halt", content=b"[" + b"{}," * 5_500_000 + b"{}]")
    assert (reply.status_code, reply.json()["detail"]) == (413, "the JSON holds more than 50,000 values")
    assert served.get("/agent/halt").json()["halted"] is False


@pytest.mark.parametrize("shape", ["array", "lines", "webhook"])
def test_a_body_of_50_000_signals_is_refused_whole(served, shape):
    signals = [{"labels": {"alertname": f"a{number}"}} for number in range(50_000)]
    documents = {"array": [signals], "lines": signals, "webhook": [{"alerts": signals}]}[shape]
    before = len(served.runs())
    assert post_gzip(served, "\n".join(map(json.dumps, documents)).encode()) == (
        413,
        "the body holds more than 10,000 signals. Send it in parts",
    )
    assert len(served.runs()) == before


def test_a_target_that_answers_with_gzip_in_gzip_has_its_answer_cut(served):
    (run_id,) = served.signal({"signal": "inflate"})["run_ids"]
    assert [action["state"] for action in served.wait(run_id, "completed")["actions"]] == ["applied"]


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ({"signal": "replace", "labels": {"s": "a" * 20_000}}, "builds or searches more than 64 MB"),
        ({"signal": "exists", "data": {"ids": [*range(10_000), -1]}}, "goes through 10,000 items or more"),
    ],
    ids=["replace", "exists"],
)
def test_a_condition_past_a_limit_does_not_match_and_both_the_log_and_the_run_say_why(served, body, told):
    run = served.wait(served.run(body), "completed")
    assert run["actions"] == []
    assert told in json.dumps(run)
    (line,) = [json.loads(line) for line in served.log.splitlines() if told in line]
    assert line["level"] == "warning"
