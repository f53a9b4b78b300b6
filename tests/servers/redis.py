"""Redis. Its data outlives `stop()` and `start()`."""

import contextlib

import pytest
import redis

from tests.servers.process import Process, find_program, free_port, scratch_folder


class Redis(Process):
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        argv = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        super().__init__([*argv, "--save", "", "--appendonly", "yes"], folder / "log", self._accepts)

    def _accepts(self):
        with contextlib.suppress(redis.ConnectionError), self.client() as client:
            return client.ping()
        return False

    def client(self):
        return redis.Redis.from_url(self.url, decode_responses=True)


@contextlib.contextmanager
def run_redis():
    with scratch_folder("redis") as folder, Redis(folder) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with run_redis() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """Emptied for each test."""
    redis_server.start()
    with redis_server.client() as client:
        client.flushall()
    return redis_server.url
