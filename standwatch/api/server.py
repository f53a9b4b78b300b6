"""Serves the API on the main thread until a signal stops it."""

import asyncio
import contextlib
import socket
from collections.abc import Callable

import uvicorn

from standwatch.api import connections
from standwatch.api.app import create_app
from standwatch.runtime import process
from standwatch.runtime.service import Service
from standwatch.spec import limits


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
        return contextlib.nullcontext()  # `runtime.process` has them


def serve(service: Service, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    config = uvicorn.Config(
        create_app(service),
        http=connections.protocol_for(listener),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        ws_max_size=limits.SOCKET_MESSAGE_BYTES,
        ws_per_message_deflate=False,  # tokens are too short to gain from it
    )
    server = _Server(config)

    async def main() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        await process.until_stopped(service, on_ready)
        server.should_exit = True
        await serving
        await service.engine.clients.close()

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(main())
