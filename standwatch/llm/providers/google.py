"""Google's Gemini API."""

import logging

from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from standwatch.llm.providers.direct import Provider

# At INFO, the SDK says for each request that it may call functions by itself. It is given none to call.
logging.getLogger("google_genai").setLevel(logging.WARNING)


class Gemini(Provider):
    flags_errors = True

    async def connect(self) -> Model:
        vendor = self.clients.get(
            ("google", self.llm.base_url, self.key),
            lambda: GoogleProvider(api_key=self.key, base_url=self.llm.base_url, http_client=self.http()),
        )
        return GoogleModel(self.llm.model, provider=vendor)
