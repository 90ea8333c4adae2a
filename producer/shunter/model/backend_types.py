"""The one list of backend types. A type is a line here, and the worker's adapter of the same name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class BackendTypeInfo:
    """What a producer needs to know about a type of backend. How to run it is the adapter's business."""

    program: str | None = None
    """The CLI's executable. A type that has one is also a backend of the same name, without any settings.
    A backend of a type that has none must give its own `command`."""


BACKEND_TYPES = {
    "codex": BackendTypeInfo(program="codex"),
    "claude": BackendTypeInfo(program="claude"),
    "gemini": BackendTypeInfo(program="gemini"),
    "command": BackendTypeInfo(),
}

# For pydantic fields that take only these names. A type checker cannot follow a computed Literal.
if TYPE_CHECKING:
    BackendTypeName = str
else:
    BackendTypeName = Literal[tuple(BACKEND_TYPES)]
