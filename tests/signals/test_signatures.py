import gzip
import hmac
import json

import pytest

from standwatch.intake import formats
from tests.signals.bodies import alert, grafana, pagerduty

PAGERDUTY, GRAFANA = json.dumps(pagerduty()).encode(), json.dumps(grafana()).encode()
PD, GF, STAMP = "x-pagerduty-signature", "x-grafana-alerting-signature", "x-grafana-alerting-timestamp"


def sign(secret, body):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def status(body, headers, pagerduty_secret="pd", grafana_secret="gf"):
    secrets = {"pagerduty_secret": pagerduty_secret, "grafana_secret": grafana_secret}
    try:
        formats.check_signature(formats.parse(body, headers), body, headers, now=1000, **secrets)
    except formats.BadSignal as refusal:
        return refusal.status
    return 200


CASES = {
    "pagerduty": (PAGERDUTY, {PD: f"v1={sign('pd', PAGERDUTY)}"}, 200),
    "pagerduty in a rotation": (
        PAGERDUTY,
        {PD: f"v1={sign('old', PAGERDUTY)}, v1={sign('pd', PAGERDUTY)}"},
        200,
    ),
    "pagerduty compressed later": (gzip.compress(PAGERDUTY), {PD: f"v1={sign('pd', PAGERDUTY)}"}, 200),
    "pagerduty unsigned": (PAGERDUTY, {}, 401),
    "pagerduty unsigned in an array": (b"[[%s]]" % PAGERDUTY, {}, 401),
    "pagerduty unsigned in lines": (b'{"signal": "x"}\n' + PAGERDUTY, {}, 401),
    "pagerduty altered": (PAGERDUTY.replace(b"high", b"low"), {PD: f"v1={sign('pd', PAGERDUTY)}"}, 401),
    "pagerduty with an odd header": (PAGERDUTY, {PD: "v1=é"}, 401),
    "grafana": (GRAFANA, {GF: sign("gf", GRAFANA)}, 200),
    "grafana with a timestamp": (GRAFANA, {GF: sign("gf", b"990:" + GRAFANA), STAMP: "990"}, 200),
    "grafana replayed": (GRAFANA, {GF: sign("gf", b"100:" + GRAFANA), STAMP: "100"}, 401),
    "grafana unsigned": (GRAFANA, {}, 401),
    "grafana with another secret": (GRAFANA, {GF: sign("pd", GRAFANA)}, 401),
    "grafana's own template, badly signed": (b'{"signal": "x"}', {GF: "00"}, 401),
    "alertmanager, which cannot sign": (json.dumps({"alerts": [alert()]}).encode(), {}, 200),
}


@pytest.mark.parametrize("case", CASES)
def test_a_sender_with_a_secret_must_sign(case):
    body, headers, expected = CASES[case]
    assert status(body, headers) == expected


def test_without_a_secret_nothing_is_checked():
    assert status(PAGERDUTY, {PD: "v1=00"}, pagerduty_secret=None) == 200
    assert status(GRAFANA, {}, grafana_secret=None) == 200
