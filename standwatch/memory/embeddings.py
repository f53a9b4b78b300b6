"""Turns text into unit vectors, on this machine or at a provider. Each library is imported at first use."""

import asyncio
import importlib.util
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from standwatch.llm import threads
from standwatch.llm.providers.provider import api_key, failure
from standwatch.plugin import Clients, Permanent, Transient, missing_extra
from standwatch.spec.llm import Llm

Vectors = NDArray[np.float32]

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
_WAIT_FOR_LOAD = 30.0  # the first load downloads the model; after this long, runs go on without it
_RETRY_LOAD_AFTER = 300.0
_REQUEST_TIMEOUT = 20.0


class Embedder(Protocol):
    name: str
    """Vectors are compared only with those of the same name."""

    async def embed(self, texts: Sequence[str]) -> Vectors: ...


def embedder(llm: Llm, clients: Clients) -> Embedder | None:
    settings = llm.memory.embeddings
    if settings.provider in ("openai", "openai-compatible"):
        return Remote(llm, clients)
    if settings.provider == "fastembed" or (
        settings.provider == "auto" and importlib.util.find_spec("fastembed")
    ):
        return Local(settings.model or LOCAL_MODEL, settings.path)
    return None


class Local:
    def __init__(self, model: str, path: Path | None) -> None:
        self.name = f"fastembed:{model}"
        self._which = (model, path)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        started, loading = _loads.get(self._which, (0.0, None))
        now = time.monotonic()
        if loading is None or (loading.done() and loading.exception() and now > started + _RETRY_LOAD_AFTER):
            started, loading = _loads[self._which] = (
                now,
                threads.detached(lambda: _load(*self._which), self.name),
            )
        try:
            model = await threads.result(loading, max(started + _WAIT_FOR_LOAD - now, 0))
        except TimeoutError:
            raise Transient("it is still being downloaded") from None
        return await asyncio.to_thread(lambda: _unit(list(model.embed(list(texts), batch_size=16))))


class Remote:
    def __init__(self, llm: Llm, clients: Clients) -> None:
        settings = llm.memory.embeddings
        self._provider, self._clients = settings.provider, clients
        self._model = settings.model or "text-embedding-3-small"
        same = settings.provider == llm.provider and settings.base_url in (None, llm.base_url)
        self._url = llm.base_url if same else settings.base_url
        self._key = settings.api_key or (llm.api_key if same else None)
        self.name = f"{settings.provider}:{self._model}"

    async def embed(self, texts: Sequence[str]) -> Vectors:
        openai = await asyncio.to_thread(importlib.import_module, "openai")
        from standwatch.adapters.http import bounded  # after the SDK, which has imported httpx2

        key = api_key(self._provider, self._key)
        sdk = self._clients.get(
            ("embeddings", self._url, key),
            lambda: openai.AsyncOpenAI(
                api_key=key,
                base_url=self._url,
                max_retries=1,
                timeout=_REQUEST_TIMEOUT,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks=bounded.hooks()),
            ),
        )
        try:
            reply = await sdk.embeddings.create(model=self._model, input=list(texts), encoding_format="float")
        except openai.APIError as error:
            raise failure(self._provider, error) from error
        if len(reply.data) != len(texts):
            raise Permanent(f"it gave {len(reply.data)} vectors for {len(texts)} texts")
        return _unit([item.embedding for item in sorted(reply.data, key=lambda item: item.index)])


_loads: dict[tuple[str, Path | None], tuple[float, Future[Any]]] = {}
_registering = threading.Lock()


def _load(model: str, path: Path | None) -> Any:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE
    except ImportError:
        raise missing_extra("memory") from None
    with _registering:
        if all(known["model"] != LOCAL_MODEL for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(
                LOCAL_MODEL, PoolingType.MEAN, True, ModelSource(hf=LOCAL_MODEL), dim=384
            )
    # fastembed's own cache is in /tmp, and its default of a thread a core would starve the server.
    return TextEmbedding(model, cache_dir=HF_HUB_CACHE, threads=1, specific_model_path=path and str(path))


def _unit(rows: Sequence[Any]) -> Vectors:
    vectors = np.asarray(rows, dtype=np.float32)
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise Permanent("it did not give one vector of numbers for each text")
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
    return unit
