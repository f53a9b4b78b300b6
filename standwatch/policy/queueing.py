"""The order of an agent's queue: which run a delivery joins, and which runs start next.

Runs that are for the same rules form a lane. Lanes take turns, so a rule with a backlog, or with a target that
hangs, holds up no other.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from standwatch.spec import limits

_KEPT_RUNS = 4


@dataclass
class Queued:
    """A run, as far as the queue knows it."""

    id: str
    rules: frozenset[str] = frozenset()
    signals: int = 0
    bytes: int = 0
    resumed: bool = False
    """It has run before, and goes on after an approval, a verdict or a cancel."""
    scheduled: bool = False
    """A schedule's cycle that has not run yet."""

    @property
    def lane(self) -> tuple[bool, frozenset[str]]:
        return self.resumed, self.rules

    def has_room_for(self, more: "Queued") -> bool:
        return (
            self.signals + more.signals <= limits.SIGNALS_PER_RUN
            and self.bytes + more.bytes <= limits.RUN_BYTES
        )


def run_to_join(new: Queued, waiting: Sequence[Queued], held: Sequence[Queued]) -> Queued | None:
    """A run costs far more than a signal, so rules share one until one of them is busy. `waiting` is oldest first."""
    newest = {run.rules: run for run in waiting}
    roomy = [run for run in newest.values() if run.has_room_for(new)]
    backlog = [run for run in waiting if newest[run.rules] is not run or not run.has_room_for(new)]
    busy = frozenset().union(*(run.rules for run in (*backlog, *held)))
    for run in roomy:
        if run.rules == new.rules:
            return run
    for run in roomy:
        if busy.isdisjoint(run.rules | new.rules):
            return run
    if len(roomy) < limits.LANES:
        return None
    return min(roomy, key=lambda run: (not new.rules <= run.rules, run.signals))


def has_room(new: Queued, total: Queued, waiting: Sequence[Queued]) -> bool:
    """Whether the agent's queue takes it. The last sixth is kept for rules that have no backlog."""
    own = [run for run in waiting if not run.rules.isdisjoint(new.rules)]
    is_quiet = bool(new.rules) and len(own) <= 1 and all(run.has_room_for(new) for run in own)
    share = 1.2 if is_quiet else 1
    return (
        total.signals + new.signals <= limits.QUEUE_DEPTH * share
        and total.bytes + new.bytes <= limits.QUEUE_BYTES * share
    )


def runs_to_start(
    ready: Collection[Queued], held: Sequence[Queued], concurrency: int, served: Mapping[str, float]
) -> list[Queued]:
    """`ready` is oldest first. `served` says when each rule last had a run started.

    A lane that has no run under way may start one beyond `concurrency`, unless that is 1. The last few of those
    are kept for resumed runs, and for lanes none of whose rules is under way.
    """
    waiting, running, started = list(ready), list(held), []
    most = concurrency + limits.SPARE_RUNS * (concurrency > 1)
    while len(running) < most:
        lanes = {run.lane for run in running} if len(running) >= concurrency else set()
        under_way = Counter(rule for run in running for rule in run.rules or [""])
        may_start = [run for run in waiting if run.lane not in lanes]
        if len(running) >= max(most - _KEPT_RUNS, concurrency):
            may_start = [run for run in may_start if run.resumed or run.rules.isdisjoint(under_way)]
        if not may_start:
            break

        def turn(run: Queued, under_way: Counter[str] = under_way) -> tuple[bool, tuple[int, float]]:
            return not run.resumed, min((under_way[rule], served.get(rule, 0)) for rule in run.rules or [""])

        started.append(first := min(may_start, key=turn))
        running.append(first)
        waiting.remove(first)
    return started
