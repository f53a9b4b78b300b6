"""PgBouncer in transaction mode, in front of the tests' PostgreSQL."""

import os
import signal
import socket

import pytest

from tests.servers.process import Process, find_program, free_port, scratch_folder

# The reset after every transaction makes any reliance on a session fail each time, and not by chance.
SETTINGS = """
[databases]
* = host=127.0.0.1 port={postgres} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_reset_query_always = 1
"""


@pytest.fixture
def pgbouncer_url(postgres, postgres_url):
    """A new, empty database, by way of PgBouncer."""
    program, port = find_program("pgbouncer", "/usr/sbin/pgbouncer"), free_port()

    def listens():
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    with scratch_folder("pgbouncer") as folder:
        (folder / "pgbouncer.ini").write_text(SETTINGS.format(postgres=postgres.port, port=port))
        as_user = ["-u", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        with Process([program, *as_user, folder / "pgbouncer.ini"], folder / "log", listens, signal.SIGKILL):
            yield postgres_url.replace(f":{postgres.port}/", f":{port}/")
