"""Formats at the real routes: how a sender is admitted, and several agents on one URL."""

import hmac
import json

import pytest
from structlog.testing import capture_logs

from standwatch.intake import receiving
from standwatch.spec import limits, loader
from tests.console.api import serve_api
from tests.signals import senders
from tests.signals.bodies import pagerduty
from tests.signals.senders import FIRING, listening

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
SENDER, APPROVER, SECRET = "s3nd+er/t0ken=", "appr0ver-t0ken", "cl1ent-secret"
TOKENS = f"cloud:sender:{SENDER},oncall:approver:{APPROVER}"
URL = "/agent/signals"


def signed(body, secret=SECRET):
    raw = json.dumps(body).encode()
    signature = hmac.new(secret.encode(), raw, "sha256").hexdigest()
    return {"content": raw, "headers": {"Sentry-Hook-Signature": signature}}


async def test_a_senders_token_works_as_a_password_or_in_the_query_and_only_for_signals(rig, target):
    await rig.serve(listening(target, "aws-sns"))
    body = senders.sns(FIRING)
    async with serve_api(rig, TOKENS) as api:
        challenge = await api.http.post(URL, json=body)
        assert challenge.status_code == 401
        assert challenge.headers.get_list("www-authenticate") == ['Basic realm="standwatch"', "Bearer"]
        refused = [
            await api.http.post(URL, json=body, auth=("sns", "wrong")),
            await api.http.post(URL, json=body, headers={"Authorization": b"Basic \xff="}),
            await api.http.post(URL, json=body, auth=("sns", APPROVER)),
            await api.http.post(f"{URL}?token={APPROVER}", json=body),
            await api.http.post(f"/agent/run?token={SENDER}", json=body),
            await api.http.post("/agent/halt", auth=("sns", APPROVER)),
            await api.http.get(f"/agent/logs?token={APPROVER}"),
        ]
        assert {each.status_code for each in refused} == {401}
        assert not any(token in each.text for each in refused for token in (SENDER, APPROVER))
        taken = [
            await api.http.post(URL, json=body, auth=("sns", SENDER)),
            await api.http.post(f"{URL}?token={SENDER}", json=senders.sns(FIRING, "web-2")),
            await api.http.post(URL, json=senders.sns(FIRING, "web-3"), params={"token": SENDER}),
        ]
        assert [each.json()["accepted"] for each in taken] == [1, 1, 1]
    await rig.settle()
    assert [each["sender"] for each in await rig.actions()] == ["cloud"] * 3 and len(target.calls) == 3


async def test_sentrys_signature_is_required_and_admits_sentrys_bodies_alone(rig, target):
    await rig.serve(listening(target, {"type": "sentry", "secret": ["0ld-secret", SECRET]}, label="project"))
    bystander = listening(target) | {"agent": {"name": "other"}}
    bystander["decide"]["rules"][0]["condition"] = "true"
    await rig.engine.serve(loader.loads(json.dumps(bystander)))
    body, forged = senders.sentry(FIRING), {"signal": "Busy", "labels": {"project": "web-9"}}
    async with serve_api(rig, TOKENS) as api:
        refused = [
            await api.http.post(f"{URL}?agent=shop&token={SENDER}", json=body),
            await api.http.post(
                "/agent/run?agent=shop", json=body, headers={"Authorization": f"Bearer {SENDER}"}
            ),
            await api.http.post(URL, **signed(body, "a guess")),
            await api.http.post(URL, **signed([body, forged])),
            await api.http.post(URL, **signed(body | {"pad": "x" * limits.SIGNED_BODY_BYTES})),
            await api.http.post(f"{URL}?agent=other", **signed(body)),
            await api.http.post(f"{URL}?agent=nobody", **signed(body)),
            await api.http.post("/agent/run?agent=shop", **signed(body)),
        ]
        assert [each.status_code for each in refused] == [401] * len(refused)
        assert (await api.http.post(URL, **signed(body))).json()["accepted"] == 1
    await rig.settle()
    assert [each["sender"] for each in await rig.actions()] == ["signed:sentry"]
    assert [call.body for call in target.calls] == [{"host": "web-1"}]


async def test_a_mapping_does_not_get_round_a_shapes_signing_secret(rig, target):
    spec = listening(target, {"when": "has(data.event)", "name": "data.event.event_type"})
    spec["signals"]["pagerduty_secret"] = SECRET
    await rig.serve(spec)
    async with serve_api(rig) as api:
        assert (await api.http.post(URL, json=pagerduty())).status_code == 401


async def test_each_agent_reads_a_body_by_its_own_formats_and_the_log_says_what_is_off(
    rig, target, monkeypatch
):
    monkeypatch.setattr(receiving, "_logged", {})
    await rig.serve(listening(target, "google-cloud", "zabbix"))
    await rig.engine.serve(loader.loads(json.dumps(listening(target) | {"agent": {"name": "plain"}})))
    problem = {"eventid": "7", "name": "Busy", "host": "web-3", "status": "PROBLEM"}
    async with serve_api(rig) as api:
        with capture_logs() as lines:
            bodies = [
                senders.google(FIRING),
                senders.google(FIRING, "web-2"),
                problem,
                problem | {"eventid": "8"},
            ]
            answers = [(await api.http.post(URL, json=each)).json() for each in bodies]
        assert (await api.http.post(f"{URL}?agent=plain", json=problem)).status_code == 422
        stored = (await api.http.get("/agent/explain?agent=plain")).json()["explanations"]
        assert ["the format google-cloud" in each["notes"][-1] for each in stored] == [True, True]
        explained = [
            (await api.http.post(f"/agent/explain?agent={name}", json=problem)).json()["summary"]
            for name in ("shop", "plain")
        ]
    assert [each["accepted"] for each in answers] == [2, 2, 1, 1]
    assert [each.startswith("/agent/signals would refuse") for each in explained] == [False, True]
    (hint, refusal) = [line["reason"] for line in lines if line.get("agent") == "plain"]
    assert "the format google-cloud" in hint and "the format zabbix" in refusal
    await rig.settle()
    assert sorted(call.body["host"] for call in target.calls) == ["web-1", "web-2", "web-3", "web-3"]
