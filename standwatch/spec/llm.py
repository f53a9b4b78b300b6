"""The `decide.llm` block of the agentspec."""

import importlib.util
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from standwatch.fields import Config, Duration, HttpUrl, Secret, SpecPath
from standwatch.plugin import missing_extra
from standwatch.spec.blocks import Cel, ToolBlock, Zone

_EXTRAS = {"bedrock": "boto3", "google": "google.genai"}


def _empty_is_unset(value: Any) -> Any:
    return None if value == "" else value  # what `${VAR:-}` gives


BaseUrl = Annotated[HttpUrl | None, BeforeValidator(_empty_is_unset)]
Timeout = Annotated[Duration, Field(gt=0)]


class LlmBudget(Config):
    max_api_calls: int = Field(default=10, ge=1)
    """Requests to the provider in one run, retries included."""
    max_tokens: int = Field(default=50_000, ge=1)
    """Input and output tokens in one run."""
    max_api_calls_per_day: int | None = Field(default=None, ge=1)
    """Requests in one calendar day, over all of the agent's runs, chats and workers."""
    max_tokens_per_day: int | None = Field(default=None, ge=1)
    """Tokens in one calendar day."""
    timezone: Zone = "UTC"
    """Where the day starts."""


class Embeddings(Config):
    provider: Literal["auto", "fastembed", "openai", "openai-compatible", "none"] = "auto"
    """`auto` is fastembed if the extra "memory" is installed. `none` searches by text."""
    model: str | None = None
    """Default: Xenova/all-MiniLM-L6-v2 for fastembed, text-embedding-3-small for openai."""
    path: SpecPath | None = None
    """A folder that holds the fastembed model, for a machine that cannot download it."""
    api_key: Secret | None = None
    """Default: the model's key, if the provider and `base_url` are the model's."""
    base_url: BaseUrl = None
    """Default: the model's, if the provider is the model's."""

    @model_validator(mode="after")
    def _compatible_names_its_model(self) -> Self:
        if self.provider == "openai-compatible" and not self.model:
            raise ValueError('embeddings from "openai-compatible" need a model')
        return self


class MemorySettings(Config):
    enabled: bool = True
    """False stores and recalls nothing."""
    recent: int = Field(default=4, ge=0, le=100)
    """How many of the newest memories the model gets."""
    similar: int = Field(default=5, ge=0, le=100)
    """How many more it gets for their likeness to what it observes."""
    keep: int = Field(default=100_000, ge=1)
    """Past this many, the agent's oldest memories are deleted. Messages are counted apart."""
    tool_results: bool = False
    """Also remember what read-only tools gave."""
    embeddings: Embeddings = Embeddings()


class Llm(Config):
    provider: Literal[
        "anthropic", "azure", "bedrock", "google", "ollama", "openai", "openai-compatible", "openrouter"
    ]
    model: str = Field(min_length=1)
    """For `azure`, the deployment's name."""
    api_key: Secret | None = None
    """Default: the provider's own variable, such as ANTHROPIC_API_KEY. None is ever sent to a compatible server."""
    base_url: BaseUrl = None
    """Required for `openai-compatible`, as in http://localhost:8080/v1. For `azure`, the resource's endpoint."""
    region: Annotated[str | None, BeforeValidator(_empty_is_unset)] = None
    """For `bedrock`. Default: AWS_REGION, or the AWS profile's."""
    instructions: str = ""
    when: Cel | None = None
    """Ask the model only if this holds for some observation. Default: every run."""
    needs: list[str] = Field(default_factory=list)
    """Polled sources. The model is not asked while one of them cannot be read."""
    max_message_age: Timeout = 2 * 86400
    """A message of a followed source that has waited this long for the model goes to memory alone."""
    tools: list[ToolBlock] = Field(default_factory=list)
    """Tool plug-ins with their keys."""
    tools_dir: SpecPath | None = None
    """A folder of Python modules, each one tool."""
    may_propose: list[str] = Field(default_factory=list)
    """The actions that the model may propose."""
    cooldown: Duration = 300
    """Between proposals of one action for one target."""
    no_repeats: dict[str, Timeout] = Field(default_factory=dict)
    """For these actions, in place of `cooldown`: the time before the same words may be proposed again."""
    budget: LlmBudget = LlmBudget()
    memory: MemorySettings = MemorySettings()
    timeout: Timeout = 300
    """For a whole investigation."""
    request_timeout: Timeout = 120
    """For the provider to send the next part of a reply."""
    tool_timeout: Timeout = 30
    """For one tool call, and for a tool to load."""
    retries: int = Field(default=4, ge=0)
    """Further tries of a request after 429, 5xx, overload or a lost connection."""
    max_output_tokens: int = Field(default=4096, ge=16)
    """In one reply, reasoning included."""
    max_result_chars: int = Field(default=8000, ge=200)
    """A longer tool result is cut. Observations get twice as much, and memories as much."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """For every provider but `anthropic`. Default: the server's."""

    @model_validator(mode="after")
    def _provider_has_what_it_needs(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError('the provider "openai-compatible" needs a base_url')
        if self.provider == "anthropic" and self.temperature is not None:
            raise ValueError('the provider "anthropic" takes no temperature')
        if self.provider in _EXTRAS and not importlib.util.find_spec(_EXTRAS[self.provider]):
            raise ValueError(
                f'the provider "{self.provider}" is not installed: {missing_extra(self.provider)}'
            )
        if self.region and self.provider != "bedrock":
            raise ValueError('only the provider "bedrock" takes a region')
        embeddings = self.memory.embeddings
        if embeddings.provider == "openai-compatible" != self.provider and not embeddings.base_url:
            raise ValueError('embeddings from "openai-compatible" need a base_url')
        return self
