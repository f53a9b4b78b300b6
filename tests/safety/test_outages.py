"""Kills, stops and outages of what Standwatch depends on."""

import signal
import threading

from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


def test_signals_taken_while_prefect_is_down_outlive_a_kill_and_cooldowns_are_remembered(serve, target):
    served = serve(agent(target) | {"signals": {"dedup_window": "0s"}}, embedded=True)
    served.wait(served.run(alert("earlier")))
    (prefect,) = served.children()
    prefect.send_signal(signal.SIGSTOP)
    assert [served.signal(alert(f"web-{n}"))["accepted"] for n in range(5)] == [1] * 5
    assert served.get("/health/intake").status_code == 200
    served.kill()
    assert len(target.calls) == 1

    served.start()
    target.wait_for(6)
    (again,) = served.signal(alert("earlier"))["run_ids"]
    assert served.wait(again)["actions"][0]["reason"].startswith("cooldown")

    (prefect,) = served.children()
    prefect.kill()
    assert "Prefect" in wait_until(
        lambda: served.get("/health").json().get("detail"), "health to name the cause"
    )
    (during,) = served.signal(alert("during"))["run_ids"]
    assert served.wait(during, timeout=180)["status"] == "completed"
    pods = ["during", "earlier", *(f"web-{n}" for n in range(5))]
    assert sorted(call.body["pod"] for call in target.calls) == pods


def test_with_the_database_down_intake_says_503_and_a_receipt_waits_for_it(
    serve, target, postgres, postgres_url
):
    release = threading.Event()
    target.answer = lambda call: release.wait(60) and 200
    served = serve(agent(target), env={"DATABASE_URL": postgres_url.replace("postgresql://", "postgres://")})
    in_flight = served.run(alert("a"))
    target.wait_for(1)

    with postgres.stopped():
        release.set()
        refused = served.post("/agent/signals", json=alert("b"))
        assert (refused.status_code, refused.headers["content-type"]) == (503, "application/problem+json")
        assert "database" in refused.json()["detail"]
        assert [served.get(path).status_code for path in ("/health", "/health/intake", "/health/live")] == [
            503,
            503,
            200,
        ]

    (later,) = wait_until(
        lambda: served.post("/agent/signals", json=alert("b")).json().get("run_ids"), "intake"
    )
    assert [served.wait(each)["actions"][0]["state"] for each in (in_flight, later)] == ["applied", "applied"]
    assert [call.body["pod"] for call in target.calls] == ["a", "b"]


def test_sigterm_finishes_the_change_under_way_and_leaves_the_rest_for_the_next_start(serve, target):
    release = threading.Event()
    target.answer = lambda call: release.wait(60) and 200
    served = serve(agent(target, rule={"action": ["fix", "fix"]}))
    run_id = served.run(alert("a"))
    target.wait_for(1)

    served.process.terminate()
    wait_until(lambda: served.get("/health").status_code == 503, "the drain to begin")
    release.set()
    assert (served.process.wait(60), len(target.calls)) == (0, 1)

    served.start()
    assert [action["state"] for action in served.wait(run_id)["actions"]] == ["applied", "applied"]
    assert len(target.calls) == 2


def test_a_kill_after_the_target_got_the_call_is_unknown_until_a_person_settles_it(serve, target):
    release = threading.Event()
    target.answer = lambda call: 200 if call.path == "/tell" else release.wait(60) and 200
    served = serve(agent(target, notify=f"{target.url.replace('http', 'json')}/tell"))
    run_id = served.run(alert("a"))
    target.wait_for(1)
    served.kill()
    release.set()
    served.start()

    (action,) = served.wait(run_id, "failed")["actions"]
    assert action["state"] == "unknown"
    assert action["id"] in target.wait_for(1, "/tell")[0].body["message"]
    assert served.cli("settle", action["id"], "applied").returncode == 0
    wait_until(lambda: served.status(run_id)["status"] == "completed", "the run to follow")
    assert len(target.to("/fix")) == 1

    assert "Halted: shop" in served.cli("halt", "--reason", "drill").stdout
    assert served.wait(served.run(alert("b")))["actions"][0]["state"] == "blocked"
    assert "Not halted" in served.cli("halt", "--off").stdout
