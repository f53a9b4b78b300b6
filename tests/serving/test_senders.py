"""Every sender's webhook, and Prefect's own failures, against the real process."""

import gzip
import hmac
import json

from tests.harness.specs import agent
from tests.servers.process import wait_until
from tests.signals.bodies import SAMPLES, grafana, pagerduty

PLAIN = b'{"signal": "a"}\r\n\r\n{"signal": "b"}\r\n'
EVENT = {"ce-specversion": "1.0", "ce-type": "disk.full", "ce-source": "db", "ce-id": "1"}


def sign(secret, body):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def test_each_sender_is_acted_on_once_and_only_with_its_signature(serve, target):
    action = {"json": {"name": "${{ name }}", "pod": '${{ labels.?pod.orValue("") }}'}}
    spec = agent(target, rule={"condition": "true", "key": None}, action=action)
    spec["signals"] = {"pagerduty_secret": "${PD}", "grafana_secret": "${GF}"}
    served = serve(spec, env={"PD": "pd-secret-1", "GF": "gf-secret-1"})
    incident, alert = json.dumps(pagerduty()).encode(), json.dumps(grafana(B=1)).encode()

    for route in ("/agent/signals", "/agent/run"):
        for body in (incident, alert, b"[%s]" % incident):
            refusal = served.post(route, content=body, headers={"X-PagerDuty-Signature": "v1=00"})
            assert (refusal.status_code, "Signature" in refusal.json()["detail"]) == (401, True)
            assert served.post(route, content=body).status_code == 401
    assert served.runs() == []

    deliveries = [
        (incident, {"X-PagerDuty-Signature": f"v1={sign('pd-secret-1', incident)}"}),
        (alert, {"X-Grafana-Alerting-Signature": sign("gf-secret-1", alert)}),
        ((SAMPLES / "alertmanager_mixed.json").read_bytes(), {}),
        (b"", EVENT),
        (
            gzip.compress(PLAIN),
            {"Content-Encoding": "gzip", "Content-Type": "application/x-www-form-urlencoded"},
        ),
    ]
    for body, headers in deliveries:
        first, again = (served.post("/agent/signals", content=body, headers=headers).json() for _ in range(2))
        assert (again["accepted"], again["duplicates"]) == (0, first["accepted"])
        for run_id in first["run_ids"]:
            served.wait(run_id, "completed")
    assert sorted((call.body["name"], call.body["pod"]) for call in target.calls) == [
        ("HighCPU", ""),
        ("HighCPU", "web-1"),
        ("HighCPU", "web-2"),
        ("a", ""),
        ("b", ""),
        ("disk.full", ""),
        ("incident.triggered", ""),
    ]


def test_anothers_failed_flow_run_is_run_again_and_our_own_is_not_seen(serve):
    served = serve("""
        agent: {name: flows}
        observe:
          sources:
            runs: {type: workflow_runs}
        decide:
          rules:
            - {name: break, condition: name == "break", action: fail}
            - {name: failed, source: runs, condition: "true", cooldown: 1h, action: again}
        act:
          actions:
            fail: {type: command, argv: ["false"]}
            again: {type: prefect.run_deployment, deployment: "${{ labels.deployment }}"}
        safety: {mode: auto}
    """)

    def post(path, **body):
        return served.prefect("POST", path, body).raise_for_status().json()

    ours = served.wait(served.run({"signal": "break"}), "failed")
    path = f"/flow_runs/{ours['flow_run_id']}"
    wait_until(lambda: served.prefect("GET", path).json()["state_type"] == "FAILED", "our flow run to fail")
    assert served.wait(served.run(), "completed")["actions"] == []

    deployment = post(
        "/deployments/",
        name="nightly",
        flow_id=post("/flows/", name="etl")["id"],
        enforce_parameter_schema=False,
    )
    post(f"/deployments/{deployment['id']}/create_flow_run", state={"type": "FAILED"})
    (action,) = served.wait(served.run(), "completed")["actions"]
    assert (action["target"], action["state"]) == ("etl/nightly", "applied")
    served.wait(served.run(), "completed")
    runs = post("/flow_runs/filter", deployments={"id": {"any_": [deployment["id"]]}})
    assert sorted(run["state_type"] for run in runs) == ["FAILED", "SCHEDULED"]
