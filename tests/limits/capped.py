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


def peak(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def _reset_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak(pid)


@contextlib.contextmanager
def under_a_gibibyte(pid):
    _reset_peak(pid)
    yield
    print(f"peak memory: {peak(pid) >> 20} MiB")
    assert peak(pid) < GIB


@contextlib.contextmanager
def growing_by_under_half_a_gibibyte():
    """For the test's own process, whose size depends on the tests before it."""
    before = _reset_peak("self")
    yield
    print(f"peak growth: {(peak('self') - before) >> 20} MiB")
    assert peak("self") - before < GIB // 2
