"""The computations behind the tools. They block and import slow libraries, so go through `compute`."""

import asyncio
import importlib
import threading

from standwatch.model import Json

_IMPORTING = threading.Lock()


async def compute(module: str, function: str, *inputs: object) -> Json:
    """Import and run an analysis in a thread: bt alone takes seconds to import."""

    def work() -> Json:
        with _IMPORTING:  # SciPy's circular imports can fail when two threads enter them at once
            analysis = importlib.import_module(f"{__name__}.{module}")
        return getattr(analysis, function)(*inputs)

    return await asyncio.to_thread(work)
