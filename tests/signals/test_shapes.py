import json
import math

import pytest
from cloudevents.core.bindings import http
from cloudevents.core.v1.event import CloudEvent

from standwatch.intake import formats
from tests.signals.bodies import SAMPLES, alert, grafana, pagerduty, read

NOON = 1772366400.0


def only(body, **headers):
    (observation,) = read(body, **headers).observations
    return observation


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("alertmanager_*.json")), ids=lambda path: path.stem)
def test_each_alert_of_a_captured_webhook_keeps_its_own_status_and_labels(path):
    sent = json.loads(path.read_text())["alerts"]
    delivery = read(path.read_bytes())
    assert delivery.shapes == {"alertmanager"}
    assert [(o.identity, o.status, o.labels, o.annotations) for o in delivery.observations] == [
        (a["fingerprint"], a["status"], a["labels"], a["annotations"]) for a in sent
    ]
    assert all(o.alert and o.name == "HighCPU" and o.started for o in delivery.observations)


def test_alerts_without_fingerprints_are_told_apart_by_their_labels():
    first, second, again = read(
        {"alerts": [alert(), alert(labels={"alertname": "HighCPU", "node": "b"}), alert(status="resolved")]}
    ).observations
    assert first.identity == again.identity != second.identity


@pytest.mark.parametrize(
    ("text", "fraction"),
    [
        ("2026-03-01T12:00:00Z", 0),
        ("2026-03-01T12:00:00.000000000Z", 0),
        ("2026-03-01T20:00:00+08:00", 0),
        ("2026-03-01t12:00:00z", 0),
        ("2026-03-01T12:00:00.5Z", 0.5),
        ("2026-03-01T07:00:00.123456789-05:00", 0.123456),
    ],
)
def test_every_spelling_of_starts_at_gives_the_same_instant_and_episode(text, fraction):
    seen = only({"alerts": [alert(startsAt=text)]})
    assert (seen.started, seen.episode, seen.status) == (NOON + fraction, f"{NOON + fraction:.6f}", "firing")


@pytest.mark.parametrize("body", [{"alerts": None}, {"alerts": []}, [], {}])
def test_an_empty_batch_is_no_signal(body):
    assert read(body).observations == ()


def test_grafana_gives_the_measurement_and_not_the_threshold_result():
    delivery = read(grafana(C=1, B=22.5))
    assert delivery.shapes == {"grafana"}
    assert delivery.observations[0].value == 22.5
    assert delivery.observations[0].data["values"] == {"B": 22.5, "C": 1}
    assert only(grafana()).value is None


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({"condition": 1, "query": 22.5}, {}),
        ({"A": 1, "B": 22.5}, {"A": "threshold", "B": "reduce"}),
        ({"A": 1, "Z": 22.5}, {"A": "threshold", "Z": "query"}),
    ],
)
def test_grafana_gives_the_measurement_whatever_its_steps_are_called(values, kinds):
    body = grafana(**values)
    steps = [
        f"[ var='{name}' labels={{a=b}} type='{kind}' value={values[name]} ]" for name, kind in kinds.items()
    ]
    body["alerts"][0]["valueString"] = ", ".join(steps)
    assert only(body).value == 22.5


def test_a_pagerduty_incident_keeps_its_identity_until_it_resolves():
    opened = only(pagerduty())
    closed = only(pagerduty("incident.resolved", "E2", "2026-03-01T12:05:00Z", status="resolved"))
    assert (opened.name, opened.status, opened.episode) == ("incident.triggered", "firing", "E1")
    assert (closed.identity, closed.status, closed.alert) == (opened.identity, "resolved", True)
    assert closed.started > opened.started
    assert opened.labels["service"] == "checkout" and "priority" not in opened.labels
    assert opened.annotations["summary"] == "Checkout is down"


def test_a_pagerduty_note_says_nothing_of_its_incidents_state():
    note = only(pagerduty("incident.annotated", id="N1", incident={"id": "Q7"}, content="looking"))
    assert (note.identity, note.alert, note.data["content"]) == ("Q7", False, "looking")


@pytest.mark.parametrize("encode", [http.to_structured_event, http.to_binary_event])
@pytest.mark.parametrize(
    ("content_type", "data", "expected"),
    [
        ("application/json", {"value": 7, "é": [1]}, {"value": 7, "é": [1]}),
        ("text/plain", "12 is text", "12 is text"),
        ("application/octet-stream", b"\xff\xfe\xfd", {"data_base64": "//79"}),
        ("application/json", None, {}),
    ],
)
def test_events_from_the_cloudevents_sdk_read_the_same_in_both_modes(encode, content_type, data, expected):
    attributes = {"type": "disk.full", "source": "/db 1", "id": "e-1", "subject": "größe", "team": "data"}
    message = encode(CloudEvent(attributes | {"datacontenttype": content_type}, data))
    (seen,) = formats.parse(message.body, message.headers).observations
    assert (seen.name, seen.episode, seen.data) == ("disk.full", "e-1", expected)
    assert seen.labels == {"source": "/db 1", "subject": "größe", "team": "data"}


def test_a_batch_may_mix_every_shape():
    event = {"specversion": "1.0", "type": "t", "source": "s", "id": "1"}
    delivery = read([event, grafana(), {"alerts": [alert(), alert()]}, pagerduty(), {"signal": "x"}])
    assert delivery.shapes == {"cloudevents", "grafana", "alertmanager", "pagerduty", "plain"}
    assert len(delivery.observations) == 6


def test_a_plain_body_keeps_odd_keys_and_template_syntax_as_they_are():
    texts = {"a": "{{ 7*7 }}", "b": "${{ 1+1 }}", "c": "${HOME}", "d": "1.10"}
    labels = {"app.kubernetes.io/name": "web", "port": 80, "canary": True, "unset": None}
    body = {
        "signal": "s",
        "name": "n",
        "labels": labels,
        "annotations": texts,
        "value": " 95.5",
        "@timestamp": 1,
    }
    seen = only(body | {"data": {"__prefect_kind": "jinja"}})
    assert (seen.name, seen.value, seen.annotations) == ("s", 95.5, texts)
    assert seen.labels == {"app.kubernetes.io/name": "web", "port": "80", "canary": "true"}
    assert seen.data == {"name": "n", "@timestamp": 1, "__prefect_kind": "jinja"}


def test_a_plain_signals_identity_is_its_content_in_any_order():
    assert only({"signal": "s", "n": 1}).identity == only({"n": 1, "signal": "s"}).identity
    assert only({"signal": "s", "n": 1}).identity != only({"signal": "s", "n": 2}).identity


def test_long_ids_are_bounded_and_stay_distinct():
    first, second = read({"alerts": [alert(fingerprint="f" * 500 + end) for end in "ab"]}).observations
    assert len(first.identity) <= 128 and first.identity != second.identity


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"value": "1,234"}, '"value" must be a number like 95.5, not "1,234"'),
        ({"status": "ok"}, '"status" must be "firing" or "resolved", not "ok"'),
        ({"labels": ["a"]}, '"labels" must be an object'),
        ({"alerts": "many"}, '"alerts" must be an array'),
        ({"alerts": [alert(), 3]}, "alert 2: it must be an object"),
        ({"alerts": [alert(startsAt="01/02/2026")]}, 'alert 1: "startsAt" must be a time'),
        ({"specversion": "1.0", "type": "t", "source": "s"}, 'CloudEvent: "id" is missing'),
    ],
)
def test_what_a_webhook_refuses_by_name_a_run_keeps_as_data(body, cause):
    with pytest.raises(formats.BadSignal) as refusal:
        read(body)
    assert cause in str(refusal.value) and refusal.value.status == 422
    (kept,) = formats.parse_run(json.dumps(body).encode(), {}).observations
    assert (kept.data, kept.status, kept.value) == (body, "firing", None)


@pytest.mark.parametrize("body", [b"", b" \r\n", b"{}"])
def test_a_run_needs_no_body(body):
    assert formats.parse_run(body, {}) == formats.Delivery({})


@pytest.mark.parametrize("body", [b'"text"', b"3", b"null", b"[1]"])
def test_a_run_refuses_what_is_neither_an_object_nor_a_batch(body):
    with pytest.raises(formats.BadSignal, match="must be a JSON object"):
        formats.parse_run(body, {})


def test_odd_numbers_and_characters_become_storable():
    body = rb'{"value": NaN, "a": 1e999, "b": 9223372036854775808, "c": "\ud800\u0000", "d": %s}' % (
        b"9" * 5000
    )
    seen = only(body)
    assert math.isnan(seen.value)
    assert seen.data == {"a": "Infinity", "b": str(2**63), "c": "\ufffd\ufffd", "d": "9" * 5000}
