"""Anthropic's Messages API."""

from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.profiles.anthropic import AnthropicModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from standwatch.llm.providers.direct import Provider


class AnthropicMessages(Provider):
    flags_errors = True

    async def connect(self) -> Model:
        sdk = AsyncAnthropic(
            api_key=self.key, base_url=self.llm.base_url, max_retries=0, http_client=self.http()
        )
        # For a model that binds its thinking, pydantic-ai would send a refused request again, outside the budget.
        profile = AnthropicModelProfile(json_schema_transformer=None, anthropic_binds_thinking_blocks=False)
        return AnthropicModel(
            self.llm.model, provider=AnthropicProvider(anthropic_client=sdk), profile=profile
        )
