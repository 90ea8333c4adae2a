"""What the worker's policy decides, and the store carries out."""

from dataclasses import dataclass
from typing import Literal

from shunter.model.failures import Failure


@dataclass(frozen=True)
class Closure:
    """A request to stop starting attempts on a backend, across the fleet."""

    reason: str
    """The category of the failure that asks for it."""
    message: str
    """That failure's message, for operators."""
    seconds: float
    """How long until the backend is expected to serve again."""
    probe_seconds: float
    """How long until one job may try it. At most `seconds`."""
    after: int = 1
    """Close only when this many attempts in a row have asked for it."""


@dataclass(frozen=True)
class Verdict:
    """What follows an attempt. Celery waits out a `retry`, the store a `later`; `resend` queues the job now."""

    action: Literal["succeed", "retry", "later", "resend", "fail"]
    """What happens to the job next."""
    detail: str = ""
    """The same in words, for the job's history."""
    route: tuple[str, ...] = ()
    """The backends that the job may still use, the preferred one first."""
    delay_seconds: float = 0
    """The backoff before a `retry` or a `later`."""
    error: Failure | None = None
    """For `fail`: the error that the job ends with."""
    errors_so_far: str = ""
    """What each backend has said so far, for the error of a job that expires."""
    closure: Closure | None = None
    """Set if the attempt's backend should close."""
    healthy: bool = False
    """The attempt showed that the backend is serving requests."""
    reviewers: tuple[str, ...] = ()
    """Set if the attempt's result is only a draft: the backends that may review it, also after an operator's retry."""
