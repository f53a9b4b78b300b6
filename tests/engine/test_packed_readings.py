"""Polled readings are stored packed against a baseline, and come back exactly as they were read."""

import random
import struct
from dataclasses import replace

import pytest
import sqlalchemy as sa

from benchmarks import disk
from standwatch.engine import restoring
from standwatch.model import Observation, Reading
from standwatch.people import controls
from standwatch.policy import rules
from standwatch.rehearsal import backtest
from standwatch.store import backup, baselines, history, packing, readings, retention
from standwatch.store.commits import Commit
from standwatch.store.tables import BASELINES
from tests.harness.rig import states
from tests.harness.specs import agent

DAY = 86400
NUMBERS = [0.0, -0.0, 1.0, 2.0**63, 5e-324, float("inf"), float("-inf"), float("nan"), -float("nan"), None]
TEXTS = ["", "web", "a\nb", '"}', "\\", "é☃\U0001f600", "\0", "\ud800", "value"]


def any_series(chance):
    labels = {chance.choice(TEXTS): chance.choice(TEXTS) for _ in range(chance.randrange(4))}
    return Observation(chance.choice(TEXTS), labels, identity=chance.choice(["", str(chance.random())]))


def any_observation(chance, series):
    bits = struct.unpack("d", chance.randbytes(8))[0]
    value = chance.choice([*NUMBERS, bits, bits, chance.random(), float(chance.randrange(3))])
    if chance.random() < 0.6:
        return replace(series, value=value)
    column = chance.choice([0, 0.0, -0.0, 1, 1.0, True, 2**63, None, "1"])
    data = chance.choice([{"b": column, "value": column, "a": [{}]}, {"value": None}, column, [], {}])
    return replace(
        series,
        value=value,
        data=data,
        annotations=chance.choice([{}, {"summary": chance.choice(TEXTS)}]),
        status=chance.choice(["firing", "resolved"]),
        episode=chance.choice(TEXTS),
        alert=chance.random() < 0.5,
        started=chance.choice([None, 0.0, 1.5]),
        ended=chance.choice([None, 0.0]),
        no_data=chance.random() < 0.2,
    )


def any_readings(chance, count):
    """Series come and go, repeat and change their order."""
    series = []
    for _ in range(count):
        kept = chance.choice([1, 1, 1, 0.9, 0])
        series = [each for each in series if chance.random() < kept]
        series += [any_series(chance) for _ in range(chance.choice([0, 0, 1, 30]))]
        if chance.random() < 0.3:
            chance.shuffle(series)
        yield tuple(any_observation(chance, each) for each in series + series[: chance.randrange(2)])


def exactly(observations):
    """`repr` tells 1 from 1.0 and True, and shows the order of keys. Only a NaN needs its bits."""
    return [(repr(each), each.value is None or struct.pack("d", each.value)) for each in observations]


def exact(reading):
    return reading.source, reading.at, reading.error, exactly(reading.observations)


async def keep(rig, reading, run_id="run"):
    polled = await baselines.pack(rig.store, "shop", reading)
    await rig.store.write(
        Commit.OBSERVE, lambda tx: readings.add_polled(tx, "shop", run_id, "rules", [polled])
    )
    return polled


async def stored(rig, run_id="run"):
    return [exact(each) for _, each in await rig.store.read(lambda tx: readings.of_run(tx, run_id))]


async def count_baselines(rig):
    return await rig.store.read(lambda tx: tx.execute(sa.select(sa.func.count(BASELINES.c.id))).scalar())


@pytest.mark.parametrize("seed", range(10))
def test_any_reading_comes_back_from_any_baseline(seed):
    found = list(filter(None, any_readings(random.Random(seed), 12)))
    assert found
    for first in found[::3]:
        baseline = packing.Baseline.of(packing.split(first))
        for each in found:
            packed = baseline.pack(packing.split(each))
            assert exactly(packing.Baseline(baseline.content).unpack(packed)) == exactly(each)


async def test_readings_come_back_from_the_store_a_backtests_history_and_a_backup(rig, tmp_path):
    chance, kept = random.Random(1), []
    for at, pair in enumerate(zip(any_readings(chance, 20), any_readings(chance, 20), strict=True)):
        for source, seen in zip(("cpu", "disk"), pair, strict=True):
            kept.append(
                Reading(source, float(at), error="down") if at == 7 else Reading(source, float(at), seen)
            )
            await keep(rig, kept[-1])
    for source, value in (("cpu", -0.0), ("disk", -float("nan"))):
        kept.append(Reading(source, 19.5, (Observation("alone", value=value),)))
        await keep(rig, kept[-1])
    kept.append(Reading("cpu", 20.0, (Observation("as a release stored it", value=1.0),)))
    await rig.store.write(
        Commit.OBSERVE, lambda tx: readings.add(tx, [readings.row("shop", "run", "rules", kept[-1])])
    )
    expected = list(map(exact, kept))

    assert any(not each.observations and not each.error for each in kept)
    assert 2 < await count_baselines(rig) < 30
    assert await stored(rig) == expected
    with history.snapshot(rig.url) as connection:
        rows, unpacker = (
            history.readings_between(connection, "shop", "cpu", 0, 99),
            baselines.Unpacker(connection),
        )
        assert [exact(history.reading_of(row, unpacker)) for row in rows] == expected[::2]
    backup.write(rig.url, tmp_path / "backup")
    await keep(rig, Reading("cpu", 21.0, (Observation("after the backup"),)))
    restoring.restore(rig.store, tmp_path / "backup", by="ana", overwrite=True)
    assert await stored(rig) == expected


async def test_a_baseline_stays_while_a_reading_needs_it_and_then_goes(rig, target):
    target.readings["/cpu"] = [{"pod": f"web-{n}", "cpu": n} for n in range(20)]
    await rig.serve(agent(target, polled=True))
    await rig.run()
    await rig.wait(3600)
    await rig.restart()
    later = (await rig.run())["id"]
    seen = await stored(rig, later)
    await rig.wait(60)

    assert (await retention.prune(rig.store, 600))["standwatch_runs"] == 1
    assert (await count_baselines(rig), await stored(rig, later)) == (1, seen)
    assert (await retention.prune(rig.store, 30))["standwatch_baselines"] == 1
    assert (await stored(rig, (await rig.run())["id"]))[-1][3] == seen[-1][3] != []


async def test_a_baseline_that_is_deleted_between_packing_and_the_write_is_stored_again(rig):
    reading = Reading("cpu", rig.now, (Observation("cpu", value=1.0),) * 20)
    first = await keep(rig, reading, run_id=None)
    second = await baselines.pack(rig.store, "shop", reading)
    rig.now += 60
    assert (await retention.prune(rig.store, 30))["standwatch_baselines"] == 1
    await rig.store.write(
        Commit.OBSERVE, lambda tx: readings.add_polled(tx, "shop", "run", "rules", [second])
    )
    assert second.stored.use.baseline == first.stored.use.baseline
    assert await stored(rig) == [exact(reading)]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_new_baseline_begins_when_the_series_have_changed_and_after_a_day(rig):
    chance = random.Random(0)
    old, new = ([Observation("up", disk.new_pod(chance), value=1.0) for _ in range(100)] for _ in range(2))
    counts = []
    for at, seen in ((0, old), (1, old), (2, old[1:] + new[:1]), (3, new), (4, new), (DAY + 4, new[1:])):
        await keep(rig, Reading("cpu", at, tuple(seen)))
        counts.append(await count_baselines(rig))
    assert counts == [1, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(
    "data",
    [lambda value, at: {}, lambda value, at: {"value": value}, lambda value, at: {"time": at, "mean": value}],
    ids=["none", "the value", "a time"],
)
def test_a_noisy_gauge_takes_under_eight_bytes_whatever_else_its_source_puts_in_data(data):
    fleet = disk.fleet(random.Random(0))
    first, second = (
        packing.split(
            [
                rules.identified("fleet", Observation("", labels, value=float(value), data=data(value, at)))
                for labels, value in next(fleet)[:2000]
            ]
        )
        for at in (0, 15)
    )
    assert len(packing.Baseline.of(first).pack(second)) < 8 * len(second.values)


async def test_a_retry_and_a_backtest_see_what_the_run_saw(rig, target):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 90.1}, *({"pod": f"b{n}", "cpu": n} for n in range(19))]
    target.answer = lambda call: 400
    await rig.serve(agent(target, polled=True))
    run = await rig.run()
    assert states(run) == ["failed"]
    await rig.wait(1)
    retried = await controls.retry(rig.engine, run["actions"][0]["id"], by="ana")
    assert await stored(rig, retried) == await stored(rig, run["id"]) != []
    totals = backtest.from_store(rig.spec, rig.url, 0).totals
    assert (totals["observations"], totals["unchanged"], totals["added"]) == (20, 1, 0)
