"""Counters and timings for `/metrics`, and one log line for each event.

Every label is an agent's name or a word from a fixed list, so the number of series is bounded.
"""

import structlog
from prometheus_client import Counter, Histogram

from standwatch.policy.states import FINISHED_RUN
from standwatch.store.transaction import Tx

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
RUNS = Counter("standwatch_runs", "Finished runs.", ["agent", "outcome"])
ACTIONS = Counter("standwatch_actions", "Actions that entered each state.", ["agent", "outcome"])
STAGES = Histogram(
    "standwatch_stage_duration_seconds", "Time in each stage.", ["agent", "stage"], buckets=_SECONDS
)
RUN_TIME = Histogram(
    "standwatch_run_duration_seconds", "From a run's start to its end.", ["agent"], buckets=_SECONDS
)

_ROUTINE = ("queued", "running", "pending", "applying")
log = structlog.get_logger()


def observe_commit(tx: Tx) -> None:
    """A listener on the store, so that only what was committed is counted."""
    for event in tx.events:
        agent, kind, data = event["agent"], event["type"], event["data"]
        if kind == "action":
            ACTIONS.labels(agent, data["state"]).inc()
        elif kind == "stage" and "duration" in data:
            STAGES.labels(agent, data["stage"]).observe(data["duration"])
        elif kind == "run" and data["status"] in FINISHED_RUN and "duration" in data:
            RUNS.labels(agent, data["status"]).inc()
            RUN_TIME.labels(agent).observe(data["duration"])
        if kind in ("run", "action", "approval", "halt", "autonomy", "source", "stage"):
            quiet = kind == "stage" or data.get("state", data.get("status")) in _ROUTINE
            fields = {key: value for key, value in data.items() if value not in (None, "")}
            (log.debug if quiet else log.info)(kind, agent=agent, run_id=event["run_id"], **fields)
