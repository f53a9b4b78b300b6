"""Finds plug-ins by their entry points."""

import difflib
import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from standwatch.plugin.actions import Action, Tools, Workflow
from standwatch.plugin.channels import Channel
from standwatch.plugin.context import Plugin
from standwatch.plugin.errors import PluginError, describe
from standwatch.plugin.inputs import Enricher, Format, Source, Stream
from standwatch.plugin.packs import Pack

Kind = Literal[
    "source", "action", "tool", "agent", "format", "channel", "enricher", "pack", "feed", "broker", "strategy"
]
_BASES: dict[Kind, tuple[type, ...]] = {
    "source": (Source, Stream),
    "action": (Action, Workflow),
    "tool": (Tools,),
    "agent": (Plugin,),
    "format": (Format,),
    "channel": (Channel,),
    "enricher": (Enricher,),
    "pack": (Pack,),
}


@functools.cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    group = "standwatch.strategies" if kind == "strategy" else f"standwatch.{kind}s"
    return {point.name: point for point in entry_points(group=group)}


def load(kind: Kind, name: str, base: type | None = None) -> type[Plugin[Any]]:
    """Import one plug-in, and no other. `base` is for the kinds that `standwatch.markets` defines."""
    points = installed(kind)
    if name not in points:
        close = difflib.get_close_matches(name.lower(), points, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Installed: {', '.join(sorted(points)) or 'none'}"
        raise PluginError(f'unknown {kind} type "{name}". {hint}')
    point = points[name]
    origin = f'{kind} type "{name}" (from the package {point.dist.name if point.dist else point.value})'
    try:
        plugin: type[Plugin[Any]] = point.load()
    except (Exception, SystemExit) as error:
        raise PluginError(f"{origin} cannot be loaded: {describe(error)}") from error
    bases = (base,) if base else _BASES[kind]
    if not (isinstance(plugin, type) and issubclass(plugin, bases)):
        home = base.__module__ if base else "standwatch.plugin"
        raise PluginError(f"{origin} is not a subclass of {home}.{bases[0].__name__}")
    if lacking := getattr(plugin, "__abstractmethods__", None):
        raise PluginError(f"{origin} does not define {', '.join(sorted(lacking))}")
    return plugin
