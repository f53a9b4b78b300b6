"""Keeps a long-running process's resident memory near what it uses."""

import ctypes
import time


def return_freed_memory() -> None:
    """Runs for ever, on a thread. glibc keeps what a burst has freed unless it is asked for it."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim is not None:
        time.sleep(5)
        trim(0)
