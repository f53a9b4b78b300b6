"""Looking at runs and deciding them, through the API."""

import time
from typing import Annotated

from cyclopts import Parameter

from standwatch.cli import client, output
from standwatch.model import Json

Only = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def runs(*, status: str | None = None, agent: str | None = None, limit: int = 20, json: bool = False) -> None:
    """List runs, newest first.

    Args:
        status: Only these, such as awaiting_approval or failed.
    """
    page = client.call("GET", "/agent/logs", status=status, agent=agent, limit=limit)
    output.show_json(page) if json else output.show_runs(page["runs"])


def show(run: str, /, *, json: bool = False) -> None:
    """Show one run: its stages and its actions.

    Args:
        run: Its id, or the start of it.
    """
    _print(client.call("GET", f"/agent/status/{client.run_id(run)}"), json=json)


def approve(
    run: str,
    /,
    *,
    reason: str | None = None,
    only: Only = None,
    plan_hash: str | None = None,
    json: bool = False,
) -> None:
    """Approve what a run waits for.

    Args:
        run: Its id, or the start of it.
        only: Action ids. The others keep waiting.
        plan_hash: Refuse if what waits is not this.
    """
    body = {"reason": reason, "only": only, "plan_hash": plan_hash}
    _print(_outcome(client.call("POST", f"/agent/approve/{client.run_id(run)}", body)), json=json)


def reject(run: str, /, *, reason: str | None = None, only: Only = None, json: bool = False) -> None:
    """Reject what a run waits for.

    Args:
        run: Its id, or the start of it.
        only: Action ids. The others keep waiting.
    """
    _print(
        client.call("POST", f"/agent/reject/{client.run_id(run)}", {"reason": reason, "only": only}),
        json=json,
    )


def cancel(run: str, /, *, reason: str | None = None, json: bool = False) -> None:
    """Start no further action of a run.

    Args:
        run: Its id, or the start of it.
    """
    _print(client.call("POST", f"/agent/cancel/{client.run_id(run)}", {"reason": reason}), json=json)


def _outcome(run: Json) -> Json:
    """Most changes take a moment, and the person who approved one wants to see how it went."""
    deadline = time.monotonic() + 3
    while run["status"] == "running" and run["result"] != "verifying" and time.monotonic() < deadline:
        time.sleep(0.15)
        run = client.call("GET", f"/agent/status/{run['id']}")
    return run


def _print(run: Json, *, json: bool) -> None:
    output.show_json(run) if json else output.show_run(run)


COMMANDS = (runs, show, approve, reject, cancel)
