"""A sender that the spec describes itself, in CEL."""

from collections.abc import Mapping

from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import wrong
from standwatch.intake.formats.plugged import data_of
from standwatch.model import Json, Observation
from standwatch.plugin import BadSignal, Format
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.formats import VARIABLES, MappingConfig
from standwatch.spec.jsonvalues import as_labels, as_number


class Mapped(Format[MappingConfig]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        try:
            return compiled(self.config.when, VARIABLES).holds({"data": data_of(body)})
        except ExpressionError:
            return False

    def read(self, body: Mapping[str, Json]) -> list[Observation]:
        config, scope = self.config, {"data": data_of(body)}
        try:
            resolved = config.resolved is not None and compiled(config.resolved, VARIABLES).holds(scope)
            identity = _text("id", config.id, scope) if config.id else ""
            if resolved and identity:  # a recovery may hold nothing but its id
                name = str(_optional(config.name, scope) or "")
            else:
                name = _text("name", config.name, scope)
        except ExpressionError as error:
            raise BadSignal(f"cannot evaluate {error}") from None
        value = _optional(config.value, scope)
        if value not in (None, "") and as_number(value) is None:
            raise wrong("value", "a number like 95.5", value)
        at = keys.instant({"time": _optional(config.time, scope)}, "time") if config.resolved else None
        seen = Observation(
            name=name,
            labels=as_labels({key: _optional(text, scope) for key, text in config.labels.items()}),
            annotations=as_labels({key: _optional(text, scope) for key, text in config.annotations.items()}),
            value=as_number(value),
            status="resolved" if resolved else "firing",
            identity=identity,
            episode="" if at is None else f"{at:.6f}",
            alert=config.resolved is not None,
            started=at,
            ended=at if resolved else None,
        )
        return [seen]


def _text(key: str, expression: str, scope: Mapping[str, Json]) -> str:
    return keys.text({key: compiled(expression, VARIABLES).evaluate(scope)}, key)


def _optional(expression: str | None, scope: Mapping[str, Json]) -> Json:
    try:
        return None if expression is None else compiled(expression, VARIABLES).evaluate(scope)
    except ExpressionError:
        return None
