"""PostgreSQL, with pgvector available."""

import contextlib
import os
import pwd
import signal
import subprocess
import uuid

import psycopg
import pytest

from tests.servers.process import Process, find_program, free_port, scratch_folder


class Postgres(Process):
    def __init__(self, folder):
        self.port = free_port()
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        data = folder / "data"
        create = [find_program("initdb"), "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        argv = [find_program("postgres"), "-D", data, "-p", self.port, "-h", "127.0.0.1", "-k", "", "-F"]
        # SIGTERM would wait for every client to leave.
        super().__init__([*argv, "-N", 300], folder / "log", self._accepts, signal.SIGINT, **options)

    def _accepts(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, template="template1"):
        """The URL of a new database: an empty one, or a copy of `template`."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    @contextlib.contextmanager
    def scratch_database(self, template="template1"):
        self.start()
        url = self.create_database(template)
        yield url
        self.start()
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@contextlib.contextmanager
def run_postgres():
    with scratch_folder("postgres") as folder, Postgres(folder) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.scratch_database() as url:
        yield url
