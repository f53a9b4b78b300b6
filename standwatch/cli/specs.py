"""Writing an agentspec: `init`, `validate` and `schema`."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from standwatch.cli import CommandError, output
from standwatch.cli.serve import DEFAULT_SPEC

if TYPE_CHECKING:
    from standwatch.spec.faults import Fault
    from standwatch.spec.spec import Spec

TEMPLATES = Path(__file__).with_name("templates")


def init(folder: Path = Path(), /, *, template: str = "default") -> None:
    """Write a starter agent.

    Args:
        folder: Where to put it.
        template: default (watches this machine), kubernetes or chatbot.
    """
    known = sorted(each.name for each in TEMPLATES.iterdir() if each.is_dir())
    if template not in known:
        raise CommandError(f'there is no template "{template}". Choose one of: {", ".join(known)}')
    files = sorted((TEMPLATES / template).glob("*.yaml"))
    if taken := [str(folder / file.name) for file in files if (folder / file.name).exists()]:
        raise CommandError(f"{', '.join(taken)} already there; nothing was written")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
            print(f"Wrote {folder / file.name}")
    except OSError as error:
        raise CommandError(f"cannot write to {folder}: {error.strerror}") from None
    print(f"Next: standwatch serve {folder / DEFAULT_SPEC}")


def validate(*specs: Path, json: bool = False, strict: bool = False) -> int:
    """Check agentspecs offline. Exits with 2 if there is a fault.

    Args:
        specs: Agentspec files, or folders of them. Default: agentspec.yaml.
        json: Print each spec as it was read, with its secrets masked.
        strict: Exit with 2 for a warning too.
    """
    from standwatch.spec import folders, loader, warnings
    from standwatch.spec.faults import SpecError

    loaded, faults, doubts = [], [], []
    for path in folders.specs_in(specs or [DEFAULT_SPEC]):
        try:
            loaded.append((path, spec := loader.load(path)))
        except SpecError as error:
            faults += error.faults
            continue
        faults += warnings.failures(spec)
        doubts += [*warnings.of(spec), *warnings.about_files(spec), *_unusable_urls(spec)]
    for doubt in doubts:
        print(warnings.line(doubt), file=sys.stderr)
    if json and (faults or (strict and doubts)):
        output.show_json({"faults": list(map(asdict, faults)), "warnings": list(map(asdict, doubts))})
    if faults:
        raise SpecError(faults)
    if strict and doubts:
        return 2
    if json:
        output.show_json(loaded[0][1].shown if len(loaded) == 1 else [spec.shown for _, spec in loaded])
    for path, spec in () if json else loaded:
        counts = {
            "source": len(spec.sources),
            "rule": len(spec.rules),
            "action": len(spec.document.act.actions),
        }
        print(
            f"{path}: {spec.name} is valid ({', '.join(f'{n} {w}' + 's' * (n != 1) for w, n in counts.items())})"
        )
    return 0


def _unusable_urls(spec: "Spec") -> Iterator["Fault"]:
    from standwatch.adapters import notify

    listed = {
        "notify": [e.urls for e in spec.safety.routes],
        "escalate": [e.urls for e in spec.safety.escalate],
    }
    for key, entries in listed.items():
        for index, urls in enumerate(entries):
            for cause in filter(None, (notify.why_unusable(url) for url in urls if url.strip())):
                told = f"safety.{key}: entry {index + 1} will get no message: {cause}"
                yield spec.file.at(("safety", key, index), told)


def schema() -> None:
    """Print the agentspec's JSON Schema, with every installed plug-in's keys."""
    from standwatch.spec.schema import generate

    output.show_json(generate())


COMMANDS = (init, validate, schema)
