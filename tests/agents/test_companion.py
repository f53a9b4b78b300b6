"""examples/companion as a process, on PostgreSQL, Redis and the real embedding model."""

import itertools
import json
import re
import time
from pathlib import Path

from tests.providers.script import Reply, call
from tests.providers.server import KEY
from tests.providers.vtuber import Vtuber
from tests.servers.process import wait_until

SPEC = Path(__file__).parents[2] / "examples" / "companion" / "agentspec.yaml"
EARLIER = "Mira told us that her puppy Biscuit has hurt his paw."
PARAPHRASE = "is the injured dog any better?"
FILLER = [
    "The game was paused.",
    "Nobody wrote.",
    "Music is playing.",
    "We talked about rain.",
    "A quiet spell.",
]


def companion_model():
    """Looks, publishes and speaks. Its first report is the one to be recalled."""
    reports, loops = iter([EARLIER]), itertools.count(1)

    def answer(asked):
        if not asked.results:
            return call("chat_activity")
        if len(asked.results) == 1:
            loop = next(loops)
            state = f"{json.loads(asked.results[0])['message']} in loop {loop}"
            return Reply(calls=call("publish", text=state).calls + call("say", text=f"Greet {loop}.").calls)
        return next(reports, FILLER[int(asked.at * 1000) % len(FILLER)])

    return answer


def write(board, text):
    board.lpush(
        "scs:log", json.dumps({"type": "event", "actor": "user", "text": text, "t": int(time.time())})
    )


def next_loop(served, status):
    """The first run that starts from now on and ends with this status."""
    since = time.time()
    return wait_until(
        lambda: [run for run in served.runs(status=status) if run["ts"] > since], status, every=0.3
    )[-1]


def answer_to(served, board, text):
    """The run in which the model reads this message."""
    since = time.time()
    write(board, text)
    return wait_until(
        lambda: [run for run in served.runs(status="completed") if run["report"] and run["finished"] > since],
        text,
        180,
        every=0.3,
    )[-1]


def test_it_loops_recalls_after_a_restart_and_outlives_outages(
    serve, model_server, postgres, postgres_url, redis_server, redis_url
):
    database, board = postgres_url.rpartition("/")[2], redis_server.client()
    for table in ("memories", "embeddings", "alembic_version"):
        postgres.execute(f"CREATE TABLE {table} AS SELECT 'theirs' AS owner", database)
    board.set("scs:summary", "A quiet stream.")
    model_server.script(companion_model())
    with Vtuber() as vtuber:
        services = {"DATABASE_URL": postgres_url, "REDIS_URL": redis_url, "VTUBER_ENDPOINT": vtuber.url}
        model = {"MODEL_URL": f"{model_server.url}/v1", "MODEL_API_KEY": KEY}
        served = serve(SPEC, env=services | model | {"LOOP_INTERVAL": "1"})

        for text in ("hello!", "good game", "what is this song", "nice hat"):
            answer_to(served, board, text)
        assert served.get("/api/health").status_code == 200
        metrics = served.get("/metrics").text
        assert re.search(r'standwatch_tool_calls_total\{.*outcome="ok",tool="chat_activity"\} [1-9]', metrics)
        assert re.search(r'standwatch_run_duration_seconds_count\{agent="companion"\} [1-9]', metrics)
        assert re.search(
            r'standwatch_model_tokens_total\{agent="companion",direction="input"\} [1-9]', metrics
        )
        logged = [json.loads(line) for line in served.log.splitlines() if line.startswith("{")]
        assert any(line.get("tool") == "chat_activity" and "duration" in line for line in logged)
        assert any(line["event"] == "run" and "duration" in line for line in logged)
        assert served.stop() == 0
        entries = [json.loads(line) for line in board.lrange("scs:log", 0, -1)]
        assert (entries[-2]["actor"], entries[-2]["text"]) == ("companion", "1 unanswered in loop 1")
        assert len(entries) == 8 and [each["text"] for each in vtuber.heard] == [
            f"Greet {n}." for n in (1, 2, 3, 4)
        ]
        assert board.get("scs:summary") == "A quiet stream."

        board.delete("scs:log", "scs:summary")
        report = answer_to(served.start(), board, PARAPHRASE)["report"]
        recalled = [memory for memory in report["memories"] if EARLIER in memory["text"]]
        assert (
            report["memory_search"] == "vector" and "score" in recalled[0]
        )  # by likeness, not as a recent one
        assert any(PARAPHRASE in asked.prompt and EARLIER in asked.prompt for asked in model_server.requests)

        with vtuber.stopped():
            next_loop(served, "failed")
        with redis_server.stopped():
            next_loop(served, "failed")
        with postgres.stopped():
            wait_until(lambda: served.get("/api/health").status_code == 503, "the outage to show")
        wait_until(lambda: served.get("/api/health").status_code == 200, "it to recover")
        assert [action["state"] for action in answer_to(served, board, "back?")["actions"]] == [
            "applied",
            "applied",
        ]
    assert postgres.execute("SELECT * FROM memories", database) == [("theirs",)]
    assert postgres.execute("SELECT count(*) FROM standwatch_memory_pgvectors", database)[0][0] >= 10
    assert KEY not in served.log
