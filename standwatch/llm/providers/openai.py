"""The Responses API, at OpenAI and on Azure. The newest models need it for tools. Nothing is stored there."""

import os
import re
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai.messages import ModelResponse, ThinkingPart
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider as Vendor
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from standwatch.llm.providers.direct import Provider
from standwatch.llm.providers.provider import Request
from standwatch.plugin import Permanent


def sdk(provider: Provider, base_url: str | None) -> Any:
    return AsyncOpenAI(api_key=provider.key, base_url=base_url, max_retries=0, http_client=provider.http())


class OpenAIResponses(Provider):
    _reasons = False
    """pydantic-ai sends reasoning back only for the names that it knows, and a deployment can have any name."""

    async def connect(self) -> Model:
        profile = OpenAIModelProfile(json_schema_transformer=None)
        if self._reasons:
            profile["openai_supports_encrypted_reasoning_content"] = True
        return OpenAIResponsesModel(self.llm.model, provider=self.vendor(), profile=profile)

    def vendor(self) -> Vendor[AsyncOpenAI]:
        return OpenAIProvider(openai_client=sdk(self, self.llm.base_url))

    def settings(self, request: Request) -> ModelSettings:
        return super().settings(request) | OpenAIResponsesModelSettings(openai_store=False)

    def checked(self, response: ModelResponse, streamed: bool) -> ModelResponse:
        if not self._reasons and any(isinstance(p, ThinkingPart) and p.signature for p in response.parts):
            self._reasons, self._model = True, None
        return super().checked(response, streamed)


class AzureResponses(OpenAIResponses):
    def vendor(self) -> Vendor[AsyncOpenAI]:
        if not (endpoint := self.llm.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip()):
            raise Permanent("azure needs an endpoint: set AZURE_OPENAI_ENDPOINT, or base_url in the spec")
        # The portal also shows the endpoint with a path, such as /openai/responses?api-version=….
        resource = re.sub(r"(?<!/)/openai(/.*)?$", "", endpoint.rstrip("/"))
        return AzureProvider(openai_client=sdk(self, f"{resource}/openai/v1"))
