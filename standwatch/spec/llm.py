"""The `decide.llm` block of the agentspec."""

from typing import Literal

from pydantic import Field

from standwatch.fields import Config, Duration, Fixed, Secret, SpecPath
from standwatch.spec.blocks import Cel, ToolBlock


class LlmBudget(Config):
    max_api_calls: int = Field(10, ge=1)
    """Requests to the provider in one run, retries included."""
    max_tokens: int = Field(50_000, ge=1)
    """Tokens in one run."""


class Llm(Config):
    provider: Literal["anthropic", "openai", "openai-compatible"]
    model: str
    api_key: Secret | None = None
    base_url: Fixed | None = None
    instructions: str = ""
    when: Cel | None = None
    """Ask the model only if this holds for some observation. Default: every run."""
    tools: list[ToolBlock] = Field(default_factory=list)
    """Tool plug-ins with their keys."""
    tools_dir: SpecPath | None = None
    may_propose: list[str] = Field(default_factory=list)
    """The actions that the model may propose."""
    cooldown: Duration = 300
    """Between proposals of one action for one target."""
    budget: LlmBudget = LlmBudget()
