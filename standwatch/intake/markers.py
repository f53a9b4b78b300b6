"""A file that names the signal whose code each thread is running, so that the next start can tell what killed us.

It is mapped into memory: a write costs no system call, and outlives the process.
"""

import fcntl
import itertools
import mmap
import threading
import types
import uuid
from collections.abc import Coroutine, Generator
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
_SLOTS, _SLOT_BYTES = 8, 512
_EMPTY = b"\0"


class Markers:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a folder, nothing outlives the process."""
        self._threads, self._numbers = threading.local(), itertools.count()
        self.path = folder / f"running.{uuid.uuid4().hex}" if folder else None
        self._file = self.path.open("x+b", buffering=0) if self.path else None
        if self._file:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._file.write(bytes(_SLOTS * _SLOT_BYTES))
        self._memory = mmap.mmap(self._file.fileno() if self._file else -1, _SLOTS * _SLOT_BYTES)

    def set(self, name: str | None) -> None:
        """For this thread. A long name is cut."""
        if (start := getattr(self._threads, "start", None)) is None:
            start = self._threads.start = next(self._numbers) % _SLOTS * _SLOT_BYTES
        written = name.encode(errors="replace")[: _SLOT_BYTES - 1] + _EMPTY if name else _EMPTY
        self._memory[start : start + len(written)] = written

    @types.coroutine
    def during(self, name: str, job: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await the job, with the marker set while it runs and cleared while it waits."""
        resume, given = job.send, None
        while True:
            self.set(name)
            try:
                waits_for = resume(given)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            finally:
                self.set(None)
            try:
                resume, given = job.send, (yield waits_for)
            except BaseException as error:
                resume, given = job.throw, error

    def left_by_the_dead(self) -> list[str]:
        """The names in the files of processes that have ended. Those files are deleted."""
        found: list[bytes] = []
        for path in self.path.parent.glob("running.*") if self.path else ():
            try:
                with path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    content = file.read()
                    if content:  # or its process has only just made it
                        path.unlink()
            except (BlockingIOError, FileNotFoundError):
                continue
            found += [content[n * _SLOT_BYTES :].partition(_EMPTY)[0] for n in range(_SLOTS)]
        return [name.decode(errors="replace") for name in found if name]

    def close(self) -> None:
        if self.path and self._file:
            self.path.unlink(missing_ok=True)
            self._file.close()
