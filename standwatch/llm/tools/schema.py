"""Checks a tool's JSON Schema, and a model's arguments against it."""

import re
from collections.abc import Mapping

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from standwatch.model import Json
from standwatch.plugin import Permanent


def callable_name(name: str) -> str:
    """Providers allow only these characters in a tool's name, and 64 of them."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "_"


def object_schema(parameters: Json) -> dict[str, Json]:
    """`parameters` as providers want it. One bad schema would make them refuse the whole request."""
    if not isinstance(parameters, Mapping) or parameters.get("type", "object") != "object":
        raise Permanent("its parameters must be the JSON Schema of an object")
    schema = {"type": "object", "properties": {}, **parameters}
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise Permanent(f"its parameters are not a JSON Schema: {error.message}") from None
    return schema


def for_providers(schema: Mapping[str, Json]) -> dict[str, Json]:
    """Without the valid forms that they refuse. Arguments are still checked against the whole schema."""
    refused = ("oneOf", "anyOf", "allOf", "not", "enum")
    return {key: _with_items(value) for key, value in schema.items() if key not in refused}


def _with_items(part: Json) -> Json:
    if isinstance(part, list):
        return [_with_items(each) for each in part]
    if not isinstance(part, dict):
        return part
    items: dict[str, Json] = {"items": {}} if part.get("type") == "array" else {}
    return items | {key: _with_items(value) for key, value in part.items()}


def fault(schema: Mapping[str, Json], arguments: Json) -> str | None:
    """What is wrong with the arguments, if anything."""
    # With no registry of its own, jsonschema fetches any URL that a `$ref` names.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    error = best_match(validator.iter_errors(arguments))
    if error is None:
        return None
    where = ".".join(str(part) for part in error.absolute_path)
    return f"{where}: {error.message}" if where else error.message
