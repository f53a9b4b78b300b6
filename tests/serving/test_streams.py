"""A Redis stream, read by the real process."""

import contextlib
import json
import sqlite3
from collections import Counter

import pytest

from tests.harness.specs import agent
from tests.servers.process import wait_until

ENTRIES = 1000


@pytest.fixture
def client(redis_url, redis_server):
    with redis_server.client() as client:
        client.execute_command("ACL SETUSER reader reset on >reader-password ~* +@all")
        yield client
        client.acl_deluser("reader")


def stream_agent(target, redis_url):
    spec = agent(target, rule={"source": "insights"})
    url = redis_url.replace("//", "//reader:reader-password@")
    source = {"type": "redis.stream", "url": url, "stream": "insights", "group": "shop"}
    return spec | {"observe": {"sources": {"insights": source}}}


def entry(pod):
    return {"payload": json.dumps({"signal": "HighCPU", "labels": {"pod": pod}})}


def test_kills_with_a_thousand_entries_lose_none_and_act_on_none_twice(serve, target, client, redis_url):
    """Half go to a target that honours Idempotency-Key, and half to one that cannot tell what it has seen."""
    spec = stream_agent(target, redis_url)
    (rule,), fix = spec["decide"]["rules"], spec["act"]["actions"]["fix"]
    spec["act"]["actions"]["keyed"] = fix | {"url": f"{target.url}/keyed", "idempotent": True}
    spec["decide"]["rules"] = [
        rule | {"name": name, "action": name, "condition": f'labels.pod.startsWith("{name}")'}
        for name in ("fix", "keyed")
    ]
    pods = [f"{name}-{number}" for number in range(ENTRIES // 2) for name in ("fix", "keyed")]
    for pod in pods:
        client.xadd("insights", entry(pod))

    # The first kill falls between our commit and the acknowledgement, which Redis refuses until then.
    client.execute_command("ACL SETUSER reader -xack")
    served = serve(spec)
    target.wait_for(20)
    served.kill()
    assert client.xpending("insights", "shop")["pending"] > 0
    client.execute_command("ACL SETUSER reader +xack")
    served.start()
    target.wait_for(ENTRIES // 2)
    served.kill()
    served.start()

    def settled():
        (group,) = client.xinfo_groups("insights")
        if group["pending"] or group["last-delivered-id"] != client.xinfo_stream("insights")["last-entry"][0]:
            return None
        runs = served.runs()
        return runs if all(run["status"] in ("completed", "failed") for run in runs) else None

    runs = wait_until(settled, "every entry to be handled", timeout=200, every=1)
    actions = [action for run in runs for action in served.status(run["id"])["actions"]]
    assert sorted(action["target"] for action in actions) == sorted(pods)
    # A kill can fall between a request's headers and its body.
    keyed = {(call.body["pod"], call.headers["idempotency-key"]) for call in target.to("/keyed") if call.body}
    effects = Counter(
        [pod for pod, _ in keyed] + [call.body["pod"] for call in target.to("/fix") if call.body]
    )
    assert max(effects.values()) == 1
    for action in actions:
        # A call that a kill cut short is not repeated where it might count twice. A person is told instead.
        cut_short = action["state"] == "unknown" and action["name"] == "fix"
        assert cut_short or (action["state"] == "applied" and action["target"] in effects), action


def test_bad_entries_and_an_outage_are_reported_and_hold_nothing_up(
    serve, target, client, redis_url, redis_server
):
    served = serve(stream_agent(target, redis_url))
    bad = [
        client.xadd("insights", fields) for fields in ({"payload": "{cut"}, {"signal": "x", "value": "high"})
    ]
    client.xadd("insights", entry("first"))
    target.wait_for(1)
    wait_until(lambda: not client.xpending("insights", "shop")["pending"], "the acknowledgement")
    with contextlib.closing(sqlite3.connect(served.home / "standwatch.db")) as database:
        errors = [error for (error,) in database.execute("SELECT error FROM standwatch_readings") if error]
    assert [error.partition(":")[0] for error in errors] == [f"entry {entry_id}" for entry_id in bad]
    assert "not valid JSON" in errors[0] and '"value" must be a number' in errors[1]

    with redis_server.stopped():
        wait_until(lambda: served.get("/health").json()["status"] == "degraded", "the outage to show")
    client.execute_command(
        "ACL SETUSER reader on >reader-password ~* +@all"
    )  # users do not outlive a restart
    client.xadd("insights", entry("second"))
    assert [call.body["pod"] for call in target.wait_for(2)] == ["first", "second"]
    assert "reader-password" not in served.log
