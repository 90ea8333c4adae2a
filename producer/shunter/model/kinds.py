"""The one list of the kinds of job. A kind is a line here, and the worker's module of the same name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class KindInfo:
    """What a producer needs to know about a kind of job. Its prompt and its answer are the worker's business."""

    default_chain: tuple[str, ...] | None = None
    """The chain of a job that names neither a chain nor a policy. If None, its agent's or the settings' applies."""
    backoff_seconds: float | None = None
    """The first pause before a retry, unless the settings give one. If None, the usual default applies."""
    takes_schema: bool = True
    """False if the kind's answer has a format of its own, so that a caller's schema is refused."""
    shared: bool = False
    """Whether an identical request gets the job that is already under way, instead of paying for another."""


KINDS = {
    "prompt": KindInfo(),
    "tracker": KindInfo(takes_schema=False),
    "search": KindInfo(default_chain=("gemini",), backoff_seconds=1, shared=True),
}

# For pydantic fields that take only these names. A type checker cannot follow a computed Literal.
if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[tuple(KINDS)]
