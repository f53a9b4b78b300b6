"""Tools from a folder of Python modules, each with `run(context)` and perhaps `METADATA`.

Their code never runs on the server's event loop, where one blocking call would stop every run.
"""

import asyncio
import copy
import inspect
import sys
import threading
import time
import types
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

from standwatch.llm import threads
from standwatch.model import Json, digest
from standwatch.plugin import Permanent, Tool

_METADATA_KEYS = {"name", "description", "parameters", "read_only"}
_MOST_STUCK = 8  # Python cannot stop a thread, so each call that hangs keeps one


class Module:
    """One version of one file."""

    def __init__(self, path: Path) -> None:
        self._stuck: list[Future[Json]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._module = module = _execute(path)
        if not callable(getattr(module, "run", None)):
            raise Permanent("it has no run(context)")
        metadata = getattr(module, "METADATA", {})
        if not isinstance(metadata, Mapping):
            raise Permanent(f"its METADATA must be a dict, with any of {', '.join(sorted(_METADATA_KEYS))}")
        self.name = str(metadata.get("name") or path.stem)
        self.description = str(
            metadata.get("description") or module.__doc__ or module.run.__doc__ or ""
        ).strip()
        self.read_only = metadata.get("read_only") is True
        self.parameters = metadata.get("parameters") or {}
        if _only_properties(self.parameters):
            self.parameters = {"properties": self.parameters}
        if inspect.iscoroutinefunction(module.run):
            # One loop for all its calls, since a client that the module keeps is bound to a loop.
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, name=f"tool {self.name}", daemon=True).start()

    def tool(self, context: Mapping[str, Json]) -> Tool:
        async def call(arguments: Mapping[str, Json]) -> Json:
            return await self._call(copy.deepcopy({**context, "arguments": dict(arguments)}))

        return Tool(self.name, self.description, self.parameters, call, self.read_only)

    async def _call(self, context: dict[str, Json]) -> Json:
        if self._loop:
            return await threads.result(asyncio.run_coroutine_threadsafe(self._awaited(context), self._loop))
        self._stuck = [future for future in self._stuck if not future.done()]
        if len(self._stuck) >= _MOST_STUCK:
            raise Permanent(f"{len(self._stuck)} earlier calls still hang, so it was not called")
        future = threads.detached(lambda: self._module.run(context), f"tool {self.name}")
        try:
            return await threads.result(future)
        finally:
            if not future.done():
                self._stuck.append(future)

    async def _awaited(self, context: dict[str, Json]) -> Json:
        try:
            return await self._module.run(context)
        except (SystemExit, KeyboardInterrupt) as error:
            raise RuntimeError(f"it raised {error!r}") from None


_loaded: dict[Path, tuple[bytes, float, Future[Module]]] = {}


def module_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise Permanent("it is not a folder")
    return sorted(path for path in folder.resolve().glob("*.py") if not path.name.startswith(("_", ".")))


async def load_module(path: Path, timeout: float) -> Module:
    """Imported once, and again when the file has changed or the import failed."""
    source = path.read_bytes()
    known = _loaded.get(path)
    if known is None or known[0] != source or (known[2].done() and known[2].exception()):
        known = _loaded[path] = (
            source,
            time.monotonic(),
            threads.detached(lambda: Module(path), f"import {path.name}"),
        )
    _, started, future = known
    return await threads.result(future, max(started + timeout - time.monotonic(), 0))


def _only_properties(parameters: Json) -> bool:
    """Written like an action's `params`, without the object around them."""
    if not isinstance(parameters, Mapping) or "properties" in parameters:
        return False
    return all(isinstance(value, Mapping) for value in parameters.values())


def _execute(path: Path) -> types.ModuleType:
    """In a package made for its folder, so that `from . import _shared` works and `json.py` hides nothing."""
    package = types.ModuleType(f"standwatch_tools_{digest(str(path.parent))[:8]}")
    package.__path__ = [str(path.parent)]
    sys.modules.setdefault(package.__name__, package)
    module = types.ModuleType(f"{package.__name__}.{path.stem}")
    module.__file__, module.__package__ = str(path), package.__name__
    sys.modules[module.__name__] = module
    # Not through importlib, whose bytecode cache misses an edit of the same size within one second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    return module
