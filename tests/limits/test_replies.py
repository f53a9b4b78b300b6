"""Every client that Standwatch calls out with stops reading a reply at its limit."""

import gzip
import json

import pytest
from autogen_core.models import UserMessage
from pydantic import TypeAdapter

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.config import ClusterConfig
from standwatch.llm.budget import Budget
from standwatch.llm.client import ModelClient
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.memory.embeddings import Remote
from standwatch.plugin import Context, MemoryState, Permanent, PluginError, Transient
from standwatch.spec.llm import Llm
from tests.adapters.service import Plugins, Service
from tests.limits import capped
from tests.limits.replies import gzip_in_gzip, gzip_once
from tests.providers.converse import Converse
from tests.providers.fixtures import without_aws_account
from tests.providers.server import APIS


@pytest.fixture
def service():
    with Service(lambda _: gzip_in_gzip()) as made:
        yield made


@pytest.fixture
async def plugins(tmp_path):
    made = Plugins(tmp_path)
    with capped.growing_by_under_half_a_gibibyte():
        yield made
    await made.shared["clients"].close()


def compressed(value, times):
    body = json.dumps(value).encode()
    for _ in range(times):
        body = gzip.compress(body)
    return 200, body, {"Content-Encoding": ", ".join(["gzip"] * times)}


@pytest.mark.parametrize("answer", [gzip_once, gzip_in_gzip])
async def test_a_source_stops_inflating_at_the_limit(plugins, service, answer):
    service.answer = lambda _: answer()
    with pytest.raises(Permanent, match="more than 16 MiB"):
        await plugins.observe("http", url=service.url)


@pytest.mark.parametrize("times", [1, 2])
async def test_a_compressed_reply_within_the_limit_is_read(plugins, service, times):
    service.answer = lambda _: compressed([{"name": "a"}], times)
    assert len(await plugins.observe("http", url=service.url, items="data")) == 1


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (compressed([], 3), "compressed more than 2 times"),
        ((200, b"plain", {"Content-Encoding": "gzip"}), "got no full answer"),
    ],
    ids=["three layers", "not gzip"],
)
async def test_compression_that_cannot_be_read_fails_a_read_but_not_a_write(plugins, service, answer, told):
    service.answer = lambda _: answer
    with pytest.raises(Transient, match=told):
        await plugins.observe("http", url=service.url)
    await plugins.act("http", url=service.url)
    assert [request.method for request in service.requests] == ["GET", "POST"]


@pytest.mark.parametrize(
    ("count", "told"), [(5_500_000, "more than 2,000,000 values"), (100_001, "more than 100,000 items")]
)
async def test_a_source_with_too_many_values_or_items_fails(plugins, service, count, told):
    service.answer = lambda _: (200, b"[" + b"{}," * (count - 1) + b"{}]")
    with pytest.raises(PluginError, match=told):
        await plugins.observe("http", url=service.url, items="data")


async def test_kubernetes_stops_inflating_and_a_write_is_left_in_doubt(plugins, service, tmp_path):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": service.url}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    api = Api(ClusterConfig(kubeconfig=tmp_path / "kubeconfig", context="c"), Context(**plugins.shared))
    with pytest.raises(Permanent, match="more than 16 MiB"):
        await api.get("/pods")
    with pytest.raises(PluginError, match="more than 16 MiB") as failure:
        await api.post("/eviction", {})
    assert type(failure.value) is PluginError


async def test_a_message_counts_as_sent_whatever_follows_its_status(plugins, service):
    await plugins.act("notify", urls=[f"json://{service.address}"], body="Disk")
    assert [request.json["message"] for request in service.requests] == ["Disk"]


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", APIS)
async def test_a_model_that_answers_too_much_is_not_asked_again(
    plugins, service, provider, streamed, monkeypatch
):
    if streamed:  # comments, which a client of server-sent events skips
        start = b"data: {}" if provider == "google" else b":"  # Google's refuses them
        lines = gzip.compress(start + b" " * 500_000 + b"\n\n") * 4000
        service.answer = lambda _: (200, lines, {"Content-Encoding": "gzip"})
    keys = {"provider": provider, "model": "m", "base_url": service.url, "api_key": "key-1"}
    if provider == "bedrock":  # boto3 inflates nothing
        without_aws_account(monkeypatch)
        keys["region"] = "eu-west-1"
        event = Converse("").frame("messageStart", {"role": "assistant", "p": " " * 2**20})
        service.answer = lambda _: (200, event * 65)
    llm = Llm.model_validate(keys)
    client = ModelClient(llm, Budget(llm.budget, MemoryState()), plugins.shared["clients"])
    messages = [UserMessage(content="Hello", source="user")]
    with pytest.raises(Permanent, match="larger than 64 MiB"):
        await (anext(client.create_stream(messages)) if streamed else client.create(messages))
    assert len(service.requests) == 1


async def test_an_embedding_service_that_answers_too_much_fails(plugins, service):
    keys = {"provider": "openai-compatible", "model": "m", "base_url": service.url}
    llm = Llm.model_validate(keys | {"memory": {"embeddings": keys}})
    with pytest.raises(Permanent, match="larger than 64 MiB"):
        await Remote(llm, plugins.shared["clients"]).embed(["a"])


async def test_an_exchange_that_answers_too_much_fails(plugins, service):
    service.answer = lambda _: gzip_once()
    config = {"type": "ccxt", "exchange": "bitvavo", "urls": {"api": {"public": service.url}}}
    with pytest.raises(PluginError, match="more than 64 MiB"):
        feed = await open_feed(TypeAdapter(Prices).validate_python(config), Context(**plugins.shared))
        await feed.quote("BTC/EUR")
