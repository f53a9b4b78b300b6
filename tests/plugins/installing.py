"""Installs packages that a test has written."""

import subprocess
import sys


def install(site, *folders):
    """Into the folder `site`, with no network."""
    options = ["--offline", "--no-cache", "--no-build-isolation", "--python", sys.executable]
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", *options, "--target", site, *folders], check=True
    )
