"""JSON that can be read without trusting its shape."""

import json
import math
from collections.abc import Iterator
from typing import Any

_LARGEST_NUMBER = 1e15  # beyond any real count, and still exact as a float


class Value:
    """A JSON value of unknown shape. Asking it for what it does not hold gives an empty value, never an error."""

    __slots__ = ("raw",)

    def __init__(self, raw: Any = None) -> None:
        self.raw = raw

    @classmethod
    def parse(cls, source: str | bytes) -> "Value":
        """The value that the source spells, or an empty one if it is not JSON."""
        if not isinstance(source, str):
            source = source.decode(errors="replace")
        try:
            return cls(json.loads(source, strict=False))
        except (ValueError, RecursionError):
            return cls()

    def __getitem__(self, key: str) -> "Value":
        if isinstance(self.raw, dict):
            return Value(self.raw.get(key))
        return Value()

    def __iter__(self) -> Iterator["Value"]:
        """The items of a list, or the values of an object."""
        if isinstance(self.raw, dict):
            return map(Value, self.raw.values())
        if isinstance(self.raw, list):
            return map(Value, self.raw)
        return iter(())

    def __bool__(self) -> bool:
        return bool(self.raw)

    @property
    def text(self) -> str:
        """The string, or an empty one if this is anything else."""
        return self.raw if isinstance(self.raw, str) else ""

    def first_text(self, *keys: str) -> str:
        """The string under the first of the keys that has one."""
        return next((self[key].text for key in keys if self[key].text), "")

    @property
    def fields(self) -> dict[str, Any]:
        """The object, or an empty one if this is anything else."""
        return self.raw if isinstance(self.raw, dict) else {}

    @property
    def number(self) -> float | None:
        """The number, if it could be a count, a cost or a time."""
        if type(self.raw) not in (int, float):  # a bool is an instance of int
            return None
        if 0 <= self.raw < _LARGEST_NUMBER and math.isfinite(self.raw):
            return float(self.raw)
        return None

    @property
    def count(self) -> int:
        """The whole number, or 0."""
        return int(self.number or 0)
