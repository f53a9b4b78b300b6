import gzip
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standwatch.intake import formats
from standwatch.spec import limits
from tests.signals.bodies import alert, grafana, pagerduty, read

BATCH = [{"signal": "größe\u2028", "value": 1}, {"alerts": [alert()]}]
LINES = [json.dumps(item, ensure_ascii=False) for item in BATCH]
JSONL = "\n".join(LINES)

FORMS = {
    "lines": (JSONL.encode(), {}),
    "crlf and blank lines": ("\r\n\r\n".join(["", *LINES, ""]).encode(), {}),
    "bom": (JSONL.encode("utf-8-sig"), {}),
    "joined files": (b"\n".join(line.encode("utf-8-sig") for line in LINES), {}),
    "utf-16": (JSONL.encode("utf-16"), {}),
    "utf-16 without bom": (JSONL.encode("utf-16-be"), {}),
    "curl -d @file": ("".join(LINES).encode(), {"content_type": "application/x-www-form-urlencoded"}),
    "indented": ("\n".join(json.dumps(item, indent=2) for item in BATCH).encode(), {}),
    "gzip": (gzip.compress(JSONL.encode()), {"content_encoding": "gzip"}),
    "gzip unannounced, in two members": (b"".join(gzip.compress(line.encode()) for line in LINES), {}),
    "deflate": (zlib.compress(JSONL.encode()), {"content_encoding": "deflate"}),
    "wrong charset": (JSONL.encode(), {"content_type": "text/plain; charset=ISO-8859-1"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_how_a_batch_was_saved_or_sent_makes_no_difference(form):
    body, headers = FORMS[form]
    assert read(body, **headers) == read(BATCH)


def test_a_declared_legacy_charset_is_read():
    body = '{"signal": "größe"}'.encode("cp1252")
    assert read(body, content_type="application/json; charset=windows-1252").payload == {"signal": "größe"}


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"", {}, 400, "the body is empty"),
        (b'{"a": 1}\n{"a": }', {}, 400, "line 2, column 7"),
        (b'{"a": 1,}', {}, 400, "comma"),
        (b"// note\n{}", {}, 400, "no comments"),
        (b"signal=test", {}, 400, "looks like a form"),
        (b"'{signal: test}'", {}, 400, "double quotes"),
        (b'{"signal": "\xe9"}', {}, 400, "not valid UTF-8: byte 0xe9 on line 1"),
        (b'{"signal": "\xe9"}', {"content_type": "text/plain; charset=klingon"}, 415, "klingon"),
        (b"{}", {"content_encoding": "br"}, 415, '"br" is not supported'),
        (gzip.compress(b'{"a": 1}')[:-6], {}, 400, "not valid gzip"),
        (gzip.compress(b" " * (limits.BODY_BYTES + 1), 1), {}, 413, "larger than 16 MiB"),
        (b"{}" * 10_001, {}, 413, "more than 10,000 signals"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, {}, 422, "more than 32 levels"),
        (b"[" * 100_000, {}, 422, "more than 32 levels"),
        (b'{"a": 1}\n7', {}, 422, "item 2: a signal must be a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(body, headers, status, cause):
    with pytest.raises(formats.BadSignal) as refusal:
        read(body, **headers)
    assert (refusal.value.status, cause in str(refusal.value)) == (status, True), refusal.value


TEXT = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
EVENT = {"specversion": "1.0", "type": "t", "source": "s", "id": "1", "data": {}, "data_base64": None}
PLAIN = {"signal": "s", "labels": {"a": "b"}, "annotations": {}, "value": 1, "status": "firing", "data": {}}


def _damage(value, draw):
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 4)) == 4:
        return draw(VALUES)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = _damage(value[key], draw)
    return copy


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.sampled_from([grafana(B=1), pagerduty(), EVENT, PLAIN]), st.data())
def test_any_damage_gives_a_refusal_or_something_that_can_be_stored(body, data):
    damaged = _damage(body, data.draw)
    for parse in (formats.parse, formats.parse_run):
        try:
            delivery = parse(json.dumps(damaged).encode(), {})
        except formats.BadSignal as refusal:
            assert str(refusal).encode()
            assert parse is formats.parse or not isinstance(damaged, dict)
            continue
        stored = [delivery.payload, [seen.to_json() for seen in delivery.observations]]
        assert b"\\u0000" not in json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
        assert all(0 < len(seen.identity) <= 128 for seen in delivery.observations)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"\0\0"]), st.binary(max_size=12))
def test_any_bytes_give_a_refusal_or_a_delivery(start, rest):
    try:
        assert isinstance(formats.parse(start + rest, {}), formats.Delivery)
    except formats.BadSignal as refusal:
        assert 400 <= refusal.status < 500
