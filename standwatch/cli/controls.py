"""The kill switch and its neighbours, through the API."""

import csv
import json
import shlex
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal

from cyclopts import Parameter

from standwatch.cli import client, output
from standwatch.model import Json

_COLUMNS = (
    "seq",
    "time",
    "actor",
    "event",
    "agent",
    "run_id",
    "action_id",
    "subject",
    "reason",
    "target",
    "diff",
)


def halt(
    *,
    off: Annotated[bool, Parameter(alias="--lift")] = False,
    status: bool = False,
    agent: str | None = None,
    reason: str | None = None,
) -> None:
    """Stop every change from starting, on every worker.

    Args:
        off: Lift the halt. Without --agent, lift every halt that you may lift.
        status: Only say whether it is on.
        agent: Only this agent. Default: all that you may control.
    """
    method = "GET" if status else "DELETE" if off else "PUT"
    now = client.call(method, "/agent/halt", None if status else {"reason": reason}, agent=agent)
    for verb, key in (("Lifted", "lifted"), ("On", "halts")):
        for each in now.get(key, ()) if status or off else ():
            why = f": {each['reason']}" if each["reason"] else ""
            print(
                output.text(
                    f"{verb}: the halt of {each['agent'] or 'every agent'} by {each['by']}{why}"
                ).plain
            )
    halted = f"Halted: {', '.join(now['agents'])}. To go on: standwatch halt --off"
    halted += f" --agent {shlex.quote(agent)}" if agent else ""
    print(halted if now["agents"] else "Not halted.")


def settle(action: str, outcome: Literal["applied", "failed"], /, *, reason: str | None = None) -> None:
    """Say what became of an action whose outcome is unknown.

    Args:
        action: Its id or its run's, or the start of either.
        outcome: What you found at the target.
    """
    body = {"outcome": outcome, "reason": reason}
    action_id = client.action_id(action, lambda each: each["state"] == "unknown")
    output.show_run(client.outcome(client.call("POST", f"/agent/settle/{action_id}", body)))


def rollback(action: str, /, *, reason: str | None = None) -> None:
    """Take back a change that was left in place: its rollback failed, or its proposal ended early.

    Args:
        action: Its id or its run's, or the start of either.
    """
    action_id = client.action_id(action, lambda each: each["left_in_place"] and each["can_undo"])
    run = client.call("POST", f"/agent/rollback/{action_id}", {"reason": reason})
    output.show_run(client.outcome(run, patience=True))


def keep(action: str, /, *, reason: str | None = None) -> None:
    """Accept a change that was left in place, so that it needs nobody any more.

    Args:
        action: Its id or its run's, or the start of either.
    """
    action_id = client.action_id(action, lambda each: each["left_in_place"] and not each["kept_by"])
    client.call("POST", f"/agent/keep/{action_id}", {"reason": reason})
    print("The change stays in place.")


def retry(action: str, /, *, reason: str | None = None) -> None:
    """Propose a failed runbook again, from the step that failed. It is planned and approved anew.

    Args:
        action: That step's id. Or its run's, or the start of that, for the step at which it stopped.
    """
    whole = client.segment(action) if len(action) >= 32 else client.run_id(action)
    run = client.call("POST", f"/agent/retry/{whole}", {"reason": reason})
    output.show_run(client.outcome(run))


def reset(rule: str, /, *, agent: str | None = None, reason: str | None = None) -> None:
    """Let a rule that its breaker stopped go on."""
    client.call("POST", f"/agent/rules/{client.segment(rule)}/reset", {"reason": reason}, agent=agent)
    print(f"The breaker of {rule} is reset.")


def revoke(rule: str, /, *, agent: str | None = None, reason: str | None = None) -> None:
    """Make a rule earn its autonomy again."""
    client.call("POST", f"/agent/rules/{client.segment(rule)}/revoke", {"reason": reason}, agent=agent)
    print(f"{rule} must ask again.")


def reload() -> None:
    """Have the server read its specs and its access file again. A bad edit is refused."""
    reply = client.call("POST", "/agent/reload")
    lines = [f"Reloaded: {', '.join(reply['changed'])}."] if reply["changed"] else []
    lines += [f"Access: {each}" for each in reply.get("access", ())]
    print(output.text("\n".join(lines) or "Nothing has changed.").plain)
    for warning in reply.get("warnings", ()):
        print(output.text(f"warning: {warning}").plain, file=sys.stderr)


def audit(
    *,
    format: Literal["jsonl", "csv"] = "jsonl",
    target: str | None = None,
    by: str | None = None,
    since: str | None = None,
    until: str | None = None,
    agent: str | None = None,
    run: str | None = None,
) -> None:
    """Export the audit trail, oldest first.

    Args:
        target: Only what concerns this target, such as db-7.
        by: Only what this person did.
        since: How long ago, such as 7d, or a local time, such as 2027-01-31T09:30.
        until: Like --since.
        run: Only this run's entries.
    """
    span = {"since": client.moment("--since", since), "until": client.moment("--until", until)}
    entries = _entries(**span, target=target, by=by, agent=agent, run_id=run and client.run_id(run))
    if format == "jsonl":
        sys.stdout.writelines(json.dumps(entry) + "\n" for entry in entries)
        return
    writer = csv.writer(sys.stdout)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(entry[column]) for column in _COLUMNS] for entry in entries)


def _entries(**query: object) -> Iterator[dict[str, Json]]:
    cursor = "0"
    while cursor is not None:
        page = client.call("GET", "/agent/audit", cursor=cursor, **query)
        for entry in page["entries"]:
            yield entry | {
                "time": datetime.fromtimestamp(entry["at"], UTC).isoformat(timespec="milliseconds")
            }
        cursor = page["next"]


def _cell(value: Json) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    cell = "" if value is None else output.text(value).plain
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


COMMANDS = (halt, settle, rollback, keep, retry, reset, revoke, reload, audit)
