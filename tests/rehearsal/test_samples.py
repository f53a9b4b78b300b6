"""`explain --signal` and spec tests read a body as POST /agent/signals does."""

import json
from types import SimpleNamespace

import pytest

from standwatch.model import SIGNAL
from standwatch.rehearsal import samples, spec_tests
from standwatch.spec import loader
from tests.harness.rig import START
from tests.signals import senders
from tests.signals.senders import FIRING, NO_DATA, RESOLVED, listening

NOWHERE = SimpleNamespace(url="http://127.0.0.1:9")


def explained(body, *formats, condition="true"):
    spec = listening(NOWHERE, *formats)
    spec["decide"]["rules"][0]["condition"] = condition
    sample = samples.read(loader.loads(json.dumps(spec)), SIGNAL, START, json.dumps(body).encode(), {})
    return sample.explain(START, None)


def test_a_body_that_only_a_run_takes_is_explained_with_the_refusal():
    found = explained({"signal": "Busy", "status": "fine"})
    assert found.summary.startswith(
        "/agent/signals would refuse this body. At /agent/run: The rule busy matched"
    )
    assert 'would answer 422: "status" must be' in found.notes[0]


@pytest.mark.parametrize(
    ("body", "formats", "note"),
    [
        ({"alerts": [], "truncatedAlerts": 7}, [], "left out 7 alerts"),
        ([{"kind": "outer", "data": {"kind": "inner"}}], [], 'has replaced its outer "kind"'),
        (senders.kuma(FIRING), [], "the format uptime-kuma, which is not turned on"),
        (senders.sentry(FIRING), [{"type": "sentry", "secret": "s"}], "without the signature of sentry"),
        (
            {
                "Type": "SubscriptionConfirmation",
                "TopicArn": "t",
                "SubscribeURL": "https://sns.eu-north-1.amazonaws.com/?a",
            },
            ["aws-sns"],
            "opens its SubscribeURL. It is https://sns.eu-north-1.amazonaws.com/?a",
        ),
    ],
)
def test_a_note_says_what_the_verdicts_cannot(body, formats, note):
    assert note in explained(body, *formats).notes[0]


def test_a_mapping_keeps_an_outer_key_and_the_inner_one():
    body, mapping = {"kind": "outer", "data": {"kind": "inner"}}, {"when": "true", "name": "data.kind"}
    found = explained(body, mapping, condition='data.kind == "outer" && data.data.kind == "inner"')
    assert found.rules[0].verdict == "matched" and "replaced" not in str(found.notes)


def test_no_data_is_called_that():
    assert "its sender had no data" in explained(senders.sns(NO_DATA), "aws-sns").summary


@pytest.mark.parametrize(
    "wrap", [lambda each: [each], lambda each: {"alerts": [each]}], ids=["bare", "group"]
)
@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ({"endsAt": "2026-12-25T11:59:00Z"}, "not_matched"),
        ({"endsAt": "2026-12-25T12:04:00Z"}, "matched"),
        ({"endsAt": "0001-01-01T00:00:00Z"}, "matched"),
        ({"endsAt": "2026-12-25T11:59:00Z", "status": "firing"}, "matched"),
    ],
)
def test_an_alert_without_a_status_has_resolved_once_its_end_has_passed(wrap, more, verdict):
    assert explained(wrap({"labels": {"alertname": "Busy"}} | more)).rules[0].verdict == verdict


def run_steps(folder, spec, *steps):
    (folder / "agentspec.yaml").write_text(json.dumps(spec))
    (folder / "a.test.yaml").write_text(f"tests: [{{name: t, steps: [{', '.join(steps)}]}}]")
    suite = spec_tests.run_file(folder / "a.test.yaml")
    return [*map(str, suite.faults), *(each.problem for each in suite.results if each.problem)]


def test_a_spec_test_reads_a_webhook_by_the_specs_formats(tmp_path):
    spec = listening(NOWHERE, "azure", mode="manual")
    steps = [
        {"webhook": senders.azure(FIRING), "expect": [{"state": "awaiting_approval"}]},
        {"at": "1m", "webhook": senders.azure(RESOLVED)},
        {"approve": True, "expect": [{"state": "stale"}]},
    ]
    assert run_steps(tmp_path, spec, *map(json.dumps, steps)) == []
    (fault,) = run_steps(
        tmp_path, spec, json.dumps({"webhook": senders.azure(FIRING, monitorCondition="Odd")})
    )
    assert 'azure: "monitorCondition" must be' in fault and "/agent/signals would refuse it" in fault


def test_a_test_signals_text_stays_as_written_and_a_webhooks_is_read_as_json(tmp_path):
    spec = listening(NOWHERE)
    steps = [
        '{signal: {name: Busy, labels: {host: 2.50}}, expect: [{json: {host: "2.50"}}]}',
        '{signal: {alerts: [{labels: {alertname: Busy, host: 3.10}}]}, expect: [{json: {host: "3.10"}}]}',
        '{webhook: {name: Busy, labels: {host: 4.10}}, expect: [{json: {host: "4.1"}}]}',
    ]
    assert run_steps(tmp_path, spec, *steps) == []
