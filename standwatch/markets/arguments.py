"""The arguments of the market tools. A model is shown their JSON Schema, and its calls are checked here."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from standwatch import plugin
from standwatch.fields import Config
from standwatch.markets import strategies
from standwatch.markets.feeds.feed import Symbol
from standwatch.model import Json
from standwatch.plugin import Permanent

A = TypeVar("A", bound=Config)
_TRADING = {"cost_bps", "stop_loss_pct", "trailing_stop_pct", "take_profit_pct"}
Interval = Literal["1d", "1w", "2w", "1mo", "3mo", "1y"]


def _installed(name: str) -> str:
    try:
        plugin.load("strategy", name, strategies.Strategy)
    except plugin.PluginError as error:
        raise ValueError(str(error)) from None
    return name


def _list_strategies(schema: dict[str, Any]) -> None:
    schema["enum"] = sorted(plugin.installed("strategy"))


Strategy = Annotated[str, AfterValidator(_installed)]


def parse(model: type[A], arguments: Mapping[str, Json]) -> A:
    try:
        return model.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        faults = (
            ": ".join(filter(None, (".".join(map(str, e["loc"])), said.removeprefix("Value error, "))))
            for e in error.errors()
            for said in ["write a date as YYYY-MM-DD" if e["type"].startswith("date_") else e["msg"]]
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
    interval: Interval | None = None
    """The length of a row. Leave it out for the shortest at which the whole range fits."""


class Basket(Range):
    symbols: Annotated[list[Symbol], Field(min_length=1, max_length=50), AfterValidator(_distinct)]
    """Such as ["AAPL", "MSFT"]."""


class StrategyParams(strategies.MeanReversionConfig, strategies.MomentumConfig):
    """Any further key goes to a plug-in's strategy."""

    model_config = ConfigDict(extra="allow")

    cost_bps: float = Field(10, ge=0, le=1000)
    """Commission and slippage on each purchase and sale, in basis points."""
    stop_loss_pct: float | None = Field(None, gt=0, lt=100)
    """Sell this many percent below the purchase price."""
    trailing_stop_pct: float | None = Field(None, gt=0, lt=100)
    """Sell this many percent below the highest close since the purchase."""
    take_profit_pct: float | None = Field(None, gt=0)
    """Sell this many percent above the purchase price."""

    def strategy(self, name: str) -> strategies.Strategy[Any]:
        kind: Any = plugin.load("strategy", name, strategies.Strategy)
        own = self.model_fields_set - _TRADING
        if name in ("momentum", "mean_reversion"):  # a release let each be given the other's keys
            own -= StrategyParams.model_fields.keys() - kind.config_model.model_fields.keys()
        if unknown := sorted(own - kind.config_model.model_fields.keys()):
            known = ", ".join(kind.config_model.model_fields) or "none"
            hint = ". Put a space after the colon" if ":" in unknown[0] else ""
            raise Permanent(f"{unknown[0]}: {name} has no such key. It has {known}{hint}")
        made: strategies.Strategy[Any] = kind(parse(kind.config_model, self.model_dump(include=own)))
        return made


class Backtest(Basket):
    strategy_type: Strategy = Field(json_schema_extra=_list_strategies)
    """momentum holds while the fast average tops the slow. mean_reversion buys dips, sells at the mean. macd holds
    while the MACD line tops its signal line."""
    params: StrategyParams = Field(default_factory=StrategyParams)
    """The strategy's settings."""


class Sentiment(Config):
    text: str | None = Field(None, max_length=20_000, pattern=r"\S")
    """A headline or an article, in English."""
    symbol: Symbol | None = None
    """In place of text: the headlines that the agent's news sources have brought about this symbol."""
    days: int = Field(3, ge=1, le=90)
    """With symbol: how far to look back."""

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.text is None) == (self.symbol is None):
            raise ValueError("give either text or symbol")
        return self


class Optimization(Basket):
    method: Literal["mean_variance", "risk_parity"] = "mean_variance"
    """The highest past Sharpe ratio, or equal contributions to risk. Both are long only."""
    max_weight: float | None = Field(None, gt=0, le=1)
    """The most in one symbol, as a fraction of equity. The account's own limit holds in any case."""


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
