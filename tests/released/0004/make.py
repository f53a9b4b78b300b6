"""Made the files beside it. It runs only in a checkout of ebbe392, the release of schema 0004:

.venv/bin/python PATH/TO/make.py
"""

import asyncio
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


async def night(url):
    """Leaves work in every open state, and gives what the release shows of it."""
    from standwatch.engine import controls, decisions, leases
    from standwatch.engine.sweep import Sweeper
    from standwatch.spec import loader
    from standwatch.store import chats, runs
    from standwatch.store.commits import Commit
    from standwatch.store.memories import StoredMemories
    from tests.harness.rig import Rig
    from tests.harness.specs import alert

    rig = Rig(url, Path())
    rig.engine.holder = "old-host/1:1:a"
    rig.spec = loader.loads((HERE / "agentspec.yaml").read_text(), Path("/"))
    await rig.engine.serve(rig.spec)

    await rig.run(alert("plain-done"))
    await rig.run(alert("plain-done"))  # blocked by the cooldown
    await rig.decide(await rig.run(alert("list-rejected")), approve=False, by="first", reason="not now")
    done = await rig.run(alert("list-done"))
    for person in ("first", "second"):
        await rig.decide(done, by=person)
    await rig.run(alert("slow", "slow-undo", "checked-undone"))
    await rig.wait(121)
    await rig.run(alert("checked-undo-due"))
    await rig.wait(100)
    await rig.run(alert("checked-helps", "checked-fails"))
    waiting = await rig.run(alert("list-waiting"))
    await rig.run(alert("list-resolved"))
    await rig.submit(alert("list-resolved", status="resolved"))
    await decisions.decide(rig.engine, waiting["id"], decisions.Decision(True, "first", True, "looks right"))
    await rig.start(alert("plain-held"))
    await leases.claim_due(rig.engine)  # and its executor dies
    await rig.submit(alert("plain-queued"))
    rig.now += 21
    await (sweeper := Sweeper(rig.engine)).start_due()
    await sweeper.finish()
    await controls.set_halt(rig.engine, "billing", on=True, by="first", reason="month end")

    def chat(tx):
        chats.create(tx, "chat-1", "shop", "first")
        edit = chats.Edit(tx, chats.get(tx, "chat-1"))
        edit.post("Why is the checkout slow?", None)
        edit.claim(rig.engine.holder, 20)
        edit.finish(chats.done("It leaks memory.", cancelled=False))
        edit.save()
        return chats.after(tx, "chat-1", 0)

    transcript = await rig.store.write(Commit.STATE, chat)
    memories = StoredMemories(rig.store, "shop")
    await memories.put("leak", "note", "the checkout leaks memory", None, rig.now, 100)
    found = await rig.store.read(lambda tx: runs.page(tx, agent=None, status=None, before=None, limit=100))
    shown = {
        "now": rig.now,
        "runs": [await rig.view(run.id) for run in found],
        "audit": [vars(each) for each in await rig.audit()],
        "chat": transcript,
        "memories": await memories.recent(10),
    }
    await rig.close()
    return shown


def save(name, content):
    (HERE / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def main(folder):
    from standwatch.store import backup
    from tests.servers.postgres import run_postgres
    from tests.servers.process import find_program

    os.environ["EFFECTS"] = os.devnull
    url = f"sqlite:///{folder}/standwatch.db"
    save("sqlite.json", json.dumps(asyncio.run(night(url))).encode())
    backup.write(url, folder / "backup")
    save("backup", (folder / "backup").read_bytes())
    save("sqlite.db", (folder / "standwatch.db").read_bytes())
    with run_postgres() as postgres:
        url = postgres.create_database()
        save("postgresql.json", json.dumps(asyncio.run(night(url))).encode())
        dump = [find_program("pg_dump"), "--no-owner", "--inserts", url]
        lines = subprocess.run(dump, check=True, capture_output=True).stdout.splitlines(keepends=True)
        save("postgresql.sql", b"".join(line for line in lines if not line.startswith((b"\\", b"--"))))


if __name__ == "__main__":
    sys.path.insert(0, "")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
