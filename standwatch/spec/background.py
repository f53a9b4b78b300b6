"""One entry of the agentspec's `agents` mapping: a background agent."""

import builtins
import functools
import importlib.machinery
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from standwatch import plugin
from standwatch.background import Agent
from standwatch.model import digest
from standwatch.spec.blocks import PluginBlock


class BackgroundBlock(PluginBlock):
    type: str
    """An installed agent (monitor, scraper, synthesis), or a class in a file, as in `agents.py:Watcher`."""

    @classmethod
    def find(cls, kind: plugin.Kind, name: str, folder: Path) -> "builtins.type[Agent[Any]]":
        file, _, class_name = name.rpartition(":")
        if name.endswith(".py"):
            raise plugin.PluginError(f'name the class too, as in "{name}:MyAgent"')
        found = _from_file(folder / file, class_name) if file else plugin.load(kind, name)
        if not (inspect.isclass(found) and issubclass(found, Agent)):
            raise plugin.PluginError(f'"{name}" is not a subclass of standwatch.background.Agent')
        if inspect.isabstract(found) or not inspect.iscoroutinefunction(found.run):
            raise plugin.PluginError(f'"{name}" does not define "async def run(self)"')
        return found


def _from_file(path: Path, class_name: str) -> object:
    try:
        module = _module(path, path.read_bytes())
    except (Exception, SystemExit) as error:
        raise plugin.PluginError(f"{path.name} cannot be loaded: {plugin.describe(error)}") from error
    if not hasattr(module, class_name):
        raise plugin.PluginError(f'{path.name} has no class "{class_name}"')
    return getattr(module, class_name)


@functools.lru_cache(maxsize=64)
def _module(path: Path, source: bytes) -> ModuleType:
    """Run once for each content. The file's own name is not used, since it could hide an installed module."""
    name = f"standwatch_agent_{digest(str(path))}"
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = str(path)
    sys.modules[name] = module  # pydantic and dataclasses look a class's module up here
    exec(compile(source, path, "exec"), module.__dict__)
    return module
