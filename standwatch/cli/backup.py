"""`backup` and `restore`. They use the database itself, so they work whether or not it is being served."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING

from standwatch.cli import CommandError

if TYPE_CHECKING:
    from standwatch.runtime.settings import Settings
    from standwatch.store.backup import Manifest


def backup(file: Path, /, *, spec: Path | None = None, force: bool = False) -> None:
    """Write everything in the database to one file. Serving goes on meanwhile.

    Args:
        file: The backup to write.
        spec: The agentspec whose state folder is meant, unless STANDWATCH_HOME or DATABASE_URL says.
        force: Replace the file if it exists.
    """
    from standwatch.store.backup import BackupError, write

    settings = _settings(spec)
    url = settings.database_url or f"sqlite:///{settings.database_file}"
    if url.startswith("sqlite") and file.resolve() == Path(url.partition("///")[2]).resolve():
        raise CommandError(f"{file} is the database itself")
    if file.exists() and not (force and file.is_file()):
        raise CommandError(f"{file} exists." + (" To replace it, add --force" if file.is_file() else ""))
    try:
        manifest = write(url, file)
    except BackupError as error:
        raise CommandError(str(error)) from None
    print(f"Backed up {_contents(manifest)} to {file} ({file.stat().st_size / 1e6:.1f} MB).")


def restore(file: Path, /, *, spec: Path | None = None, force: bool = False, halt: bool = False) -> None:
    """Fill the database from a backup. Runs that were unfinished in it ask before they change anything.

    Args:
        file: Written by `standwatch backup`, from SQLite or PostgreSQL.
        spec: The agentspec whose state folder is meant, unless STANDWATCH_HOME or DATABASE_URL says.
        force: Replace all that the database holds.
        halt: Also turn the kill switch on, since budgets and cooldowns are as they were in the backup.
    """
    from standwatch.engine import restoring
    from standwatch.runtime import wiring
    from standwatch.store.backup import BackupError

    if not file.is_file():
        raise CommandError(f"there is no file {file}")
    store = wiring.open_store(_settings(spec))
    try:
        manifest, unfinished = restoring.restore(store, file, by=_user(), overwrite=force, halt=halt)
    except BackupError as error:
        raise CommandError(str(error)) from None
    finally:
        store.close()
    print(f"Restored {_contents(manifest)}.")
    if unfinished:
        print(
            f"Unfinished runs: {unfinished}. They may have acted since the backup, so each of their changes now "
            "waits for approval, or is unknown. Look at the target before you approve or settle one."
        )
    if halt:
        print("Every agent is halted.")


def _settings(spec: Path | None) -> "Settings":
    from standwatch.runtime.settings import Settings

    if spec is not None and not spec.exists():
        raise CommandError(f"there is no file {spec}")
    return Settings.read(Path() if spec is None else spec if spec.is_dir() else spec.parent)


def _contents(manifest: "Manifest") -> str:
    names = {"runs": "runs", "actions": "actions", "audit": "audit entries"}
    return ", ".join(f"{manifest.rows[f'standwatch_{table}']:,} {name}" for table, name in names.items())


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "local"


COMMANDS = (backup, restore)
