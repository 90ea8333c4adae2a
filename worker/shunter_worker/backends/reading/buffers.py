"""Bounded buffers for a program's output, and JSON that can be read without trusting its shape."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """The text with split surrogate pairs joined and lone ones replaced, so that it can be encoded."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Value:
    """A JSON value of unknown shape. Asking it for what it does not hold gives an empty value, never an error."""

    __slots__ = ("raw",)

    def __init__(self, raw: Any = None) -> None:
        self.raw = raw

    @classmethod
    def parse(cls, source: str | bytes) -> "Value":
        try:
            return cls(json.loads(source if isinstance(source, str) else source.decode(errors="replace"), strict=False))
        except (ValueError, RecursionError):
            return cls()

    def __getitem__(self, key: str) -> "Value":
        return Value(self.raw.get(key) if isinstance(self.raw, dict) else None)

    def __iter__(self) -> Iterator["Value"]:
        """The items of a list, or the values of an object."""
        items = self.raw.values() if isinstance(self.raw, dict) else self.raw if isinstance(self.raw, list) else ()
        return map(Value, items)

    def __bool__(self) -> bool:
        return bool(self.raw)

    @property
    def text(self) -> str:
        return self.raw if isinstance(self.raw, str) else ""

    @property
    def number(self) -> float | None:
        usable = type(self.raw) in (int, float) and 0 <= self.raw < 1e15 and math.isfinite(self.raw)
        return float(self.raw) if usable else None

    @property
    def count(self) -> int:
        return int(self.number or 0)


class Ends:
    """The start and the end of a stream."""

    def __init__(self, each_bytes: int) -> None:
        self._each_bytes = each_bytes
        self._head = self._tail = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._each_bytes - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[max(room, len(data) - self._each_bytes) :])[-self._each_bytes :]

    @property
    def text(self) -> str:
        gap = b"\n" if self.size > 2 * self._each_bytes else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class Lines:
    """Picks out the lines that match a pattern, without a step in Python for each of the others.

    Only `\\n` ends a line: answers hold U+2028 and the like. A line over the limit is dropped and yields None.
    """

    def __init__(self, start: bytes, holding: bytes, limit_bytes: int) -> None:
        self._wanted = re.compile(b"\n(" + start + b"[^\n]*)")
        self._holding = holding
        self._limit_bytes = limit_bytes
        self._partial = bytearray(b"\n")
        self._dropping = False

    def add(self, data: bytes) -> Iterator[bytes | None]:
        if self._dropping:
            if (end := data.find(b"\n")) < 0:
                return
            data, self._dropping = data[end:], False
        if (end := data.rfind(b"\n")) >= 0:
            self._partial += data[:end]
            yield from self.flush()
        self._partial += data[end + 1 :]
        if len(self._partial) > self._limit_bytes:
            self._partial, self._dropping = bytearray(b"\n"), True
            yield None

    def flush(self) -> list[bytes]:
        block, self._partial = self._partial, bytearray(b"\n")
        if self._holding not in block:
            return []
        return [line for line in self._wanted.findall(block) if self._holding in line]
