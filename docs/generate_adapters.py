"""Writes docs/adapters.md from the config model of every plug-in that Standwatch registers.

Run it after changing a config model or a plug-in's docstring: python docs/generate_adapters.py
"""

import inspect
import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from standwatch import plugin
from standwatch.adapters.http.client import HttpConfig
from standwatch.fields import Mark, format_duration
from standwatch.spec.loader import BLOCKS
from standwatch.spec.spec import TOOL_CALL

PAGE = Path(__file__).with_name("adapters.md")
KINDS: dict[plugin.Kind, tuple[str, str]] = {
    "source": ("Sources", "`observe.sources`"),
    "enricher": ("Enrichers", "`observe.enrich`"),
    "action": ("Actions", "`act.actions`"),
    "tool": ("Tools", "`decide.llm.tools`"),
    "agent": ("Background agents", "`agents`"),
    "channel": ("Channels", "`safety.channels`"),
}
INTRODUCTION = """\
<!-- Generated from the config models by docs/generate_adapters.py. Do not edit. -->
# Adapters

The keys of every built-in `type`. A spec imports only the types that it names. To add one, see
[plugins.md](plugins.md).

In an action, a value may hold `${{ … }}` unless its key is marked *fixed*. A *secret* is masked in every
output. A duration is written like `30s`, `5m` or `1h30m`. A relative path starts at the spec's folder.
"""
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "map"}


def render() -> str:
    registered = distribution("standwatch").entry_points
    names = {kind: sorted(registered.select(group=f"standwatch.{kind}s").names) for kind in KINDS}
    lines = [INTRODUCTION, "| Kind | Types |", "|---|---|"]
    for kind, (title, _) in KINDS.items():
        links = (f"[`{name}`](#{kind}-{name.replace('.', '')})" for name in names[kind])
        lines.append(f"| {title} | {', '.join(links)} |")
    lines += [
        "",
        "## HTTP keys",
        "",
        "Every type that talks to a web service takes these.",
        "",
        *_table(HttpConfig),
    ]
    for kind, (title, place) in KINDS.items():
        lines += [f"## {title}", "", f"Each entry of {place} has a `type`, and that type's keys.", ""]
        lines += _table(BLOCKS[kind][1], frozenset({"type"}), nested=False)
        for name in names[kind]:
            lines += _section(kind, name)
    return "\n".join(lines)


def _section(kind: plugin.Kind, name: str) -> list[str]:
    found = plugin.load(kind, name)
    lines = [f"### {kind.capitalize()} `{name}`", ""]
    if found.__doc__:
        lines += [inspect.cleandoc(found.__doc__), ""]
    if name == TOOL_CALL:  # a spec does not give its keys
        return lines
    shared = HttpConfig.model_fields if issubclass(found.config_model, HttpConfig) else {}
    lines += _table(found.config_model, leave_out=frozenset(shared))
    return [*lines, "It also takes the [HTTP keys](#http-keys).", ""] if shared else lines


def _table(
    model: type[BaseModel], leave_out: frozenset[str] = frozenset(), *, nested: bool = True
) -> list[str]:
    rows = list(_rows(model, "", leave_out, nested=nested))
    return ["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""] if rows else []


def _rows(model: type[BaseModel], prefix: str, leave_out: frozenset[str], *, nested: bool) -> Iterator[str]:
    schema = model.model_json_schema()
    for name, field in model.model_fields.items():
        key = field.alias or name
        if name in leave_out or key not in schema["properties"]:
            continue
        parts = [*field.metadata, *_parts(field.annotation)]
        kind = _type(schema["properties"][key], schema.get("$defs", {}))
        marks = [mark.value for mark in (Mark.SECRET, Mark.FIXED) if mark in parts][:1]
        meaning = " ".join((field.description or "").split())
        cells = [
            f"`{prefix}{key}`",
            kind + "".join(f", *{mark}*" for mark in marks),
            _default(field, kind),
            meaning,
        ]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if nested and key != "llm":  # that block is the same as `decide.llm`
            yield from _inner_rows(key, list(dict.fromkeys(filter(_is_model, parts))))


def _inner_rows(key: str, models: list[type[BaseModel]]) -> Iterator[str]:
    for model in models:
        kind = model.model_fields.get("type") if len(models) > 1 else None
        note = f" ({(*get_args(kind.annotation), 'plug-in')[0]})" if kind else ""
        shared = frozenset(HttpConfig.model_fields if issubclass(model, HttpConfig) else ())
        for row in _rows(model, f"{key}.", shared, nested=False):
            yield row.replace("` |", f"`{note} |", 1)
        if shared:
            yield f"| `{key}.…`{note} | | | The [HTTP keys](#http-keys). |"


def _is_model(part: Any) -> bool:
    return inspect.isclass(part) and not get_args(part) and issubclass(part, BaseModel)


def _parts(annotation: Any) -> list[Any]:
    return [annotation, *(part for argument in get_args(annotation) for part in _parts(argument))]


def _type(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if options := schema.get("anyOf"):
        return " or ".join(
            dict.fromkeys(_type(each, definitions) for each in options if each.get("type") != "null")
        )
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{value}`" for value in values)
    if "format" in schema:
        return str(schema["format"]).replace("cel", "CEL")
    if schema.get("type") == "array":
        return f"list of {_type(schema['items'], definitions)}" if schema.get("items") else "list"
    kinds = schema.get("type", "any")
    return " or ".join(_TYPES.get(each, each) for each in (kinds if isinstance(kinds, list) else [kinds]))


def _default(field: FieldInfo, kind: str) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True, validated_data={})
    if value in (None, "", [], {}, ()) or isinstance(value, BaseModel):
        return ""
    if kind == "duration" and not isinstance(value, str):
        return f"`{format_duration(value)}`"
    return "`" + re.sub(r'"([\w./:-]+)"', r"\1", json.dumps(value, default=str)) + "`"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
