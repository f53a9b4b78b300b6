"""Podman's Docker API, on a socket and a store of its own, with one busybox image.

Where the tests themselves run in a container, containers can be created and inspected but not started.
"""

import contextlib
import os
import subprocess
import tarfile

import httpx
import pytest

from tests.servers.process import Process, find_program, scratch_folder


class Podman(Process):
    image = "localhost/base:1"

    def __init__(self, folder):
        self.program = find_program("podman")
        self.socket = folder / "api.sock"
        self.url = f"unix://{self.socket}"
        self.env = os.environ | _configure(folder)
        self.run("import", "--quiet", _root_filesystem(folder), self.image)
        argv = [self.program, "system", "service", "--time=0", self.url]
        super().__init__(argv, folder / "log", self._accepts, env=self.env)

    def _accepts(self):
        with httpx.Client(transport=httpx.HTTPTransport(uds=str(self.socket))) as client:
            return client.get("http://localhost/_ping").is_success

    def run(self, *arguments):
        """The output of the podman command, on this store."""
        done = subprocess.run([self.program, *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


def _configure(folder):
    for name in ("net", "tmp"):
        (folder / name).mkdir()
    (folder / "storage.conf").write_text(f"""
        [storage]
        driver = "vfs"
        graphroot = "{folder}/root"
        runroot = "{folder}/run"
    """)
    (folder / "containers.conf").write_text(f"""
        [containers]
        netns = "none"
        cgroups = "disabled"  # containers stay in the caller's cgroup
        log_driver = "k8s-file"
        default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
        [network]
        network_config_dir = "{folder}/net"
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        lock_type = "file"
        tmp_dir = "{folder}/tmp"
    """)
    return {
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "TMPDIR": str(folder / "tmp"),
    }


def _root_filesystem(folder):
    path = folder / "base.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(os.path.realpath(find_program("busybox")), "bin/busybox")
        for name in ("sh", "sleep", "echo", "cat"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return path


@contextlib.contextmanager
def run_podman():
    with scratch_folder("podman") as folder, Podman(folder) as server:
        try:
            yield server
        finally:
            server.run("rm", "--all", "--force", "--time=0")


@pytest.fixture(scope="session")
def podman():
    with run_podman() as server:
        yield server
