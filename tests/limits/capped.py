"""`standwatch` under a limit of 1,024 open files, and a check of a process's peak memory."""

import contextlib
import re
import sys
from pathlib import Path

GIB = 2**30
_LAUNCH = """
import resource, runpy, signal
from standwatch.spec import limits

usual = limits.STALL_SECONDS
signal.signal(signal.SIGUSR1, lambda *_: setattr(limits, "STALL_SECONDS", 1))
signal.signal(signal.SIGUSR2, lambda *_: setattr(limits, "STALL_SECONDS", usual))
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
runpy.run_module("standwatch", run_name="__main__")
"""
COMMAND = [sys.executable, "-c", _LAUNCH]
"""SIGUSR1 shortens the time that a client may stall to one second, and SIGUSR2 restores it."""


@contextlib.contextmanager
def under_a_gibibyte(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    yield
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    print(f"peak memory: {peak >> 20} MiB")
    assert peak < GIB
