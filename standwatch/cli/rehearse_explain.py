"""`standwatch explain`."""

import json as json_module
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter
from rich.padding import Padding
from rich.text import Text

from standwatch.cli import CommandError, client, output
from standwatch.model import SIGNAL, Json
from standwatch.plugin import BadSignal

T = TypeVar("T")
_COLOURS = {"matched": "green", "holding": "yellow", "duplicate": "yellow", "error": "red"}
_SHOWN = 10


def explain(
    run: str | None = None,
    /,
    *,
    signal: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    spec: Path | None = None,
    source: str = SIGNAL,
    agent: str | None = None,
    json: bool = False,
) -> None:
    """Say why a run acted or did not, or what a signal would do. With neither, why recent signals started no run.

    Args:
        run: Its id, or the start of it. With --signal, an agentspec file, like --spec.
        signal: A sample: JSON, a file that holds it, or - for standard input.
        spec: Explain the sample by this agentspec, offline, as if nothing had happened before.
        source: Read the sample as if this source had given it.
    """
    if run is not None and spec is None and Path(run).is_file():
        spec, run = Path(run), None
    if run is not None and (signal is not None or spec is not None):
        raise CommandError(f'give a run or a --signal, not both; there is no file "{run}"')
    if spec is not None and signal is None:
        raise CommandError("an agentspec needs a --signal to explain")
    if run is not None:
        found = client.call("GET", f"/agent/explain/{client.run_id(run)}")
    elif signal is None:
        found = client.call("GET", "/agent/explain", agent=agent)
    elif spec is None:
        found = _online(signal, agent, source)
    else:
        found = _offline(spec, source, signal)
    if json:
        output.show_json(found)
    elif "explanations" in found:
        _list(found["explanations"])
    else:
        _show(found)


def _sample(given: str, parse: Callable[[bytes, Mapping[str, str]], T]) -> T:
    inline = given.lstrip().startswith(("{", "["))
    try:
        if inline:
            return parse(given.encode(errors="replace"), {})
        return parse(sys.stdin.buffer.read() if given == "-" else Path(given).read_bytes(), {})
    except (OSError, BadSignal) as error:
        raise CommandError(
            f"{'--signal' if inline else given}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _online(given: str, agent: str | None, source: str) -> Json:
    from standwatch.intake import formats

    body = _sample(given, partial(formats.decode, lenient=True))
    return client.call("POST", "/agent/explain", body, agent=agent, source=source)


def _offline(path: Path, source: str, given: str) -> Json:
    from standwatch.rehearsal import offline, samples
    from standwatch.spec import secrets
    from standwatch.spec.faults import suggest

    spec, unset = offline.load(path)
    if source not in (known := [SIGNAL, *spec.sources]):
        raise CommandError(f'{spec.name} has no source "{source}".{suggest(source, known)}')
    now = time.time()
    found = _sample(given, partial(samples.read, spec, source, now)).explain(now, None)
    found.notes.extend(offline.notes(spec, unset))
    return secrets.mask(asdict(found))


def _list(explanations: list[Json]) -> None:
    table = output.table("WHEN", "SIGNAL", "WHY IT STARTED NO RUN")
    table.columns[0].no_wrap = True
    for each in explanations:
        titles = (seen["title"] for rule in each["rules"] for seen in rule["observations"])
        when = f"{datetime.fromtimestamp(each['at'], UTC).astimezone():%Y-%m-%d %H:%M:%S}"
        table.add_row(when, output.text(next(titles, "")), output.text(each["summary"]))
    output.console().print(table if explanations else "Every stored signal started a run.")


def _show(found: Json) -> None:
    out = output.console()

    def say(depth: int, *parts: str | Text) -> None:
        line = Text("  ").join(output.text(part) if isinstance(part, str) else part for part in parts if part)
        out.print(Padding.indent(line, 2 * depth))

    def verdict(word: str) -> Text:
        return output.text(word.replace("_", " "), _COLOURS.get(word, "dim"))

    say(0, output.text(found["summary"], "bold"))
    for note in found["notes"]:
        say(0, output.text(note, "dim"))
    for rule in found["rules"]:
        out.print()
        say(
            0,
            output.text(rule["name"], "bold"),
            verdict(rule["verdict"]),
            "" if rule["observations"] else rule["reason"],
        )
        for seen in rule["observations"][:_SHOWN]:
            say(1, seen["title"], verdict(seen["verdict"]), seen["reason"])
            values = (f"{k} = {json_module.dumps(v, ensure_ascii=False)}" for k, v in seen["values"].items())
            if seen["values"]:
                say(2, output.text("saw", "dim"), ", ".join(values))
            for action in seen["actions"]:
                refusals = [guard["reason"] for guard in action["guards"] if not guard["passed"]]
                reason = "" if action["reason"] in refusals else action["reason"]
                say(2, f"{action['name']} on {action['target_name']}", output.state(action["state"]), reason)
                for refusal in refusals:
                    say(3, output.text("stops it", "yellow"), refusal)
                if passed := [guard["name"] for guard in action["guards"] if guard["passed"]]:
                    say(3, output.text("passed", "dim"), ", ".join(passed))
        if more := rule["omitted"] + len(rule["observations"][_SHOWN:]):
            say(1, f"… and {more:,} more observations")


COMMANDS = (explain,)
