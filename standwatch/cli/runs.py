"""Looking at runs and deciding them, through the API."""

import sys
from typing import Annotated

from cyclopts import Parameter

from standwatch.cli import CommandError, client, output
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
    yes: bool = False,
    json: bool = False,
) -> None:
    """Print the plans that a run waits with, and approve exactly those.

    Args:
        run: Its id, or the start of it.
        only: Action ids. The others keep waiting.
        plan_hash: Refuse if what waits is not this.
        yes: Do not ask, even on a terminal.
    """
    run_id = client.run_id(run)
    seen = client.call("GET", f"/agent/status/{run_id}")
    waiting = [each for each in seen["actions"] if each["state"] == "awaiting_approval"]
    chosen = {each["proposal_id"] for each in waiting if only is None or each["id"] in only}
    shown = [each for each in waiting if each["proposal_id"] in chosen]
    output.show_request(seen["actions"], chosen)
    if shown and sys.stdin.isatty() and not (yes or plan_hash) and not output.confirm("Approve?"):
        raise CommandError("nothing was approved")
    ids = [each["id"] for each in shown] if only is None else only
    body = {"reason": reason, "only": ids, "plan_hash": plan_hash or seen["plan_hash"] or "nothing waited"}
    _print(client.outcome(client.call("POST", f"/agent/approve/{run_id}", body)), json=json)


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


def _print(run: Json, *, json: bool) -> None:
    output.show_json(run) if json else output.show_run(run)


COMMANDS = (runs, show, approve, reject, cancel)
