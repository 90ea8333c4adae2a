"""What the worker's policy decides, and the store carries out."""

from dataclasses import dataclass
from typing import Literal

from shunter.model.failures import Failure


@dataclass(frozen=True)
class Closure:
    reason: str
    message: str
    seconds: float
    probe_seconds: float
    after: int = 1
    """Close only when this many attempts in a row have asked for it."""


@dataclass(frozen=True)
class Verdict:
    """What follows an attempt. Celery waits out a `retry`, the store a `later`; `resend` queues the job now."""

    action: Literal["succeed", "retry", "later", "resend", "fail"]
    detail: str = ""
    route: tuple[str, ...] = ()
    delay_seconds: float = 0
    error: Failure | None = None
    errors_so_far: str = ""
    """What each backend has said so far, for the error of a job that expires."""
    closure: Closure | None = None
    healthy: bool = False
    """The attempt showed that the backend is serving requests."""
