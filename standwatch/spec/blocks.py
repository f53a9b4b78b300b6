"""Building blocks that several parts of the agentspec share."""

import builtins
import unicodedata
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, ConfigDict, WithJsonSchema

from standwatch import plugin
from standwatch.fields import Config, Duration
from standwatch.spec import expressions


def cel(variables: tuple[str, ...], *, condition: bool = True) -> AfterValidator:
    def check(text: str) -> str:
        if not expressions.compiled(text, variables).may_be_boolean and condition:
            raise ValueError(f"`{text}` is not a condition: it must give true or false")
        return text

    return AfterValidator(check)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'unknown time zone "{name}". Use a name like Europe/Madrid or UTC') from None
    return name


def _fits_a_name(character: str) -> bool:
    return character in "_.- " or unicodedata.category(character)[0] in "LNM"  # M: an accent saved apart


def _name(name: str) -> str:
    if not (0 < len(name) <= 100 and name[0].isalnum() and all(map(_fits_a_name, name))):
        raise ValueError(f'"{name}" is not a name. Use up to 100 letters, digits, "-", "_" and "."')
    return name


def positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than 0s")
    return seconds


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


OneOrMany = BeforeValidator(_listed)
CelText = Annotated[
    str,
    BeforeValidator(
        lambda value: (
            str(value).lower() if value in (True, False, "True", "False", "TRUE", "FALSE") else value
        )
    ),
    WithJsonSchema({"type": ["string", "boolean"], "format": "cel"}),
]
Cel = Annotated[CelText, cel(expressions.RULE_VARIABLES)]
Period = Annotated[Duration, AfterValidator(positive)]
Zone = Annotated[str, AfterValidator(_zone)]
Name = Annotated[str, AfterValidator(_name)]


class PluginBlock(Config):
    """A block that names a plug-in. The keys that it does not declare are the plug-in's own."""

    model_config = ConfigDict(extra="allow")

    type: str

    @property
    def keys(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @classmethod
    def find(cls, kind: plugin.Kind, name: str, folder: Path) -> "builtins.type[plugin.Plugin[Any]]":
        """The class that `type` names. Raises PluginError."""
        return plugin.load(kind, name)


class ToolBlock(PluginBlock):
    pass
