"""The whole path on a real process and a real clock."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


@pytest.fixture
def start(serve, monkeypatch, command):
    """A server that `command` talks to, and whose store it reads."""

    def started(document, token=None, **env):
        served = serve(document, env=env, token=token)
        for name, value in {"HOME": served.home, "URL": served.url, "TOKEN": token or ""}.items():
            monkeypatch.setenv(f"STANDWATCH_{name}", str(value))
        return served

    return started


def test_a_rule_earns_and_loses_autonomy_and_its_history_is_explained_exported_and_replayed(
    start, target, command
):
    action = {"approval": "earned", "verify": {"within": "1h"}, "retries": 0}
    document = agent(target, rule={"cooldown": "0s"}, action=action, mode="manual", earn_after=2)
    served = start(
        document, "boss-secret-1", STANDWATCH_TOKENS="ana:approver:boss-secret-1,bo:viewer:look-secret-1"
    )

    def incident(pod, *, asks):
        (run_id,) = served.signal(alert(pod))["run_ids"]
        if asks:
            served.wait(run_id, "awaiting_approval")
            served.post(f"/agent/approve/{run_id}").raise_for_status()
        wait_until(lambda: any(call.body == {"pod": pod} for call in target.calls), f"the fix for {pod}", 90)
        served.signal(alert(pod, status="resolved"))
        return served.wait(run_id)

    found = [incident("a", asks=True), incident("b", asks=True), incident("c", asks=False)]
    target.answer = lambda call: 400
    found.append(incident("d", asks=False))
    found.append(served.wait(served.signal(alert("e"))["run_ids"][0], "awaiting_approval"))
    assert [run["actions"][0]["state"] for run in found] == [*["verified"] * 3, "failed", "awaiting_approval"]
    assert found[-1]["stages"]["decide"]["confidence"] == round(4 / 6, 3)

    assert "the rule has 0 of the 2" in command("explain", found[-1]["id"][:8])[1]
    assert "it is resolved" in command("explain")[1]
    assert "a duplicate" in command("explain", "--signal", json.dumps(alert("e")))[1]
    viewer = {"Authorization": "Bearer look-secret-1"}
    told = served.post("/agent/explain", json=alert("f"), headers=viewer).raise_for_status().json()
    assert (told["rules"][0]["verdict"], len(served.runs())) == ("matched", 5)
    assert (
        served.get("/agent/explain/nope").status_code
        == served.post("/agent/explain?source=x").status_code
        == 404
    )
    assert served.post("/agent/explain", content="{").status_code == 400

    for run in found:
        exported = command("export", run["id"])[1]
        assert "state: " in exported
        (served.folder / f"{run['id']}.test.yaml").write_text(exported)
    assert command("test", served.folder)[1].endswith("5 passed, 0 failed\n")

    counts = json.loads(command("backtest", served.specs[0], "--json")[1])
    assert [counts[each] for each in ("observations", "added", "removed", "unchanged", "woken")] == [
        9,
        0,
        0,
        5,
        4,  # three requests for approval and one failure
    ]


def test_reloads_drop_no_signal_and_a_storm_of_races_replays_the_same(start, target, command):
    def spec(path):
        budgets = [{"max": 12, "per": "2s"}]
        return agent(target, rule={"cooldown": "1s"}, action={"url": target.url + path}, budgets=budgets)

    served, done = start(spec("/old")), threading.Event()

    def send():
        count = 0
        while not done.wait(0.03):
            count += served.signal({"signal": "HighCPU", "labels": {"pod": f"pod-{count % 20}"}, "n": count})[
                "accepted"
            ]
        return count

    def refusals():
        return [
            each
            for each in served.get("/agent/audit?limit=5000").json()["entries"]
            if each["event"] == "reload_refused"
        ]

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            target.wait_for(1, "/old")
            served.specs[0].write_text(yaml.safe_dump(spec("/hup")))
            served.process.send_signal(signal.SIGHUP)
            target.wait_for(1, "/hup")

            served.specs[0].write_text(yaml.safe_dump(spec("/bad")).replace("cooldown", "cooldwon"))
            reply = served.post("/agent/reload")
            assert (reply.status_code, 'Did you mean "cooldown"?' in reply.json()["detail"]) == (422, True)
            served.process.send_signal(signal.SIGHUP)
            wait_until(lambda: len(refusals()) == 2, "the second refusal", 90)
            target.wait_for(len(target.to("/hup")) + 1, "/hup")

            served.specs[0].write_text(yaml.safe_dump(spec("/route")))
            assert command("reload")[0] == 0
            target.wait_for(1, "/route")
        finally:
            done.set()
    wait_until(lambda: all(run["status"] == "completed" for run in served.runs()), "every run to end", 120)
    actions = [action for run in served.runs() for action in run["actions"]]
    assert len(actions) == sending.result()
    assert not target.to("/bad")

    counts = json.loads(command("backtest", served.specs[0], "--json")[1])
    assert (counts["added"], counts["removed"], counts["unchanged"]) == (0, 0, len(target.calls))
    assert counts["blocked"] == len(actions) - len(target.calls)
