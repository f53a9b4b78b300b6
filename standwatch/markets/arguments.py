"""The arguments of the market tools. A model is shown their JSON Schema, and its calls are checked here."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from standwatch.fields import Config
from standwatch.markets.feeds.feed import Symbol
from standwatch.model import Json
from standwatch.plugin import Permanent

A = TypeVar("A", bound=Config)
Strategy = Literal["momentum", "mean_reversion"]


def parse(model: type[A], arguments: Mapping[str, Json]) -> A:
    try:
        return model.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        faults = (
            ": ".join(filter(None, (".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, "))))
            for e in error.errors()
        )
        raise Permanent("; ".join(faults)) from None


class _ForModels(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "number", "exclusiveMinimum": 0}


def schema_of(model: type[Config]) -> dict[str, Json]:
    """With no `$ref`, which some providers drop."""
    schema = model.model_json_schema(schema_generator=_ForModels)
    named = schema.pop("$defs", {})

    def inline(node: Json) -> Json:
        if not isinstance(node, dict):
            return [inline(item) for item in node] if isinstance(node, list) else node
        target = named[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inline(item) for key, item in (target | node).items() if key not in ("$ref", "title")}

    return dict(inline(schema))


def _distinct(symbols: list[str]) -> list[str]:
    if len(set(symbols)) < len(symbols):
        raise ValueError("a symbol is listed twice")
    return symbols


class Range(Config):
    start: date | None = None
    """YYYY-MM-DD. Leave it out for a range that suits the tool."""
    end: date | None = None
    """YYYY-MM-DD, included. Leave it out for the latest day that has prices."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start {self.start} is after end {self.end}")
        if any(day and not 1800 < day.year < 2200 for day in (self.start, self.end)):
            raise ValueError("start and end must be between the years 1800 and 2200")
        return self


class MarketData(Range):
    symbol: Symbol
    """Such as AAPL or BTC/USD."""


class Basket(Range):
    symbols: Annotated[list[Symbol], Field(min_length=1, max_length=50), AfterValidator(_distinct)]
    """Such as ["AAPL", "MSFT"]."""


class StrategyParams(Config):
    short_window: int = Field(20, ge=2, le=1000)
    """momentum: days of the fast moving average."""
    long_window: int = Field(50, ge=3, le=1000)
    """momentum: days of the slow moving average."""
    window: int = Field(20, ge=2, le=1000)
    """mean_reversion: days of the mean."""
    num_std: float = Field(2, gt=0, le=10)
    """mean_reversion: buy this many deviations below the mean."""
    cost_bps: float = Field(10, ge=0, le=1000)
    """Commission and slippage on each purchase and sale, in basis points."""

    @model_validator(mode="after")
    def _fast_before_slow(self) -> Self:
        if self.short_window >= self.long_window:
            raise ValueError(f"short_window {self.short_window} must be below long_window {self.long_window}")
        return self


class Backtest(Basket):
    strategy_type: Strategy
    """momentum holds while the fast average tops the slow. mean_reversion buys dips, sells at the mean."""
    params: StrategyParams = Field(default_factory=StrategyParams)
    """The strategy's settings."""


class Sentiment(Config):
    text: str = Field(max_length=20_000, pattern=r"\S")
    """A headline or an article, in English."""


class Optimization(Basket):
    method: Literal["mean_variance", "risk_parity"] = "mean_variance"
    """The highest past Sharpe ratio, or equal contributions to risk. Both are long only."""


class Risk(Basket):
    weights: list[float] | dict[str, float]
    """Fractions of equity, in the order of `symbols` or by symbol. What is left of 1 is cash."""
    confidence: float = Field(0.95, ge=0.5, le=0.999)
    """Of the value at risk and the expected shortfall."""

    def by_symbol(self) -> dict[str, float]:
        if isinstance(self.weights, dict):
            return TypeAdapter(dict[Symbol, float]).validate_python(self.weights)
        return dict(zip(self.symbols, self.weights, strict=False))

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        weights = self.by_symbol()
        if len(self.weights) != len(self.symbols) or weights.keys() != set(self.symbols):
            raise ValueError(f"give one weight for each of {', '.join(self.symbols)}")
        if not 0 < (total := sum(map(abs, weights.values()))) <= 1.05:  # leaves room for rounding
            raise ValueError(f"the weights add up to {total:g}. Give fractions that add up to 1 at most")
        return self
