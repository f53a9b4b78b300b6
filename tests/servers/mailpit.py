"""Mailpit: an SMTP server whose inbox can be read over HTTP."""

import contextlib

import httpx
import pytest

from tests.servers.process import Process, answers, find_program, free_port, scratch_folder


class Mailpit(Process):
    def __init__(self, folder):
        port, self.smtp_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        argv = [
            find_program("mailpit"),
            f"--listen=127.0.0.1:{port}",
            f"--smtp=127.0.0.1:{self.smtp_port}",
            f"--database={folder}/mail.db",
            "--disable-version-check",
            "--smtp-disable-rdns",
        ]
        super().__init__(argv, folder / "log", answers(f"{self.url}/readyz"))

    def messages(self):
        """Whole messages (`Subject`, `Text`, `HTML`, `To`), newest first."""
        listed = httpx.get(f"{self.url}/api/v1/messages").json()["messages"]
        return [httpx.get(f"{self.url}/api/v1/message/{message['ID']}").json() for message in listed]

    def clear(self):
        httpx.delete(f"{self.url}/api/v1/messages").raise_for_status()


@contextlib.contextmanager
def run_mailpit():
    with scratch_folder("mailpit") as folder, Mailpit(folder) as server:
        yield server


@pytest.fixture(scope="session")
def mailpit():
    with run_mailpit() as server:
        yield server
