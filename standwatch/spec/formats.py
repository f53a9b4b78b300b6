"""`signals.formats`: the senders that an agent recognises besides those that every agent does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from standwatch.fields import Config
from standwatch.plugin import Context, Format
from standwatch.spec.annotations import Place
from standwatch.spec.blocks import CelText, PluginBlock, cel
from standwatch.spec.variables import at

FORMATS = ("signals", "formats")
VARIABLES = ("data",)
_Condition = Annotated[CelText, cel(VARIABLES)]
_Expression = Annotated[CelText, cel(VARIABLES, condition=False)]


class FormatBlock(PluginBlock):
    pass


class MappingConfig(Config):
    """A sender that has no format of its own. Each value is CEL over `data`, the body."""

    when: _Condition
    """Whether the body is this sender's. One for which it cannot be evaluated is not."""
    name: _Expression
    id: _Expression | None = None
    """What a firing message and its recovery share. Default: the name and the labels."""
    labels: dict[str, _Expression] = Field(default_factory=dict)
    """One that the body lacks is left out."""
    annotations: dict[str, _Expression] = Field(default_factory=dict)
    value: _Expression | None = None
    time: _Expression | None = None
    """When it entered this state. With it, a message that another has overtaken is ignored."""
    resolved: _Condition | None = None
    """Whether this message is a recovery. Without it, each message is an event, which has no end."""


def write_out(data: Any) -> None:
    """Give the two short forms their `type`, in place, so that they are checked like any plug-in's block."""
    entries = at(data, FORMATS)
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        if isinstance(entry, str):
            entries[index] = {"type": entry}
        elif isinstance(entry, dict):
            entry.setdefault("type", "mapping")


def build(
    blocks: Sequence[FormatBlock], plugins: Mapping[Place, Any], configs: Mapping[Place, Config], folder: Path
) -> dict[str, Format[Any]]:
    """Each is named by its type. The second of one type is `mapping#2`."""
    found, counts = {}, Counter[str]()
    for index, block in enumerate(blocks):
        counts[block.type] += 1
        name = block.type if counts[block.type] == 1 else f"{block.type}#{counts[block.type]}"
        place = (*FORMATS, index)
        found[name] = plugins[place](configs[place], Context(name=name, folder=folder))
    return found
