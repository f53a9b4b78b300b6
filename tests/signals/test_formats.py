"""What each format makes of a body, and what a spec may say under `signals.formats`."""

import json

import jsonschema
import pytest

from standwatch.fields import Config
from standwatch.intake import formats
from standwatch.model import Observation
from standwatch.plugin import Format
from standwatch.spec import limits, loader, schema
from standwatch.spec.faults import SpecError
from tests.signals import senders
from tests.signals.bodies import alert, pagerduty
from tests.signals.senders import BUILT_IN, FIRING, MAPPING, RESOLVED, SENDERS, published


def document(*entries):
    return {"agent": {"name": "shop"}, "signals": {"formats": list(entries)}}


def readers(*entries):
    return loader.loads(json.dumps(document(*entries))).formats


@pytest.fixture(scope="module")
def every():
    return readers(*BUILT_IN, MAPPING)


def only(body, using):
    (seen,) = formats.from_json(body, using).observations
    return seen


@pytest.mark.parametrize("name", SENDERS)
def test_a_body_is_read_by_its_own_format_and_keeps_its_paths(every, name):
    sender = SENDERS[name]
    seen = only(body := sender.body(FIRING), every)
    assert seen.format == (sender.format if name != "mapping" else name)
    assert (seen.name, seen.labels[sender.host_label], seen.value) == ("Busy", "web-1", sender.value)
    decoded = body | ({"Message": senders.alarm(FIRING)} if name == "aws-sns" else {})
    assert seen.data == body.get("data", {}) | decoded


@pytest.mark.parametrize("name", [name for name in SENDERS if name != "mapping"])
def test_without_its_format_a_body_is_plain_json_and_the_format_is_named(name):
    delivery = formats.from_json(body := SENDERS[name].body(RESOLVED))
    assert delivery.observations == (formats.plain(body),)
    assert [f"the format {SENDERS[name].format}," in each for each in delivery.advice] == [True]


def test_a_refusal_names_the_format_that_would_take_the_body(every):
    body = {"eventid": "7", "name": "Busy", "status": "PROBLEM"}
    with pytest.raises(formats.BadSignal, match="looks like the format zabbix"):
        formats.from_json(body)
    assert only(body, every).identity == only(body | {"status": "OK"}, every).identity == "zabbix:7"


def test_the_other_shapes_are_read_as_before_beside_every_format(every):
    batch = [{"alerts": [alert()]}, pagerduty(), {"signal": "x", "event_id": 1, "status": "resolved"}]
    assert formats.from_json(batch, every) == formats.from_json(batch)


NOTICES = {
    "azure": senders.azure(
        FIRING, alertId="/subscriptions/11111111-1111-1111-1111-111111111111/x", alertRule="test-rule"
    ),
    "google-cloud": senders.google(FIRING) | {"version": "test"},
    "datadog": senders.datadog(FIRING) | {"title": "[Triggered] [TEST] Busy"},
    "sentry's sample": senders.from_sentry("triggered", event={"tags": [["sample_event", "yes"]]}),
    "sentry's assignment": senders.sentry_issue(FIRING) | {"action": "assigned"},
    "zabbix": {"event_id": "{EVENT.ID}", "event_value": "{EVENT.VALUE}"},
    "zabbix's comment": senders.zabbix(FIRING) | {"event_update_status": "1"},
    "zabbix's default comment": {
        "Subject": "Updated problem: Busy",
        "Message": "Current problem status is OK",
    },
    "uptime-kuma": {"heartbeat": None, "monitor": None, "msg": "Pages Testing"},
    "aws-sns": {"Type": "UnsubscribeConfirmation", "TopicArn": senders.TOPIC},
}


@pytest.mark.parametrize("name", NOTICES)
def test_a_test_or_a_comment_is_a_notice_and_no_signal(every, name):
    delivery = formats.from_json(NOTICES[name], every)
    assert (delivery.observations, len(delivery.notices)) == ((), 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (published(senders.alarm(FIRING, NewStateValue="MAYBE")), 'aws-sns: "NewStateValue" must be one of'),
        ({"Type": "SubscriptionConfirmation", "TopicArn": "t"}, 'aws-sns: "SubscribeURL" is missing'),
        (senders.eventbridge(FIRING) | {"detail": []}, 'aws-eventbridge: "detail.state.value" is missing'),
        (senders.azure(FIRING, firedDateTime="noon"), 'azure: "firedDateTime" must be a time'),
        (senders.google(FIRING, state="snoozed"), 'google-cloud: "state" must be one of open, closed'),
        (senders.datadog(FIRING) | {"alert_transition": "$ALERT_TRANSITION"}, 'datadog: "alert_transition"'),
        (senders.from_sentry("critical", metric_alert={}), 'sentry: "id" is missing'),
        (senders.zabbix(FIRING) | {"event_value": "2"}, 'zabbix: "event_value" must be one of'),
        (senders.kuma(FIRING) | {"heartbeat": {}}, 'uptime-kuma: "heartbeat.status" is missing'),
        (senders.mapped(FIRING) | {"fine": "no"}, "mapping: cannot evaluate data.fine"),
        (senders.mapped(FIRING) | {"load": "high"}, 'mapping: "value" must be a number'),
        (senders.mapped(FIRING) | {"ref": None}, 'mapping: "id" is missing'),
    ],
)
def test_a_bad_body_refuses_its_whole_batch_at_both_routes(every, body, cause):
    lines = "\n".join(map(json.dumps, [senders.kuma(FIRING), body])).encode()
    for parse in (formats.parse, formats.parse_run):
        with pytest.raises(formats.BadSignal) as refusal:
            parse(lines, {}, every)
        assert f"item 2: {cause}" in str(refusal.value) and refusal.value.status == 422


def test_an_alarm_without_datapoints_is_no_data_unless_the_spec_trusts_it(every):
    reason = "Threshold Crossed: no datapoints were received for 2 periods."
    body = published(senders.alarm(FIRING, NewStateReason=reason))
    assert only(body, every).no_data
    trusted = only(body, readers({"type": "aws-sns", "trust_missing_data": True}))
    assert (trusted.no_data, trusted.status) == (False, "firing")


def test_sns_carries_raw_alarms_events_and_text(every):
    alike = [senders.sns(FIRING), senders.alarm(FIRING), published(senders.eventbridge(FIRING))]
    assert {only(each, every).identity for each in alike} == {"aws-sns:400500600700/eu-north-1/Busy"}
    text = only(published("{not JSON", MessageAttributes={"env": {"Type": "String", "Value": "live"}}), every)
    assert (text.name, text.data["Message"], text.alert) == ("pages", "{not JSON", False)
    assert text.labels == {"env": "live", "topic": "pages"}


def test_json_inside_messages_counts_towards_the_bodys_limit(every, monkeypatch):
    monkeypatch.setattr(limits, "BODY_VALUES", 100)
    with pytest.raises(formats.BadSignal) as refusal:
        formats.from_json([published([0] * 60)] * 2, every)
    assert refusal.value.status == 413


def test_a_body_cannot_hold_a_flood_of_notices(every):
    assert len(formats.from_json([NOTICES["aws-sns"]] * 200, every).notices) == 1
    with pytest.raises(formats.BadSignal, match="more than 100 notices"):
        formats.from_json([NOTICES["aws-sns"] | {"TopicArn": str(n)} for n in range(101)], every)


def test_what_has_no_end_is_an_event(every):
    bodies = [
        senders.eventbridge(FIRING) | {"detail-type": "Backup Job State Change"},
        senders.azure(FIRING, signalType="Activity Log"),
        senders.datadog_default(FIRING) | {"title": "[deploy] Shop"},
    ]
    found = [only(each, every) for each in bodies]
    found.append(only(senders.mapped(FIRING), readers({"when": "has(data.probe)", "name": "data.probe"})))
    assert [(each.alert, bool(each.episode)) for each in found] == [(False, True)] * 4


def test_an_issue_alert_lasts_until_its_issue_is_resolved(every):
    event = {"event_id": "e1", "issue_id": "61web-1", "tags": [["environment", "live"]]}
    fired = only(senders.from_sentry("triggered", event=event, triggered_rule="Busy"), every)
    assert (fired.name, fired.labels["environment"]) == ("Busy", "live")
    assert fired.identity == only(senders.sentry_issue(RESOLVED), every).identity


def test_mappings_keep_their_ids_apart_and_a_recovery_needs_only_its_id():
    using = readers(MAPPING, MAPPING | {"when": 'data.from == "lab"', "name": "data.title"})
    fired = only({"from": "lab", "title": "Busy", "ref": 1, "fine": False}, using)
    assert fired.identity == only({"from": "lab", "ref": 1, "fine": True}, using).identity
    assert fired.identity != only(senders.mapped(FIRING), using).identity
    assert formats.from_json({"signal": "other"}, using).shapes == {"plain"}


class Careless(Format[Config]):
    def matches(self, body):
        return body["mine"]

    def read(self, body):
        return [Observation(name="a\0", labels={"n": 1 / body["n"]}, identity="i" * 500)]


def test_a_careless_format_stops_no_other_sender_and_stores_nothing_unstorable():
    using = {"careless": Careless(Config())}
    other = formats.from_json({"signal": "x"}, using)
    assert other.shapes == {"plain"} and "careless failed in `matches`: KeyError" in other.advice[0]
    with pytest.raises(formats.BadSignal, match="careless cannot read it: ZeroDivisionError"):
        formats.from_json({"mine": True, "n": 0}, using)
    seen = only({"mine": True, "n": 2}, using)
    assert (seen.name, seen.labels) == ("a\ufffd", {"n": "0.5"}) and len(seen.identity) <= 128


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ("zabix", '5:7: unknown format type "zabix". Did you mean "zabbix"?'),
        ("{type: sentry, secrt: x}", '5:22: unknown key "secrt". Did you mean "secret"?'),
        ('{type: sentry, secret: ""}', "5:30: secret:"),
        ("{when: has(data.a)}", '5:7: the key "name" is missing'),
        ("{when: has(data.a), name: labels.a}", "5:33: name: cannot read the expression"),
        ("{when: has(data.a), name: data.a, labels: {b: data.}}", "5:53: b: cannot read the expression"),
        ("{when: 1 + 1, name: data.a}", "5:14: when: `1 + 1` is not a condition"),
        ("3", "5:7: formats: must be a mapping of keys"),
    ],
)
def test_a_fault_has_its_line_and_column(entry, fault):
    with pytest.raises(SpecError) as error:
        loader.loads(f"agent: {{name: shop}}\nsignals:\n  formats:\n    - azure\n    - {entry}\n")
    assert [f"agentspec.yaml:{fault}" in str(each) for each in error.value.faults] == [True], error.value


def test_a_formats_secret_is_neither_stored_nor_shown():
    spec = loader.loads(json.dumps(document("azure", {"type": "sentry", "secret": "hush"})))
    assert "hush" not in json.dumps([spec.stored, spec.shown])
    assert loader.restore(spec.stored, spec.path, spec).formats["sentry"].config.secret == ["hush"]


def test_the_schema_covers_all_three_forms():
    valid = jsonschema.Draft202012Validator(schema.generate()).is_valid
    assert valid(document(*BUILT_IN, MAPPING, {"type": "sentry", "secret": "s"}))
    wrong = ["zabix", {"type": "sentry", "secrt": "s"}, {"when": "true"}, MAPPING | {"idd": "data.a"}]
    assert [each for each in wrong if valid(document(each))] == []
