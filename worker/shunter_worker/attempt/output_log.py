"""An attempt's output on its way to the store: redacted, and in bounded memory however much is printed."""

import codecs
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from shunter.store.worker_side.leases import LogPiece
from shunter_worker.redaction import Redactor

_TAIL_BYTES = 4096
_LONGEST_LINE_BYTES = 64 * 1024
_LONGEST_PIECE_CHARS = 8192
_LONGEST_CHARACTER_BYTES = 4
_UNENDED_LINE_SECONDS = 0.5  # most lines end sooner, and so stay in one piece
_SHORT_START_BYTES = 3


class _Chunk(NamedTuple):
    stream: str
    data: bytes


class OutputLog:
    """The attempt's thread feeds it, and another thread ships it.

    Half of `limit_bytes` is for the start of the output, and half for the latest. If more comes than is shipped, the
    middle is dropped, and leaves a gap in the pieces' offsets.
    """

    def __init__(self, redactor: Redactor, limit_bytes: int) -> None:
        self._redactor = redactor
        self._half_limit_bytes = limit_bytes // 2
        # The store trims whole pieces, so each must be a small part of the limit.
        self._piece_chars = max(1, min(_LONGEST_PIECE_CHARS, limit_bytes // 32))

        # For each stream. Only the attempt's thread uses these.
        self._partial_lines: dict[str, bytes] = defaultdict(bytes)
        self._tails: dict[str, bytes] = defaultdict(bytes)
        self._unended_since: dict[str, float] = {}
        self._released_starts: dict[str, bytes] = {}  # the start of a partial line that has gone on already

        self._lock = threading.Lock()  # guards everything below
        self._head: list[_Chunk] = []
        self._head_room_bytes = self._half_limit_bytes
        self._latest: deque[_Chunk] = deque()
        self._latest_bytes = 0
        self._dropped_bytes = 0
        self._next_offset = 0
        self._unsent: list[LogPiece] = []

    def mask_with(self, redactor: Redactor) -> None:
        """Replaces the redactor, between two programs."""
        self._redactor = redactor

    def feed(self, stream: str, data: bytes) -> None:
        """Takes more output. Only whole lines go on, so that no secret is split between two pieces."""
        data = self._redactor.mask_known_in_bytes(self._partial_lines[stream] + data)
        end = data.rfind(b"\n") + 1
        secret_bytes = self._redactor.longest_secret_bytes
        if len(data) - end > _LONGEST_LINE_BYTES + secret_bytes:
            # This line may never end. Hold back only what could be the start of a secret or of a character.
            end = _character_start(data, len(data) - secret_bytes - _LONGEST_CHARACTER_BYTES)
        self._partial_lines[stream] = data[end:]
        self._keep(stream, data[:end])
        if end:
            self._unended_since.pop(stream, None)
        if end < len(data):
            self._unended_since.setdefault(stream, time.monotonic())

    def release_unended_lines(self) -> None:
        """Lets words go on that have waited for their line's end, except for what may be the start of a secret."""
        for stream, since in list(self._unended_since.items()):
            if time.monotonic() - since < _UNENDED_LINE_SECONDS:
                continue
            del self._unended_since[stream]
            line = self._partial_lines[stream]
            held_from = min(self._redactor.start_of_unfinished_secret(line), _end_of_whole_characters(line))
            end = held_from
            # The "s" of "tests" may begin a key. It goes on, and is also kept, to mask the rest of the key by.
            last_letters = line[held_from - 1 :]
            if held_from > 0 and last_letters.isalpha() and len(last_letters) <= _SHORT_START_BYTES + 1:
                end = len(line)
            self._keep(stream, line[:end])
            self._partial_lines[stream] = line[held_from:]
            if end:
                self._released_starts[stream] = line[held_from:end]

    def tail(self, stream: str) -> str:
        """The end of what one stream has printed."""
        data = self._tails[stream] + self._partial_lines[stream].removeprefix(self._released_starts.get(stream, b""))
        return self._readable(data[-_TAIL_BYTES:])

    def unsent(self) -> list[LogPiece]:
        """The next pieces for the store. It gives the same ones again until `mark_sent` is called."""
        with self._lock:
            if not self._unsent:
                self._cut_pieces()
            return list(self._unsent)

    def mark_sent(self, count: int) -> None:
        """Forgets the first `count` unsent pieces, which the store now has."""
        with self._lock:
            del self._unsent[:count]

    def close(self) -> list[LogPiece]:
        """Everything that the store may not have yet, with the lines that never ended."""
        for stream in list(self._partial_lines):
            self._keep(stream, self._partial_lines.pop(stream))
        with self._lock:
            self._cut_pieces()
            return list(self._unsent)

    def _keep(self, stream: str, data: bytes) -> None:
        if data:
            data = data.removeprefix(self._released_starts.pop(stream, b""))
        if not data:
            return
        tail = self._tails[stream] + data[-_TAIL_BYTES:]
        self._tails[stream] = tail[-_TAIL_BYTES:]
        with self._lock:
            if self._head_room_bytes > 0:
                self._head.append(_Chunk(stream, data))
                self._head_room_bytes -= len(data)
            else:
                self._latest.append(_Chunk(stream, data))
                self._latest_bytes += len(data)
                self._drop_middle()

    def _drop_middle(self) -> None:
        while self._latest_bytes - len(self._latest[0].data) > self._half_limit_bytes:
            oldest = self._latest.popleft()
            self._latest_bytes -= len(oldest.data)
            self._dropped_bytes += len(oldest.data)

    def _cut_pieces(self) -> None:
        """Turns all that is kept into unsent pieces."""
        self._add_pieces(self._head)
        self._next_offset += self._dropped_bytes
        self._add_pieces(self._latest)
        self._head.clear()
        self._latest.clear()
        self._latest_bytes = 0
        self._dropped_bytes = 0

    def _add_pieces(self, chunks: Iterable[_Chunk]) -> None:
        for stream, neighbours in groupby(chunks, key=lambda chunk: chunk.stream):
            text = self._readable(b"".join(chunk.data for chunk in neighbours))
            for start in range(0, len(text), self._piece_chars):
                piece = LogPiece(self._next_offset, stream, text[start : start + self._piece_chars])
                self._unsent.append(piece)
                self._next_offset += len(piece.text.encode())

    def _readable(self, data: bytes) -> str:
        if not data:
            return ""
        return self._redactor.mask_all(data.decode(errors="replace"))


def _end_of_whole_characters(data: bytes) -> int:
    _, decoded_bytes = codecs.utf_8_decode(data, "replace", False)
    return decoded_bytes


def _character_start(data: bytes, index: int) -> int:
    """The nearest place at or before `index` that is not inside a UTF-8 character."""
    for place in range(index, index - _LONGEST_CHARACTER_BYTES, -1):
        continues_a_character = data[place] & 0b1100_0000 == 0b1000_0000
        if not continues_a_character:
            return place
    return index
