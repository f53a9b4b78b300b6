"""Amazon Bedrock's Converse API. boto3 blocks, so pydantic-ai calls it on threads."""

import asyncio
import os
from collections.abc import Iterator
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from pydantic_ai import exceptions as errors
from pydantic_ai.models import Model
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockModelProfile, BedrockProvider
from pydantic_ai.settings import ModelSettings

from standwatch.adapters.http import bounded
from standwatch.llm.providers.direct import Provider
from standwatch.llm.providers.provider import Request, usable_key
from standwatch.plugin import Permanent, PluginError
from standwatch.spec import limits


class BedrockConverse(Provider):
    flags_errors = True

    async def connect(self) -> Model:
        llm = self.llm
        key = usable_key("bedrock", llm.api_key or os.environ.get("AWS_BEARER_TOKEN_BEDROCK", ""))
        try:
            # On a thread, since the search for credentials may call AWS.
            client = await asyncio.to_thread(
                self.clients.get,
                ("bedrock", llm.base_url, llm.region, key, llm.request_timeout),
                lambda: self._client(key),
            )
        except BotoCoreError as error:
            raise Permanent(f"bedrock failed: {error}") from error
        # pydantic-ai goes by the model's name, which the ARN of an inference profile does not show.
        profile = BedrockModelProfile(bedrock_send_back_thinking_parts=True)
        return BedrockConverseModel(
            llm.model, provider=BedrockProvider(bedrock_client=client), profile=profile
        )

    def _client(self, key: str) -> Any:
        llm = self.llm
        session = boto3.Session(region_name=llm.region or os.environ.get("AWS_REGION") or None)
        if not session.region_name:
            raise Permanent("bedrock needs a region: set AWS_REGION, or region in the spec")
        if not key and session.get_credentials() is None:
            raise Permanent(
                "bedrock needs AWS credentials, or an API key in AWS_BEARER_TOKEN_BEDROCK or api_key"
            )
        config = Config(
            connect_timeout=llm.request_timeout,
            read_timeout=llm.request_timeout,
            retries={"total_max_attempts": 1},
            max_pool_connections=100,
            signature_version=UNSIGNED if key else "v4",
        )
        client = session.client("bedrock-runtime", endpoint_url=llm.base_url, config=config)

        def send(request: Any, **_: Any) -> Any:
            if key:
                request.headers["Authorization"] = f"Bearer {key}"
            # botocore has no hook between a reply's headers and the read of its whole body.
            request.stream_output = True
            response = client._endpoint.http_session.send(request)
            response.raw = _Bounded(response.raw)
            return response

        client.meta.events.register("before-send", send)
        return client

    def settings(self, request: Request) -> ModelSettings:
        settings = super().settings(request)
        del settings["timeout"]  # it is the client's
        return settings

    def failure(self, error: errors.ModelAPIError | errors.UserError, model: Model) -> PluginError | None:
        if isinstance(error, errors.ModelAPIError) and isinstance(error.body, dict):
            said = error.body.get("Error", {})
            error.body = {"code": said.get("Code"), "message": said.get("Message")}
        return super().failure(error, model)


class _Bounded:
    """A urllib3 response that is read up to the limit. botocore inflates nothing."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def stream(self) -> Iterator[bytes]:
        size = 0
        for part in self._raw.stream():
            if (size := size + len(part)) > limits.MODEL_REPLY_BYTES:
                self._raw.close()
                raise Permanent(f"bedrock failed: {bounded.TooLarge(limits.MODEL_REPLY_BYTES)}")
            yield part
