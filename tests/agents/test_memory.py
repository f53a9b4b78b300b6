import asyncio
import time
import uuid

import pytest
from huggingface_hub import snapshot_download

from standwatch.memory.embeddings import LOCAL_MODEL, embedder
from standwatch.memory.memory import Memory
from standwatch.plugin import Permanent
from standwatch.spec import secrets
from standwatch.spec.llm import Llm
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories

NOTES = [
    "Restarting shop/web cleared the memory leak.",
    "The disk on node three filled up with old logs.",
    "Checkout was slow because the payment gateway timed out.",
]
REMOTE = {"provider": "openai-compatible", "model": "first"}


@pytest.fixture(params=["sqlite", "pgvector", "plain postgres"])
def shelves(request, tmp_path):
    """A store. "plain postgres" is used by a role that may not create the extension."""
    url = f"sqlite:///{tmp_path}/store.db"
    if request.param != "sqlite":
        url = request.getfixturevalue("postgres_url")
    if request.param == "plain postgres":
        postgres, role = request.getfixturevalue("postgres"), f"role_{uuid.uuid4().hex}"
        postgres.execute(f"CREATE ROLE {role} LOGIN")
        postgres.execute(f"GRANT ALL ON SCHEMA public TO {role}", url.rpartition("/")[2])
        url = url.replace("//postgres@", f"//{role}@")
    store = Store(url)
    store.kind = request.param
    yield store
    store.close()


@pytest.fixture
def memory_of(shelves, model_server, clients):
    def make(embeddings=REMOTE, agent="shop", **settings):
        llm = Llm.model_validate(model_server.llm(memory={"embeddings": embeddings, **settings}))
        return Memory(StoredMemories(shelves, agent), embedder(llm, clients), llm.memory)

    return make


async def filled(memory):
    return [await memory.add(note, run_id=f"run-{index}") for index, note in enumerate(NOTES)]


def texts(found):
    return [memory["text"] for memory in found.memories]


async def test_the_nearest_come_first_and_agents_do_not_share(memory_of, shelves):
    memory = memory_of()
    await filled(memory)
    await memory_of(agent="other").add("The disk is full of old logs.")
    found = await memory.search("disk full of old logs", 2)
    assert (found.search, found.model, found.note) == ("vector", "openai-compatible:first", None)
    assert texts(found)[0] == NOTES[1] and len(found.memories) == 2
    assert (await memory.search(NOTES[2])).memories[0]["score"] == pytest.approx(1, abs=0.001)
    index = await StoredMemories(shelves, "shop").index()
    assert index.name == ("pgvector" if shelves.kind == "pgvector" else "numpy")


async def test_without_a_model_it_searches_by_text_and_says_so(memory_of):
    memory = memory_of({"provider": "none"})
    await filled(memory)
    await memory_of({"provider": "none"}, agent="other").add("web")
    found = await memory.search("restart the web")
    assert (texts(found), found.search) == ([NOTES[0]], "text")
    assert "no embedding model" in found.note
    assert texts(await memory.search("\"disk' OR * ) NEAR & !:\0 \\ \ud800")) == [NOTES[1]]
    assert texts(await memory.search("?!")) == []


async def test_a_change_of_model_embeds_again_and_never_mixes_vectors(memory_of, model_server):
    first = memory_of()
    await filled(first)
    for number in range(40):
        await first.add(f"filler {number}")
    for name in ("other", "a-longer-name"):  # vectors of the same length, then of another
        memory = memory_of({**REMOTE, "model": name})
        found = await memory.search(NOTES[1], 100)
        assert "still being embedded" in found.note
        while found.note:
            await asyncio.sleep(0.01)
            found = await memory.search(NOTES[1], 100)
        assert (texts(found)[0], len(found.memories)) == (NOTES[1], 43)
        assert found.memories[0]["score"] == pytest.approx(1, abs=0.001)


async def test_an_embedding_outage_loses_nothing(memory_of, model_server):
    memory = memory_of()
    model_server.embeddings_down = True
    await filled(memory)
    found = await memory.search("disk")
    assert (texts(found), found.search) == ([NOTES[1]], "text") and "503" in found.note
    model_server.embeddings_down = False
    found = await memory.search(NOTES[1])
    assert (texts(found)[0], found.search) == (NOTES[1], "vector")


@pytest.mark.parametrize("embeddings", [REMOTE, {"provider": "none"}], ids=["vector", "text"])
async def test_what_one_process_forgets_no_other_finds(memory_of, embeddings):
    reader, writer = memory_of(embeddings), memory_of(embeddings)
    ids, query = await filled(writer), "leak disk checkout"
    assert len(texts(await reader.search(query))) == 3
    assert await memory_of(agent="other").forget(ids) == 0
    assert await writer.forget([ids[0], 2**70]) == await writer.forget(run_id="run-1") == 1
    assert texts(await reader.search(query, 1)) == [NOTES[2]]
    assert await writer.forget(before=0) == await writer.forget([]) == 0
    with pytest.raises(Permanent, match="say what to forget"):
        await writer.forget()
    assert await writer.forget(before=time.time() + 1) == 1
    assert texts(await reader.search(query)) == []


async def test_recall_gives_recent_and_similar_ones_oldest_first(memory_of):
    memory = memory_of(recent=1, similar=1)
    await filled(memory)
    assert texts(await memory.recall("restarting shop/web for a memory leak")) == [NOTES[0], NOTES[2]]


async def test_a_key_replaces_the_oldest_go_and_secrets_stay_out(memory_of, model_server):
    secrets.register("tok-0123456789")
    memory = memory_of(keep=2)
    await filled(memory)
    for text in ("draft", "the token is tok-0123456789"):
        await memory.add(text, key="same")
    assert texts(await memory.search("")) == ["the token is ********", NOTES[2]]
    assert len(texts(await memory.search("anything"))) == 2
    assert "tok-0123456789" not in str(model_server.embedded)


@pytest.mark.parametrize("shelves", ["sqlite"], indirect=True)
async def test_a_local_model_in_a_folder_finds_a_paraphrase(memory_of, tmp_path):
    folder = snapshot_download(LOCAL_MODEL, allow_patterns=["*.json", "onnx/model.onnx"])
    memory = memory_of({"provider": "fastembed", "path": folder})
    await filled(memory)
    assert texts(await memory.search("a storage volume ran out of space", 1)) == [NOTES[1]]
    found = await memory_of({"provider": "fastembed", "path": tmp_path}).search("disk")
    assert (texts(found), found.search) == ([NOTES[1]], "text") and "is not available" in found.note
