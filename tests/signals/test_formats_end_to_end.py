"""Each format through the real intake and engine, with effects counted at the target."""

import pytest

from standwatch.rehearsal import backtest
from standwatch.spec import loader
from tests.harness.rig import START
from tests.harness.served import write_spec
from tests.harness.specs import telling, told, undoable
from tests.signals import senders
from tests.signals.senders import FIRING, MAPPING, NO_DATA, RESOLVED, SENDERS, listening

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def each_sender(wanted=lambda sender: True):
    names = [name for name, sender in SENDERS.items() if wanted(sender)]
    return pytest.mark.parametrize("sender", [SENDERS[name] for name in names], ids=names)


async def send(rig, body):
    accepted = await rig.submit(body)
    await rig.settle()
    return accepted


async def states(rig):
    return [action["state"] for action in await rig.actions()]


@each_sender()
async def test_a_recovery_makes_only_its_own_waiting_change_stale(rig, target, sender):
    await rig.serve(listening(target, sender.format, label=sender.host_label, mode="manual"))
    (run,) = (await send(rig, [sender.body(FIRING), sender.body(FIRING, "web-2")])).run_ids
    assert await states(rig) == ["awaiting_approval"] * 2
    await send(rig, sender.body(RESOLVED))
    await rig.decide({"id": run})
    assert await states(rig) == ["stale", "applied"]
    assert [call.body for call in target.calls] == [{"host": "web-2"}]


@each_sender()
async def test_a_recovery_verifies_an_applied_change(rig, target, sender):
    await rig.serve(listening(target, sender.format, label=sender.host_label, action=undoable(target)))
    await send(rig, sender.body(FIRING))
    assert (await send(rig, sender.body(FIRING))).duplicates == 1
    await rig.wait(20)
    assert await states(rig) == ["verifying"]
    await send(rig, sender.body(RESOLVED))
    await rig.wait(60)
    assert await states(rig) == ["verified"]
    if sender.has_times:
        assert (await send(rig, sender.body(FIRING))).accepted == 0  # a retry, which its recovery overtook
    assert [(call.path, call.body) for call in target.calls] == [("/fix", {"host": "web-1"})]


@each_sender(lambda sender: sender.has_no_data)
async def test_no_data_starts_nothing_verifies_nothing_and_rolls_nothing_back(rig, target, sender):
    spec = listening(target, sender.format, label=sender.host_label, action=undoable(target))
    spec["decide"]["rules"].append({"name": "over", "status": "resolved", "action": "fix"})
    await rig.serve(spec)
    await send(rig, [sender.body(FIRING), sender.body(NO_DATA, "web-2")])
    await send(rig, sender.body(NO_DATA))
    await rig.wait(70)
    assert await states(rig) == ["unverified"]
    assert [(call.path, call.body) for call in target.calls] == [("/fix", {"host": "web-1"})]


async def test_a_recovery_after_no_data_is_no_duplicate_of_it(rig, target):
    await rig.serve(listening(target, "sentry", label="project", action=undoable(target)))
    for state in (FIRING, NO_DATA, RESOLVED):
        assert (await send(rig, senders.sentry_issue(state))).accepted == 1
    await rig.wait(20)
    assert await states(rig) == ["verified"]


async def test_a_mapped_sender_with_starts_at_is_not_looked_for_in_alertmanager(rig, target):
    spec = listening(target, MAPPING)
    spec["signals"]["alertmanager"] = {"url": target.url}
    await rig.serve(spec)
    await send(rig, senders.mapped(FIRING) | {"startsAt": "2026-12-25T11:00:00Z"})
    assert (await states(rig), target.reads) == (["applied"], [])


async def test_a_subscribe_url_reaches_a_person_once_and_is_not_fetched(rig, target):
    spec = listening(target, "aws-sns", **telling(target))
    spec["decide"]["rules"][0]["condition"] = "true"
    await rig.serve(spec)
    url = f"{target.url}/confirm?Token=t0"
    for _ in range(2):
        await send(rig, {"Type": "SubscriptionConfirmation", "TopicArn": senders.TOPIC, "SubscribeURL": url})
    (message,) = told(target, "needs a person")
    (entry,) = [each for each in await rig.audit() if each.event == "signal_notice"]
    assert url in message and url in entry.reason and "not an address of Amazon SNS" in message
    assert (await states(rig), target.reads) == ([], [])


async def test_a_backtest_reads_what_was_stored_by_the_formats_of_the_spec_that_it_tries(
    rig, target, tmp_path
):
    def proposed(*formats):
        spec = loader.load(write_spec(listening(target, *formats), tmp_path / "tried.yaml"))
        counts = backtest.from_store(spec, rig.url, START - 1).counts
        return [counts["busy", verdict] for verdict in ("unchanged", "added", "removed")]

    await rig.serve(listening(target, MAPPING))
    await send(rig, [senders.azure(FIRING), senders.sns(FIRING), senders.mapped(FIRING)])
    assert proposed(MAPPING) == [1, 0, 0]
    assert proposed(MAPPING, "azure", "aws-sns") == [1, 2, 0]
    assert proposed(MAPPING | {"name": '"Idle"'}, "azure") == [0, 1, 1]


@pytest.mark.parametrize(
    ("format", "fired", "recovered"),
    [
        ("zabbix", {"event_id": "7", "event_value": "1", "host": "a"}, {"event_id": "7", "event_value": "0"}),
        (
            {"when": "true", "name": "'down'", "time": "data.at", "resolved": "data.up"},
            {"up": False, "at": "2026-12-25T11:00:00Z"},
            {"up": True, "at": "2026-12-25T11:05:00Z"},
        ),
    ],
    ids=["zabbix", "mapping"],
)
async def test_a_firing_that_its_recovery_has_overtaken_starts_nothing(rig, target, format, fired, recovered):
    await rig.serve(listening(target, format))
    for body in (recovered, fired, fired):
        await send(rig, body)
    assert await states(rig) == []
