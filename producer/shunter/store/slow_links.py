"""Lets a large command cross a slow link, while a dead link is still noticed within the socket's timeout."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from shunter.store.redis_py import READ_TAKES_TIMEOUT

_PIECE_BYTES = 32 * 1024
_SLOWEST_BYTES_PER_SECOND = 50_000
_MOST_BUFFERED_BYTES = 16 * 1024 * 1024  # what the kernels and proxies on the way may hold between them


@functools.cache
def patient(connection_class: Any) -> Any:
    """A redis-py connection class whose timeout bounds a lack of progress, and not a whole upload."""

    class Connection(connection_class):  # type: ignore[misc]
        _unanswered_bytes = 0

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self.socket_timeout: Any = options.get("socket_timeout")  # redis-py 5.0 drops it for a Unix socket

        def send_packed_command(self, command: Iterable[bytes], check_health: bool = True) -> None:
            """A socket's timeout covers a whole `sendall`, so a large value goes in pieces."""
            pieces = list(_in_pieces(command))
            super().send_packed_command(pieces, check_health)
            self._unanswered_bytes = sum(map(len, pieces))

        def read_response(self, *args: Any, **options: Any) -> Any:
            """What was sent may still be in buffers on the way, and no reply can come until it has arrived."""
            buffered_bytes = min(self._unanswered_bytes, _MOST_BUFFERED_BYTES)
            self._unanswered_bytes = 0
            if buffered_bytes <= _PIECE_BYTES:
                return super().read_response(*args, **options)
            seconds = self.socket_timeout + buffered_bytes / _SLOWEST_BYTES_PER_SECOND
            if READ_TAKES_TIMEOUT:
                return super().read_response(*args, **{"timeout": seconds, **options})
            self._sock.settimeout(seconds)
            try:
                return super().read_response(*args, **options)
            finally:
                if self._sock:  # a failed read closes it
                    self._sock.settimeout(self.socket_timeout)

    return Connection


def _in_pieces(command: Iterable[bytes]) -> Iterator[memoryview]:
    for part in command:
        view = memoryview(part)
        for start in range(0, len(view), _PIECE_BYTES):
            yield view[start : start + _PIECE_BYTES]
