"""fakeredis on a private Unix socket, for a machine with no Redis installed. It keeps nothing."""

import itertools
import select
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

_SHUTDOWN_POLL_SECONDS = 0.05


class _WholeWrites:
    """fakeredis makes its sockets non-blocking, and would drop the rest of a reply that does not fit at once."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            select.select([], [self._connection], [])
            with suppress(BlockingIOError):
                rest = rest[self._connection.send(rest) :]

    def flush(self) -> None:
        pass


def _server(path: str) -> Any:
    """fakeredis's TCP server, made to listen on a Unix socket, which other users cannot reach."""
    from fakeredis import TcpFakeServer

    made_up_ports = itertools.count(1)

    class Server(TcpFakeServer):
        address_family = socket.AF_UNIX
        request_queue_size = 128

        def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
            # It tells clients apart by address, and those of a Unix socket have none.
            connection, _ = self.socket.accept()
            return connection, ("local", next(made_up_ports))

        def handle_error(self, *_: Any) -> None:
            pass  # a client that hangs up is no news

    server: Any = Server(path)  # type: ignore[arg-type]

    class Handler(server.RequestHandlerClass):  # type: ignore[misc]
        def setup(self) -> None:
            super().setup()
            self.writer.writer = _WholeWrites(self.connection)

    server.RequestHandlerClass = Handler
    server.daemon_threads = True
    return server


@contextmanager
def memory_redis() -> Iterator[tuple[str, Path]]:
    """Runs the server in a thread. Yields its URL, and a private folder that lasts as long."""
    parent = min(tempfile.gettempdir(), "/tmp", key=len)  # a socket's path may have only about 100 bytes
    with tempfile.TemporaryDirectory(prefix="shunter-", dir=parent) as folder:
        path = f"{folder}/redis.sock"
        with _server(path) as server:
            threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
            try:
                yield f"unix://{quote(path)}", Path(folder)
            finally:
                server.shutdown()
