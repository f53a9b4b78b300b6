"""When a schedule fires, and which of its runs are skipped."""

import functools
import math
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from standwatch.fields import format_duration
from standwatch.spec.document import Schedule

ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)
"""Intervals count from here, so that every process and every restart agrees on them."""


def next_tick(schedule: Schedule, after: float) -> float:
    if schedule.every is not None:
        anchor = ANCHOR.timestamp()
        return anchor + (math.floor((after - anchor) / schedule.every + 1e-6) + 1) * schedule.every
    ticks = CronSim(schedule.cron or "", datetime.fromtimestamp(after, ZoneInfo(schedule.timezone)))
    return next(ticks).timestamp()


def next_run(schedule: Schedule, after: float) -> float | None:
    """The next tick on a day when the schedule's exchange, if it has one, is open."""
    zone, tick = ZoneInfo(schedule.timezone), next_tick(schedule, after)
    for _ in range(60):
        if not _closed(schedule, tick):
            return tick
        tomorrow = datetime.fromtimestamp(tick, zone).replace(hour=0, minute=0, second=0) + timedelta(days=1)
        tick = next_tick(schedule, tomorrow.timestamp() - 1)
    return None


def reason_to_skip(schedule: Schedule, scheduled: float, now: float) -> str | None:
    if next_tick(schedule, scheduled) <= now:
        return "a later run of this schedule is already due"
    if schedule.cron and now - scheduled > schedule.max_lateness:
        return f"it is {format_duration(now - scheduled)} late"
    return f"{schedule.calendar} is closed on this day" if _closed(schedule, scheduled) else None


def _closed(schedule: Schedule, moment: float) -> bool:
    if schedule.calendar is None:
        return False
    day = datetime.fromtimestamp(moment, ZoneInfo(schedule.timezone)).date()
    return day not in _sessions(schedule.calendar, day.year)


@functools.cache
def _sessions(calendar: str, year: int) -> frozenset[date]:
    import exchange_calendars

    return frozenset(
        exchange_calendars.get_calendar(calendar, start=f"{year}-01-01", end=f"{year}-12-31").sessions.date
    )
