"""The `lookup` key of the actions `http` and `command`."""

import pytest
import yaml

from standwatch.plugin import Transient
from standwatch.spec import loader
from standwatch.spec.faults import SpecError
from tests.adapters.service import HANG_UP
from tests.harness.rig import states
from tests.harness.specs import agent, alert


async def look_up(action, part="change"):
    return await action.lookup(getattr(await action.plan(), part), "key-1")


def sh(script):
    return ["sh", "-c", script]


@pytest.mark.parametrize(
    ("status", "landed"), [(200, True), (204, True), (404, False), (410, False), (302, None), (401, None)]
)
async def test_the_status_of_a_lookup_tells_whether_a_request_landed(plugins, service, status, landed):
    service.answer = lambda request: (status if request.path == "/job" else 200, b"", {"Location": "/login"})
    action = plugins.make(
        "action", "http", url=service.url, bearer_token="t", lookup={"url": f"{service.url}/job"}
    )
    assert await look_up(action) is landed
    (request,) = service.requests
    assert request.method == "GET"
    assert (request.headers["Idempotency-Key"], request.headers["Authorization"]) == ("key-1", "Bearer t")


async def test_a_lookup_that_meets_an_outage_may_be_asked_again(plugins, service):
    service.answer = lambda _: (503, b"")
    with pytest.raises(Transient):
        await look_up(plugins.make("action", "http", url=service.url, lookup={"url": service.url}))


@pytest.mark.parametrize(
    ("body", "landed"), [({"size": 3}, True), ({"size": 2}, False), ({}, None), (b"<html>", None)]
)
async def test_a_condition_judges_the_reply(plugins, service, body, landed):
    service.answer = lambda _: (200, body)
    lookup = {"url": service.url, "condition": "data.size == 3"}
    assert await look_up(plugins.make("action", "http", url=service.url, lookup=lookup)) is landed


async def test_an_undo_is_looked_up_only_by_a_lookup_of_its_own(plugins, service):
    keys = {"url": service.url, "lookup": {"url": f"{service.url}/done"}}
    assert await look_up(plugins.make("action", "http", **keys, undo={"url": service.url}), "undo") is None
    undo = {"url": service.url, "lookup": {"url": f"{service.url}/undone"}}
    assert await look_up(plugins.make("action", "http", **keys, undo=undo), "undo") is True
    assert [(each.path, each.headers["Idempotency-Key"]) for each in service.requests] == [
        ("/undone", "key-1-undo")
    ]

    keys = {"argv": ["true"], "undo": ["true"], "lookup": ["true"]}
    assert await look_up(plugins.make("action", "command", **keys), "undo") is None
    own = sh('test "$STANDWATCH_IDEMPOTENCY_KEY" = key-1-undo')
    assert await look_up(plugins.make("action", "command", **keys, undo_lookup=own), "undo") is True


@pytest.mark.parametrize(
    ("argv", "landed"),
    [
        (sh('test "$STANDWATCH_IDEMPOTENCY_KEY" = key-1'), True),
        (sh("exit 1"), False),
        (sh("exit 2"), None),
        (sh("kill $$"), None),
        (["no-such-program"], None),
    ],
)
async def test_the_exit_code_of_a_lookup_tells_whether_a_command_landed(plugins, argv, landed):
    assert await look_up(plugins.make("action", "command", argv=["true"], lookup=argv)) is landed


@pytest.mark.parametrize(
    ("kind", "keys", "lookup"),
    [
        ("http", {"url": "http://127.0.0.1/a"}, {"url": "http://127.0.0.1/b"}),
        ("command", {"argv": ["a"]}, ["b"]),
    ],
)
async def test_a_lookup_leaves_the_plan_alone_and_waits_out_the_time_out(plugins, kind, keys, lookup):
    plain, asking = (plugins.make("action", kind, 7, **keys, **more) for more in ({}, {"lookup": lookup}))
    assert await plain.plan() == await asking.plan()
    assert (plain.lands_within, asking.lands_within) == (0, 7)
    assert await look_up(plain) is None


@pytest.mark.parametrize(
    "action",
    [
        {"type": "http", "url": "http://127.0.0.1/", "lookup": {"url": "http://${{ labels.pod }}/"}},
        {"type": "http", "url": "http://127.0.0.1/", "lookup": "${{ data }}"},
        {"type": "command", "argv": ["true"], "lookup": ["${{ labels.pod }}"]},
    ],
)
def test_a_signal_cannot_choose_a_lookups_host_or_program(service, tmp_path, action):
    with pytest.raises(SpecError, match="cannot come from an expression"):
        loader.loads(yaml.safe_dump(agent(service) | {"act": {"actions": {"fix": action}}}), tmp_path)


async def test_a_request_whose_answer_is_lost_is_found_and_not_sent_again(rig, service):
    service.answer = lambda request: HANG_UP if request.method == "POST" else (200, {})
    await rig.serve(agent(service, action={"lookup": {"url": service.url + "/fixes/${{ labels.pod }}"}}))
    assert states(await rig.run(alert("a"))) == ["applied"]
    assert [(each.method, each.path) for each in service.requests] == [("POST", "/fix"), ("GET", "/fixes/a")]


@pytest.mark.parametrize(
    ("status", "found", "state"), [(303, 404, "applied"), (500, 200, "applied"), (500, 404, "failed")]
)
async def test_a_reply_that_may_follow_the_change_is_not_taken_for_a_refusal(
    rig, service, status, found, state
):
    service.answer = lambda request: (status if request.method == "POST" else found, {})
    await rig.serve(
        agent(service, action={"lookup": {"url": f"{service.url}/done"}, "timeout": "0.5s", "retries": 0})
    )
    assert states(await rig.run(alert("a"))) == [state]
    assert [each.method for each in service.requests].count("POST") == 1
