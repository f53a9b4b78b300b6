"""The example's schedule, as the loader reads it."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from prefect.server.schemas.schedules import CronSchedule

from standwatch.policy.schedule import next_run, next_tick, reason_to_skip
from standwatch.spec.loader import load
from tests.markets.shared import EXAMPLE


@pytest.fixture(scope="module")
def schedule():
    (only,) = load(EXAMPLE / "agentspec.yaml", {}).document.schedule
    return only


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("previous", "expected"),
    [
        pytest.param("2026-03-06 14:30", "2026-03-09 13:30", id="clocks go forward"),
        pytest.param("2026-10-30 13:30", "2026-11-02 14:30", id="clocks go back"),
        pytest.param("2026-06-12 13:30", "2026-06-15 13:30", id="a weekend"),
        pytest.param("2026-04-02 13:30", "2026-04-06 13:30", id="Good Friday"),
        pytest.param("2026-07-02 13:30", "2026-07-06 13:30", id="a holiday observed on the Friday"),
        pytest.param("2026-11-25 14:30", "2026-11-27 14:30", id="Thanksgiving, then a half day"),
        pytest.param("2026-12-31 14:30", "2027-01-04 14:30", id="New Year"),
        pytest.param("2026-10-09 13:30", "2026-10-12 13:30", id="a bank holiday that trades"),
    ],
)
def test_the_next_run_is_at_the_next_opening_bell(schedule, previous, expected):
    assert next_run(schedule, utc(previous)) == utc(expected)


def test_a_year_of_ticks_skips_exactly_the_exchanges_holidays(schedule):
    tick, ran, skipped = utc("2026-01-01"), 0, []
    while (tick := next_tick(schedule, tick)) < utc("2027-01-01"):
        if reason_to_skip(schedule, tick, tick + 1):
            skipped.append(f"{datetime.fromtimestamp(tick, UTC):%m-%d}")
        else:
            ran += 1
    assert " ".join(skipped) == "01-01 01-19 02-16 04-03 05-25 06-19 07-03 09-07 11-26 12-25"
    assert ran == 251


async def test_prefect_fires_at_half_past_nine_on_every_weekday_of_a_year(schedule):
    """Prefect's scheduler, and not ours, is what starts the runs."""
    cron = CronSchedule(cron=schedule.cron, timezone=schedule.timezone)
    fired = await cron.get_dates(n=261, start=datetime(2026, 1, 1, tzinfo=UTC))
    days = (
        datetime(2026, 1, 1, 9, 30, tzinfo=ZoneInfo("America/New_York")) + timedelta(n) for n in range(365)
    )
    assert [at.timestamp() for at in fired] == [day.timestamp() for day in days if day.weekday() < 5]
