"""Runs the application until a signal comes."""

import asyncio
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import structlog
import uvicorn
from fastapi import FastAPI

from shunter.client.aio import AsyncClient
from shunter.errors import InvalidInput, StoreUnavailable
from shunter.http import request_log
from shunter.http.app import create_app
from shunter.http.request_checks import is_loopback
from shunter.settings.sections import Settings
from shunter.text import preview

log = structlog.get_logger()

_STORE_THREADS = 32  # asyncio's default is six on two cores, and a silent Redis holds each for seconds
_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._stopping: asyncio.Event = app.state.stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)


def serve(settings: Settings, host: str, port: int) -> None:
    client = AsyncClient(settings=settings)
    app = create_app(client)
    if not (app.state.tokens.required or is_loopback(host)):
        raise InvalidInput(
            f"Refusing to listen on '{preview(host, 80)}' without a token: anyone who reached it could run agents",
            hint="Set SHUNTER_API_TOKEN, or leave out --host.",
            code="token_required",
        )
    server = _Server(app)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises the signal again once it has stopped
        signal.signal(number, server.handle_exit)
    with _listen(host, port) as listener:
        request_log.configure(settings)
        asyncio.run(_run(server, listener, client))
    log.info("api_stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host.strip("[]"), port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such host"
        message = f"Cannot listen on {preview(host, 80)}:{port}: {cause}"
        raise InvalidInput(message, hint="Choose another --host or --port.") from None
    # Connections inherit it. Without it, each answer on a kept-alive connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(server: _Server, listener: socket.socket, client: AsyncClient) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_STORE_THREADS, "store"))
    async with client:
        try:
            await client.workers()  # a malformed URL stops the server now; a Redis that is away may come back
        except StoreUnavailable as error:
            log.warning("redis_unavailable", error=error.message)
        host, port = listener.getsockname()[:2]
        log.info("api_ready", url=f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        await server.serve([listener])
