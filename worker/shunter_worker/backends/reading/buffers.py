"""Bounded buffers for a program's output."""

import re
from collections.abc import Iterator


class HeadAndTail:
    """The start and the end of a stream."""

    def __init__(self, each_bytes: int) -> None:
        self._each_bytes = each_bytes
        self._head = b""
        self._tail = b""
        self.size = 0
        """How many bytes came in all."""

    def add(self, data: bytes) -> None:
        """Take the next piece of the stream."""
        self.size += len(data)
        room_in_head = self._each_bytes - len(self._head)
        self._head += data[:room_in_head]
        tail_start = max(room_in_head, len(data) - self._each_bytes)
        self._tail = (self._tail + data[tail_start:])[-self._each_bytes :]

    @property
    def text(self) -> str:
        """Both ends, with a line break in place of anything dropped between them."""
        gap = b"\n" if self.size > 2 * self._each_bytes else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class ObjectLines:
    """Picks out the lines that start a JSON object and hold a marker, without a step in Python for each of the others.

    Only `\\n` ends a line: answers hold U+2028 and the like.
    """

    _OBJECT_LINE = re.compile(rb"\n(\{[^\n]*)")

    def __init__(self, marker: bytes, limit_bytes: int) -> None:
        self._marker = marker
        self._limit_bytes = limit_bytes
        self._pending = bytearray(b"\n")  # it starts with a break, so that the pattern finds its first line too
        self._dropping = False

    def add(self, data: bytes) -> Iterator[bytes | None]:
        """Yields the wanted lines that the data completes, and None for a line that is dropped as too long."""
        if self._dropping:
            first_break = data.find(b"\n")
            if first_break < 0:
                return
            data = data[first_break:]
            self._dropping = False
        last_break = data.rfind(b"\n")
        if last_break >= 0:
            self._pending += data[:last_break]
            yield from self.flush()
        self._pending += data[last_break + 1 :]
        if len(self._pending) > self._limit_bytes:
            self._pending = bytearray(b"\n")
            self._dropping = True
            yield None

    def flush(self) -> list[bytes]:
        """The wanted lines among those pending, even if the last has no line break yet."""
        block = self._pending
        self._pending = bytearray(b"\n")
        if self._marker not in block:
            return []
        return [line for line in self._OBJECT_LINE.findall(block) if self._marker in line]


class LineFilter:
    """Takes out of a stream the lines that have one of some prefixes, however the stream is cut."""

    def __init__(self, *prefixes: bytes) -> None:
        self._prefixes = prefixes
        self._unwanted = re.compile(rb"^(?:%s)[^\n]*\n?" % b"|".join(map(re.escape, prefixes)), re.MULTILINE)
        self._held = b""  # the start of a line, while it is too short to tell
        self._keeps_line: bool | None = None  # what was decided of the line that has not ended

    def add(self, data: bytes) -> bytes:
        """The part of the stream that is now known to be wanted."""
        kept = b""
        if self._keeps_line is not None:
            rest_of_line, line_break, data = data.partition(b"\n")
            if self._keeps_line:
                kept = rest_of_line + line_break
            if not line_break:
                return kept
            self._keeps_line = None
        data = self._held + data
        self._held = b""
        last_line = data.rpartition(b"\n")[2]
        if any(prefix.startswith(last_line) for prefix in self._prefixes):
            self._held = last_line
            data = data.removesuffix(last_line)
        else:
            self._keeps_line = not last_line.startswith(self._prefixes)
        return kept + self._unwanted.sub(b"", data)
