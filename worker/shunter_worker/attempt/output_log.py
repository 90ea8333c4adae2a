"""An attempt's output on its way to the store: redacted, and in bounded memory however much is printed."""

import threading
from collections import defaultdict, deque
from itertools import groupby

from shunter.store.worker_side.leases import LogPiece
from shunter_worker.redaction import Redactor

_TAIL_BYTES = 4096
_LONGEST_LINE_BYTES = 64 * 1024


class Transcript:
    """The attempt's thread feeds it, and another thread ships it. It keeps the head and the tail."""

    def __init__(self, redactor: Redactor, limit_bytes: int) -> None:
        self._redactor = redactor
        self._half = limit_bytes // 2
        self._piece_chars = max(1, min(8192, limit_bytes // 32))
        self._lock = threading.Lock()
        self._partial_lines: dict[str, bytes] = defaultdict(bytes)
        self._tails: dict[str, bytes] = defaultdict(bytes)
        self._head_room = self._half
        self._head: list[tuple[str, bytes]] = []
        self._rest: deque[tuple[str, bytes]] = deque()
        self._rest_bytes = self._dropped_bytes = self._offset = 0
        self._unsent: list[LogPiece] = []

    def feed(self, stream: str, data: bytes) -> None:
        """Only whole lines go on, so that no secret is split between two pieces."""
        data = self._redactor.known_bytes(self._partial_lines[stream] + data)
        end = data.rfind(b"\n") + 1
        if len(data) - end > _LONGEST_LINE_BYTES + self._redactor.longest_bytes:
            end = _character_start(data, len(data) - self._redactor.longest_bytes - 4)
        self._partial_lines[stream] = data[end:]
        self._keep(stream, data[:end])

    def tail(self, stream: str) -> str:
        return self._readable((self._tails[stream] + self._partial_lines[stream])[-_TAIL_BYTES:])

    def unsent(self) -> list[LogPiece]:
        """The same pieces again, until `sent` is called."""
        with self._lock:
            if not self._unsent:
                self._cut_pieces()
            return list(self._unsent)

    def sent(self, count: int) -> None:
        with self._lock:
            del self._unsent[:count]

    def close(self) -> list[LogPiece]:
        """Everything that the store may not have yet."""
        for stream in list(self._partial_lines):
            self._keep(stream, self._partial_lines.pop(stream))
        with self._lock:
            self._cut_pieces()
            return list(self._unsent)

    def _keep(self, stream: str, data: bytes) -> None:
        if not data:
            return
        self._tails[stream] = (self._tails[stream] + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        with self._lock:
            if self._head_room > 0:
                self._head.append((stream, data))
                self._head_room -= len(data)
                return
            self._rest.append((stream, data))
            self._rest_bytes += len(data)
            while self._rest_bytes - len(self._rest[0][1]) > self._half:
                dropped = len(self._rest.popleft()[1])
                self._rest_bytes -= dropped
                self._dropped_bytes += dropped

    def _cut_pieces(self) -> None:
        for gap, parts in ((0, self._head), (self._dropped_bytes, self._rest)):
            self._offset += gap
            for stream, group in groupby(parts, key=lambda part: part[0]):
                text = self._readable(b"".join(data for _, data in group))
                for start in range(0, len(text), self._piece_chars):
                    piece = LogPiece(self._offset, stream, text[start : start + self._piece_chars])
                    self._unsent.append(piece)
                    self._offset += len(piece.text.encode())
            parts.clear()
        self._rest_bytes = self._dropped_bytes = 0

    def _readable(self, data: bytes) -> str:
        return self._redactor.mask_all(data.decode(errors="replace")) if data else ""


def _character_start(data: bytes, index: int) -> int:
    """The nearest place at or before `index` that is not inside a UTF-8 character."""
    return next((place for place in range(index, index - 4, -1) if data[place] & 0xC0 != 0x80), index)
