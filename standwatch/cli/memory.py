"""An agent's memory, through the API."""

import time
from datetime import UTC, datetime
from typing import Annotated

from cyclopts import App, Parameter

from standwatch.cli import CommandError, client, output
from standwatch.fields import parse_duration

memory = App(name="memory", help="Search what an agent remembers, add to it, or forget.")


@memory.command
def search(*words: str, limit: int = 10, agent: str | None = None, json: bool = False) -> None:
    """List the most similar memories. With no words, the newest."""
    found = client.call("GET", "/agent/memory", q=" ".join(words), limit=limit, agent=agent)
    if json:
        return output.show_json(found)
    listing = output.table("ID", "WHEN", "KIND", "TEXT")
    for each in found["memories"]:
        when = datetime.fromtimestamp(each["ts"], UTC).astimezone()
        listing.add_row(
            str(each["id"]), f"{when:%Y-%m-%d %H:%M}", output.text(each["kind"]), output.text(each["text"])
        )
    output.console().print(listing if found["memories"] else "No memories.")
    if found["note"]:
        output.console(stderr=True).print(output.text(found["note"], "dim"))


@memory.command
def add(text: str, /, *, agent: str | None = None) -> None:
    """Store a note, which the model recalls like any other memory."""
    print(f"Stored as {client.call('POST', '/agent/memory', {'text': text}, agent=agent)['id']}.")


@memory.command
def forget(
    *ids: int,
    run: str | None = None,
    older_than: str | None = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    agent: str | None = None,
) -> None:
    """Delete memories.

    Args:
        ids: As `search` lists them.
        run: Those of this run.
        older_than: A duration, such as 30d.
        everything: All of the agent's.
    """
    if bool(ids) == bool(run or older_than or everything):
        raise CommandError("give either ids, or any of --run, --older-than and --all")
    try:
        before = time.time() - parse_duration(older_than) if older_than else None
    except ValueError as error:
        raise CommandError(f"--older-than: {error}") from None
    paths = [f"/agent/memory/{each}" for each in ids] or ["/agent/memory"]
    chosen = {"run_id": client.run_id(run) if run else None, "before": before, "all": everything or None}
    print(f"Forgot {sum(client.call('DELETE', path, agent=agent, **chosen)['forgotten'] for path in paths)}.")


COMMANDS = (memory,)
