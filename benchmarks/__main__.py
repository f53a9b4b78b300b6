"""`make bench`: each benchmark in a process of its own, one after another. Exits with 1 if a target was missed."""

import os
import platform
import subprocess
import sys

ALL = [
    "latency",
    "storm",
    "schedules",
    "scale_out",
    "growth",
    "disk",
    "footprint",
    "memory_search",
    "chat",
    "console_chat",
    "replay",
    "console",
]

if unknown := set(sys.argv[1:]) - {*ALL, "soak"}:
    sys.exit(f"no benchmark {', '.join(unknown)}. Choose from: {', '.join(ALL)}, soak")
print(
    f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
)
missed = []
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        missed.append(name)
sys.exit(f"\nMissed or failed: {', '.join(missed)}" if missed else 0)
