import pytest

from standwatch.chat import transcripts
from standwatch.chat.rooms import Chats
from tests.chat.client import Ear
from tests.harness.rig import Rig


class Process:
    """What one server holds of the chats, on a rig's engine."""

    def __init__(self, rig):
        self.rig, self.chats = rig, Chats(rig.engine)

    async def open(self, chat_id=None, user="ana"):
        ear = Ear()
        if chat_id:
            ear.room = await self.chats.resume(await self.chats.find(chat_id, user), ear)
        else:
            ear.room = await self.chats.start(self.rig.spec.name, user, ear)
        ear.id, ear.first = ear.room.id, ear.frames[0]
        return ear

    async def transcript(self, ear):
        return await self.rig.store.read(lambda tx: transcripts.after(tx, ear.id, 0))


@pytest.fixture
async def start(database_url, tmp_path, model_server):
    """Each call gives another process, as if on another machine, on the one database."""
    started = []

    async def start(provider="openai-compatible", *, chat=None, act=None, **llm):
        spec = {"agent": {"name": "shop"}, "decide": {"llm": model_server.llm(provider, **llm)}}
        rig = await Rig(database_url, tmp_path).serve(spec | {"chat": chat or {}, "act": act or {}})
        rig.engine.holder = f"machine{len(started)}:1:a"
        started.append(Process(rig))
        return started[-1]

    yield start
    for process in started:
        await process.chats.close()
        await process.rig.close()
    assert model_server.rejected == []
