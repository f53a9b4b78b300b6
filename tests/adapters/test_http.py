import gzip
import ssl

import pytest
from pydantic import ValidationError

from standwatch.adapters.http.client import OutcomeUnknown
from standwatch.plugin import Permanent, PluginError, Transient
from standwatch.spec import limits, secrets
from tests.adapters.service import HANG_UP, Service
from tests.servers.kubernetes import make_certificates
from tests.servers.process import free_port


async def test_the_action_sends_its_body_once_with_the_key(plugins, service):
    receipt = await plugins.act(
        "http", url=f"{service.url}/a?b=1", method="put", json={"t": "é"}, bearer_token="t"
    )
    (request,) = service.requests
    assert (request.method, request.path, request.query, request.json) == (
        "PUT",
        "/a",
        {"b": "1"},
        {"t": "é"},
    )
    assert (request.headers["Idempotency-Key"], request.headers["Authorization"]) == ("key-1", "Bearer t")
    assert receipt.detail == {"status": 200, "body": "{}"}


@pytest.mark.parametrize(
    ("status", "kind"),
    [(status, Transient) for status in (429, 502, 503, 504, 520, 524)]
    + [(status, Permanent) for status in (307, 400, 404, 500)],
)
async def test_a_status_says_whether_a_write_may_be_retried(plugins, service, status, kind):
    service.answer = lambda _: (status, b"", {"Retry-After": "7", "Location": "/elsewhere"})
    with pytest.raises(kind, match=str(status)) as failure:
        await plugins.act("http", url=service.url)
    assert len(service.requests) == 1
    assert getattr(failure.value, "retry_after", 7) == 7


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon"}])
@pytest.mark.parametrize("status", [502, 503, 504, 520, 521, 522, 523, 524])
async def test_a_gateways_error_without_retry_after_leaves_a_write_unknown(plugins, service, status, headers):
    service.answer = lambda _: (status, b"", headers)
    for kind, keys in (("http", {}), ("vtuber.say", {"text": "hello"})):
        with pytest.raises(OutcomeUnknown, match=str(status)):
            await plugins.act(kind, url=service.url, **keys)
    assert len(service.requests) == 2


async def test_only_a_request_that_was_never_sent_is_transient(plugins, service):
    with pytest.raises(Transient, match="connection refused"):
        await plugins.act("http", url=f"http://127.0.0.1:{free_port()}")
    service.answer = lambda _: HANG_UP
    with pytest.raises(OutcomeUnknown):
        await plugins.act("http", url=service.url)
    service.answer = service.never_answer
    with pytest.raises(OutcomeUnknown, match="timed out"):
        await plugins.act("http", 2, url=service.url)


async def test_a_write_that_was_accepted_is_applied_even_if_its_answer_breaks_off(plugins, service):
    service.answer = lambda _: (201, b"x" * 100_000, {"Content-Length": 200_000})
    receipt = await plugins.act("http", url=service.url)
    assert receipt.detail == {"status": 201, "body": "x" * limits.OUTPUT_BYTES}


async def test_a_header_value_cannot_add_a_header(plugins, service):
    await plugins.act("http", url=service.url, headers={"X-Note": "a\r\nX-Admin: ✓\n"})
    assert "X-Admin" not in service.requests[0].headers
    assert service.requests[0].headers["X-Note"].encode("latin-1").decode() == "a X-Admin: ✓"


async def test_a_masked_plan_shows_no_header_and_still_applies_and_undoes(plugins, service):
    secrets.register("hook-secret")
    url, undo = f"{service.url}/hook-secret", {"url": f"{service.url}/hook-secret/1", "method": "DELETE"}
    action = plugins.make("action", "http", url=url, json={"a": 1}, headers={"X-Key": "hush"}, undo=undo)
    plan = await action.plan()
    assert plan.after == {"method": "POST", "url": url, "json": {"a": 1}}
    assert "hush" not in repr(plan) and service.requests == []
    await action.apply(secrets.mask(plan.change), "k")
    await action.apply(secrets.mask(plan.undo), "k")
    assert [(r.method, r.path, r.headers["Idempotency-Key"]) for r in service.requests] == [
        ("POST", "/hook-secret", "k"),
        ("DELETE", "/hook-secret/1", "k-undo"),
    ]


async def test_the_source_gives_the_reply_as_data(plugins, service):
    service.answer = lambda _: (200, b'\xef\xbb\xbf{"value": 3, "x": NaN}', {"Set-Cookie": "session=1"})
    for _ in range(2):
        (seen,) = await plugins.observe("http", url=service.url, username="u", password="p")
    assert (seen.value, seen.data) == (3, {"value": 3, "x": "NaN"})
    assert service.requests[1].headers["Authorization"] == "Basic dTpw"
    assert "Cookie" not in service.requests[1].headers


@pytest.mark.parametrize("keys", [{}, {"next": "data.next"}])
async def test_items_are_read_from_every_page(plugins, service, keys):
    def answer(request):
        if request.query:
            return 200, {"queues": [{"id": 2, "depth": 9}], "next": None}
        link = {} if keys else {"Link": '</q?page=9>; rel="last", </q?page=2>; rel="next"'}
        return 200, {"queues": [{"queue": "mail", "value": 4}], "next": "?page=2"}, link

    service.answer = answer
    source = plugins.make("source", "http", url=f"{service.url}/q", items="data.queues", **keys)
    assert [(o.labels, o.value) for o in await source.observe()] == [
        ({"queue": "mail"}, 4),
        ({"id": "2"}, None),
    ]
    assert source.lists and service.requests[1].query == {"page": "2"}


async def test_items_without_a_name_are_still_told_apart(plugins, service):
    service.answer = lambda _: (200, [{"n": 1}, {"n": 2}])
    assert len({seen.identity for seen in await plugins.observe("http", url=service.url, items="data")}) == 2


async def test_credentials_do_not_follow_a_redirect_or_a_page_to_another_server(plugins, service):
    keys = {"url": service.url, "headers": {"X-Key": "k"}, "bearer_token": "t"}
    with Service() as other:
        service.answer = lambda _: (302, b"", {"Location": other.url})
        await plugins.observe("http", **keys)
        service.answer = lambda _: (200, [], {"Link": f"<{other.url}>; rel=next"})
        with pytest.raises(Permanent, match="another server"):
            await plugins.observe("http", items="data", **keys)
    (request,) = other.requests
    assert "X-Key" not in request.headers and "Authorization" not in request.headers


@pytest.mark.parametrize("answer", [(200, {"queues": []}), (200, {"queues": None}), (204, b"")])
async def test_an_empty_list_is_no_data(plugins, service, answer):
    service.answer = lambda _: answer
    assert await plugins.observe("http", url=service.url, items="data.queues") == []


@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        ((500, b"oops"), Transient, "500 Internal Server Error: oops"),
        ((401, b""), Permanent, "401"),
        ((302, b"", {"Location": "/"}), Permanent, "redirects to /"),
        ((200, b"<html>"), PluginError, "did not answer with JSON"),
        ((200, b"", {"Content-Length": 9}), Transient, "no full answer"),
        ((200, {}), Permanent, "there is no key"),
        ((200, {"queues": 3}), Permanent, "not a list"),
        (
            (200, gzip.compress(b" " * (limits.REPLY_BYTES + 1), 1), {"Content-Encoding": "gzip"}),
            Permanent,
            "MiB",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failed_read_names_its_cause(plugins, service, answer, kind, cause):
    service.answer = lambda _: answer
    with pytest.raises(kind, match=cause):
        await plugins.observe("http", url=service.url, items="data.queues")


async def test_a_bad_expression_is_a_fault_of_the_spec(plugins):
    with pytest.raises(ValidationError, match='unknown name "dta'):
        plugins.make("source", "http", url="http://127.0.0.1", items="dta.queues")


async def test_a_private_ca_and_a_client_certificate(plugins, tmp_path):
    ca, certificate = make_certificates(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    tls.load_cert_chain(certificate, tmp_path / "tls.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with Service(tls=tls) as secure:
        with pytest.raises(Transient, match="CERTIFICATE_VERIFY_FAILED"):
            await plugins.observe("http", url=secure.url)
        with pytest.raises(Permanent, match=r"ca_file .*none\.crt"):
            await plugins.observe("http", url=secure.url, ca_file="none.crt")
        assert await plugins.observe(
            "http", url=secure.url, ca_file="ca.crt", cert_file="tls.crt", key_file="tls.key"
        )


@pytest.mark.parametrize(
    ("status", "keys", "value"), [(200, {}, 1), (500, {}, 0), (401, {"expect": [401]}, 1)]
)
async def test_a_probe_reads_the_status_and_not_the_body(plugins, service, status, keys, value):
    service.answer = lambda _: (status, b"<html>", {"Content-Length": 10**9})
    (seen,) = await plugins.observe("probe", url=service.url, **keys)
    assert (seen.value, seen.data["status"]) == (value, status)


async def test_a_probe_of_a_service_that_is_gone_or_hangs_is_a_zero(plugins, service):
    service.answer = service.never_answer
    (gone,) = await plugins.observe("probe", url=f"http://127.0.0.1:{free_port()}")
    (hung,) = await plugins.observe("probe", 0.5, url=service.url)
    assert (gone.value, hung.value) == (0, 0)
    assert "refused" in gone.data["error"] and "timed out" in hung.data["error"]
