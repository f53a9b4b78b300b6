"""`standwatch test`, and `export`, which writes a run as a test."""

from pathlib import Path
from typing import TYPE_CHECKING

from standwatch.cli import CommandError, client, output

if TYPE_CHECKING:
    from standwatch.rehearsal.spec_tests import Suite

_PATTERN = "*.test.yaml"


def test(*files: Path, junit: Path | None = None) -> int:
    """Run spec tests offline, in simulated time. Exits with 1 unless all pass.

    Args:
        files: Test files, or folders to search. Default: the *.test.yaml files in this folder.
        junit: Also write the results here, as JUnit XML.
    """
    from standwatch.rehearsal import spec_tests

    paths = [found for each in files for found in _within(each)] if files else sorted(Path().glob(_PATTERN))
    if not paths:
        raise CommandError(
            f"there is no {_PATTERN} here. Name a test file, or write one with `standwatch export RUN`"
        )
    suites = [spec_tests.run_file(path) for path in paths]
    for suite in suites:
        _show(suite)
    results = [each for suite in suites for each in suite.results]
    failed, unread = sum(bool(each.problem) for each in results), sum(bool(suite.faults) for suite in suites)
    print(f"{len(results) - failed} passed, {failed} failed" + (f", {unread} not run" if unread else ""))
    if junit is not None:
        write(junit, spec_tests.junit(suites))
    return 0 if all(suite.passed for suite in suites) else 1


def export(run: str, /) -> None:
    """Print a run as a spec test, to be saved beside its agentspec.

    Args:
        run: Its id, or the start of it.
    """
    print(client.call("GET", f"/agent/export/{client.run_id(run)}")["yaml"], end="")


def write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        each for each in path.rglob(_PATTERN) if not any(p[0] == "." for p in each.relative_to(path).parts)
    ]
    if not found:
        raise CommandError(f"there is no {_PATTERN} in {path}")
    return sorted(found)


def _show(suite: "Suite") -> None:
    out = output.console()

    def say(*parts: tuple[object, str]) -> None:
        out.print(*(output.text(*part) for part in parts), soft_wrap=True)

    say((suite.file, "bold"))
    for fault in suite.faults:
        say((fault, "red"))
    for warning in suite.warnings:
        say((f"  {warning}", "yellow"))
    if suite.unset:
        say((f"  Stand-ins are used for what is not set: {', '.join(suite.unset)}", "dim"))
    for result in suite.results:
        say(("  FAIL", "red") if result.problem else ("  ok  ", "green"), (result.name, ""))
        if result.problem:
            told = f"{result.file}:{result.line}: {result.problem}"
            say(("       " + told.replace("\n", "\n         "), ""))
    out.print()


COMMANDS = (test, export)
