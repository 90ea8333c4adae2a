"""Runs the application until a signal comes."""

import asyncio
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import structlog
import uvicorn
from fastapi import FastAPI

from shunter import logs
from shunter.client.aio import AsyncClient
from shunter.errors import InvalidInput, StoreUnavailable
from shunter.http.addresses import is_loopback, server_url
from shunter.http.app import create_app
from shunter.settings.sections import Settings
from shunter.text import preview

log = structlog.get_logger()

_STORE_THREADS = 32  # asyncio's default is six on two cores, and a silent Redis holds each for seconds
_GRACE_SECONDS = 3  # how long requests in flight may take once a signal has come
# A request that is sent just as its idle connection is closed is lost. So the caller must be the one to close it:
# httpx does after 5 s, which is uvicorn's default too, and most proxies after 60 s.
_IDLE_CONNECTION_SECONDS = 75
_BACKLOG_CONNECTIONS = 2048


class _Server(uvicorn.Server):
    """Ends the long waits and event streams when it shuts down. uvicorn alone would wait for them, then cut them."""

    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,  # `logs.configure` has set up the log
            access_log=False,  # it would log queries, which may hold a misplaced token
            server_header=False,
            ws="none",
            timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._stopping: asyncio.Event = app.state.stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)


def serve(settings: Settings, host: str, port: int) -> None:
    """Serves the API and the dashboard, and returns after SIGTERM or SIGINT. Port 0 means any free port."""
    client = AsyncClient(settings=settings)
    app = create_app(client)
    if not app.state.tokens.required and not is_loopback(host):
        raise InvalidInput(
            f"Refusing to listen on '{preview(host, 80)}' without a token: anyone who reached it could run agents",
            hint="Set SHUNTER_API_TOKEN, or leave out --host.",
            code="token_required",
        )
    server = _Server(app)
    # uvicorn raises the signal again once it has stopped. Left to the default handler, that would kill the process.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, server.handle_exit)
    with _listen(host, port) as listener:
        logs.configure(settings)
        asyncio.run(_run(server, listener, client))
    log.info("api_stopped")


def _listen(host: str, port: int) -> socket.socket:
    """Opens the port here, and not in uvicorn, so that a failure is one line that names its cause."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG_CONNECTIONS)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        message = f"Cannot listen on {preview(host, 80)}:{port}: {_why_not_listening(error)}"
        raise InvalidInput(message, hint="Choose another --host or --port.") from None
    # Connections inherit it. Without it, each answer on a kept-alive connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _why_not_listening(error: Exception) -> str:
    # A failed look-up of the name has a negative number, which `strerror` does not know.
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return "no such host"


async def _run(server: _Server, listener: socket.socket, client: AsyncClient) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_STORE_THREADS, "store"))
    async with client:
        try:
            await client.workers()  # a malformed URL stops the server now; a Redis that is away may come back
        except StoreUnavailable as error:
            log.warning("redis_unavailable", error=error.message)
        host, port = listener.getsockname()[:2]
        log.info("api_ready", url=server_url(host, port))
        await server.serve([listener])
