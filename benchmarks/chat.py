"""50 chats at once on a stand-in model: time to the first token and to the whole reply, and CPU for each.

The model, the server and these clients are three processes. The model takes 0.6 s over a reply.
"""

import asyncio
import contextlib
import json
import multiprocessing
import re
import sys
import time
from dataclasses import dataclass

import psutil
from websockets.asyncio.client import connect

from benchmarks.report import Report, p95
from tests.harness.served import Served
from tests.providers.script import Reply
from tests.providers.server import PROVIDERS, ModelServer
from tests.servers.process import scratch_folder

SESSIONS, WORDS, SECONDS_A_WORD = 50, 60, 0.01
MARK = re.compile(r"m\d+x")


def answer(asked):
    """Every session's mark that the prompt holds, so that a leak into a prompt shows in the reply too."""
    marks = "+".join(sorted(set(MARK.findall(asked.system + asked.prompt))))
    return Reply(f"{marks} " * WORDS, delay=SECONDS_A_WORD)


def run_model(pipe):
    with ModelServer(answer) as server:
        pipe.send({provider: server.llm(provider) for provider in PROVIDERS})
        pipe.recv()


@contextlib.contextmanager
def model_process():
    """Gives a `decide.llm` block for each provider."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=run_model, args=(theirs,))
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


@dataclass
class Timing:
    first: float
    whole: float
    own_text: bool


async def chat(url, mark):
    """The clock starts before the socket opens."""
    started, first, text = time.perf_counter(), None, ""
    async with connect(url, proxy=None, open_timeout=120) as socket:
        await socket.send(json.dumps({"type": "message", "text": f"Say {mark}"}))
        while (frame := json.loads(await socket.recv()))["type"] != "done":
            assert frame["type"] != "error", frame
            if frame["type"] == "token":
                first = first or time.perf_counter() - started
                text += frame["text"]
        return Timing(first, time.perf_counter() - started, text == frame["text"] == f"{mark} " * WORDS)


async def chats(url, numbers):
    return await asyncio.gather(*(chat(url, f"m{number}x") for number in numbers))


def main():
    report = Report()
    with model_process() as blocks, scratch_folder("bench") as folder:
        specs = [{"agent": {"name": provider}, "decide": {"llm": llm}} for provider, llm in blocks.items()]
        with Served(specs, folder) as served:
            server = psutil.Process(served.process.pid)
            for provider in PROVIDERS:
                url = f"ws://127.0.0.1:{served.port}/ws/chat?agent={provider}"
                [cold] = asyncio.run(chats(url, [SESSIONS]))
                cpu = sum(server.cpu_times()[:2])
                timings = asyncio.run(chats(url, range(SESSIONS)))
                cpu = sum(server.cpu_times()[:2]) - cpu
                first, whole = p95([each.first for each in timings]), p95([each.whole for each in timings])
                mixed = sum(not each.own_text for each in timings)
                print(f"{provider}: {SESSIONS} sessions, {WORDS} tokens a reply")
                report.target("first token, p95", f"{first:.2f} s", "1 s", first <= 1)
                report.target("whole reply, p95", f"{whole:.2f} s", "5 s", whole <= 5)
                report.target("sessions with any text but their own", str(mixed), "0", not mixed)
                report.figure("server CPU for each session", f"{cpu / SESSIONS * 1000:.0f} ms")
                report.figure("first token of the process's first chat", f"{cold.first:.2f} s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
