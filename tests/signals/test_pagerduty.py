import json

import pytest
import yaml

from standwatch.spec import loader, secrets
from tests.harness.rig import states
from tests.harness.specs import agent
from tests.signals.bodies import pagerduty, read
from tests.signals.test_signatures import PAGERDUTY, PD, sign, status

ROLES = {
    "type": "incident_role_assignment",
    "incident_role_assignments": [
        {"id": "R1", "status": "active", "incident": {"id": "Q7", "type": "incident_reference"}}
    ],
}


def event_with(event_type, data):
    return {"event": pagerduty(event_type, "E3", "2026-03-01T12:10:00Z")["event"] | {"data": data}}


@pytest.mark.parametrize(
    ("event_type", "data"),
    [
        ("incident.role.assigned", ROLES),
        ("incident.something.new", {"id": "Q7", "type": "incident_something", "status": "open"}),
        ("incident.something.new", {"id": "Q7"}),
    ],
)
def test_an_event_without_the_incidents_status_is_not_an_alert(event_type, data):
    (seen,) = read(event_with(event_type, data)).observations
    assert (seen.alert, seen.identity, seen.labels.get("status")) == (False, "Q7", None)


async def test_a_role_assignment_does_not_reopen_a_resolved_incident(rig, target):
    rule = {"condition": 'name.startsWith("incident.")', "key": '"checkout"'}
    await rig.serve(agent(target, mode="manual", rule=rule, action={"json": {}}))
    run = await rig.run(pagerduty())
    await rig.submit(pagerduty("incident.resolved", "E2", "2026-03-01T12:05:00Z", status="resolved"))
    await rig.submit(event_with("incident.role.assigned", ROLES))
    await rig.settle()
    assert states(await rig.decide(run)) == ["stale"]
    assert target.calls == []


@pytest.mark.parametrize(
    ("given", "accepted"),
    [
        ("first-secret", ["first-secret"]),
        (["first-secret", "second-secret", ""], ["first-secret", "second-secret"]),
        (None, ["first-secret", "second-secret", "other", ""]),
    ],
)
def test_each_subscription_may_sign_with_its_own_secret(target, tmp_path, monkeypatch, given, accepted):
    monkeypatch.setattr(secrets, "_known", ())
    spec = loader.loads(yaml.safe_dump(agent(target) | {"signals": {"pagerduty_secret": given}}), tmp_path)
    configured = spec.document.signals.pagerduty_secret
    assert accepted == [
        secret
        for secret in ("first-secret", "second-secret", "other", "")
        if status(PAGERDUTY, {PD: f"v1={sign(secret, PAGERDUTY)}"}, configured) == 200
    ]
    assert "-secret" not in json.dumps([spec.shown, spec.stored])
