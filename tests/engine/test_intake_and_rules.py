import asyncio
import json

import pytest

from standwatch.intake.formats import BadSignal
from standwatch.intake.intake import Overloaded
from standwatch.spec import limits
from standwatch.store import journal
from standwatch.store.tables import READINGS
from tests.harness.rig import states
from tests.harness.specs import agent, alert


async def test_a_mixed_group_acts_on_the_firing_alert_only(rig, target):
    await rig.serve(agent(target))
    group = alert("firing")
    group["alerts"].insert(0, alert("resolved", status="resolved")["alerts"][0])
    await rig.submit(group)
    await rig.settle()
    assert [call.body["pod"] for call in target.calls] == ["firing"]


async def test_alerts_that_differ_in_one_label_are_three_decisions(rig, target):
    await rig.serve(agent(target, rule={"key": None}, action={"json": {"node": "${{ labels.node }}"}}))
    group = alert("a", "a", "a")
    for number, each in enumerate(group["alerts"]):
        each["labels"]["node"] = f"n{number}"
    await rig.submit(group)
    await rig.settle()
    assert sorted(call.body["node"] for call in target.calls) == ["n0", "n1", "n2"]


async def test_two_peers_that_deliver_at_once_are_both_answered_and_cause_one_action(rig, target):
    await rig.serve(agent(target, rule={"cooldown": "0s"}))
    answers = await asyncio.gather(rig.submit(alert("a")), rig.submit(alert("a")))
    await rig.settle()
    assert sorted((each.accepted, each.duplicates) for each in answers) == [(0, 1), (1, 0)]
    assert len(target.calls) == 1

    assert (await rig.submit(alert("a", starts="2026-12-25T11:59:00Z"))).accepted == 1
    await rig.wait(300)
    assert (await rig.submit(alert("a"))).accepted == 1


async def test_after_a_failed_action_the_same_alert_is_acted_on(rig, target):
    await rig.serve(agent(target))
    for status in (500, 200):
        target.answer = lambda call, status=status: status
        assert (await rig.submit(alert("a"))).accepted == 1
        await rig.settle()
    assert [action["state"] for action in await rig.actions()] == ["failed", "applied"]


async def test_odd_keys_and_template_like_text_arrive_unchanged(rig, target):
    texts = {"a": "{{ 7*7 }}", "b": "${{ 1+1 }}", "c": "${HOME}", "d": "1.10", "e": "$(id); `id`"}
    body = {"app": '${{ labels["app.kubernetes.io/name"] }}', "at": 'at ${{ data["@timestamp"] }}'}
    body |= {"notes": "${{ annotations }}", "kind": "${{ data.kind }}"}
    rule = {"condition": 'labels["app.kubernetes.io/name"] == "a/b?c"', "key": None}
    url = f'{target.url}/apps/${{{{ labels["app.kubernetes.io/name"] }}}}'
    await rig.serve(agent(target, rule=rule, action={"json": body, "url": url}))
    kind = {"__prefect_kind": "jinja", "template": "{{ 7*7 }}"}
    await rig.run(
        {
            "labels": {"app.kubernetes.io/name": "a/b?c"},
            "annotations": texts,
            "@timestamp": "noon",
            "kind": kind,
        }
    )

    (call,) = target.calls
    assert (call.path, call.body) == (
        "/apps/a%2Fb%3Fc",
        {"app": "a/b?c", "at": "at noon", "notes": texts, "kind": kind},
    )


async def test_a_key_of_any_length_and_alphabet_is_stored(rig, target):
    await rig.serve(agent(target))
    pods = ["é\0🙂" + "".join(chr(0x4E00 + n * 7 % 20000) for n in range(5000)) + end for end in "ab"]
    assert states(await rig.run(alert(*pods))) == ["applied", "applied"]


async def test_queued_signals_share_a_run_and_one_that_matches_nothing_is_only_stored(rig, target):
    await rig.serve(agent(target))
    first, second, unmatched = [
        await rig.submit(body) for body in (alert("a"), alert("b"), {"signal": "other"})
    ]
    assert first.run_ids == second.run_ids != []
    assert (unmatched.accepted, unmatched.run_ids) == (1, [])
    stored = await rig.store.read(
        lambda tx: tx.execute(READINGS.select().where(READINGS.c.run_id.is_(None))).all()
    )
    assert [each["name"] for row in stored for each in row.observations] == ["other"]


async def test_an_idempotency_key_gives_the_same_run(rig, target):
    await rig.serve(agent(target))
    started = [rig.engine.intake.start_run(rig.spec, idempotency_key=key) for key in ("k", "k", "other")]
    first, again, other = await asyncio.gather(*started)
    assert first == again != other
    with pytest.raises(BadSignal, match="another body"):
        await rig.engine.intake.start_run(rig.spec, {"signal": "new"}, idempotency_key="k")


async def test_a_full_queue_refuses_what_would_join_it_and_takes_resolutions(rig, target, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_DEPTH", 2)
    await rig.serve(agent(target))
    await rig.submit(alert("a", "b"))
    for refused in (rig.submit(alert("c")), rig.start()):
        with pytest.raises(Overloaded):
            await refused
    assert (await rig.submit(alert("a", status="resolved"))).accepted == 1
    await rig.settle()
    assert (await rig.submit(alert("c"))).accepted == 1


@pytest.mark.parametrize("interruption", [[{"pod": "a", "cpu": 10}], [], None])
async def test_for_starts_again_after_a_reading_that_is_good_missing_or_failed(rig, target, interruption):
    spec, hot = agent(target, polled=True, rule={"for": "2m"}), [{"pod": "a", "cpu": 95}]
    spec["observe"]["sources"]["cpu"]["retries"] = 0
    await rig.serve(spec)
    for reading in (hot, interruption, hot, hot):
        target.readings["/cpu"] = reading
        assert states(await rig.run()) == []
        await rig.wait(60)
    await rig.restart()
    assert states(await rig.run()) == ["applied"]


@pytest.mark.parametrize(
    ("body", "why"),
    [({"value": "NaN"}, "the value is NaN"), ({}, "has no value"), ({"value": 2}, 'no key "pod"')],
)
async def test_what_cannot_be_evaluated_does_not_match_and_the_run_says_why(rig, target, body, why):
    await rig.serve(agent(target, rule={"condition": "value != 1"}))
    run = await rig.run({"signal": "x"} | body)
    assert (run["status"], run["actions"]) == ("completed", [])
    assert why in run["stages"]["decide"]["reasoning"]


async def test_a_signal_reads_only_the_sources_that_its_rules_need(rig, target):
    spec = agent(target, rule={"condition": "sources.load[0].value > 5"})
    spec["observe"] = {
        "sources": {n: {"type": "http", "url": f"{target.url}/{n}", "retries": 0} for n in ("load", "down")}
    }
    target.readings["/load"] = {"value": 9}
    await rig.serve(spec)
    await rig.submit(alert("a"))
    await rig.settle()
    assert (target.reads, len(target.calls)) == (["/load"], 1)

    run = await rig.run(alert("b"))
    assert (run["status"], states(run), list(run["stages"]["observe"]["errors"])) == (
        "completed",
        ["applied"],
        ["down"],
    )


async def test_a_reader_that_catches_up_skips_no_event_of_two_writers(rig, target, tmp_path):
    other = type(rig)(rig.url, tmp_path)
    seen = []

    async def write(writer):
        for number in range(60):
            await writer.store.write(
                "upkeep", lambda tx, n=number: tx.emit("a", None, "test", {"n": [id(writer), n]})
            )

    writers = asyncio.gather(write(rig), write(other))
    while not writers.done() or len(seen) < 120:
        finished = writers.done()
        found = await rig.store.read(lambda tx: journal.events_after(tx, seen[-1].seq if seen else 0))
        seen.extend(found)
        assert found or not finished, "events were skipped"
    await other.close()
    assert len({json.dumps(event.data) for event in seen}) == 120
