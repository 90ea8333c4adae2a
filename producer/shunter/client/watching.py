"""Waiting for a job to change."""

import math
import time
from collections.abc import Callable
from datetime import timedelta

from shunter.errors import InvalidInput, StoreUnavailable
from shunter.model.job import Job

# Waiters are woken by Redis. This only covers a wake-up that was lost with a connection.
_RECHECK_SECONDS = 5.0
_OUTAGE_RECHECK_SECONDS = 0.5


def countdown(timeout: float | timedelta | None) -> Callable[[], float | None]:
    """For several waits that share one timeout: a function that gives the seconds left."""
    seconds = _checked_seconds(timeout)
    started = time.monotonic()

    def seconds_left() -> float | None:
        if seconds is None:
            return None
        left = started + seconds - time.monotonic()
        return max(0.0, round(left, 2))  # rounded, because a timeout's message shows it

    return seconds_left


def _checked_seconds(timeout: float | timedelta | None) -> float | None:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not seconds >= 0:  # written so that NaN is refused too
        raise InvalidInput(f"A timeout cannot be {seconds} seconds")
    return seconds


class JobWatch:
    """The state of one wait for one job. The caller does the sleeping, so it serves threads and coroutines alike."""

    def __init__(
        self, job: Job, read: Callable[[str], Job], timeout: float | timedelta | None, outage_seconds: float
    ) -> None:
        """`read` gets a job by its id. The wait survives `outage_seconds` without Redis."""
        seconds = _checked_seconds(timeout)
        self.job = job
        self._read = read
        self._timeout_seconds = math.inf if seconds is None else seconds
        self._outage_seconds = outage_seconds
        self._started = time.monotonic()
        self._last_read = self._started
        self._outage: StoreUnavailable | None = None

    def refresh(self) -> bool:
        """Reads the job again, and says whether its history grew."""
        try:
            job = self._read(self.job.id)
        except StoreUnavailable as error:
            self._outage = error
            return False
        changed = len(job.history) != len(self.job.history)
        self.job = job
        self._outage = None
        self._last_read = time.monotonic()
        return changed

    def pause_seconds(self) -> float:
        """How long to sleep unless woken. Raises when the wait is over."""
        now = time.monotonic()
        left = self._started + self._timeout_seconds - now
        if self._outage:
            if left <= 0 or now - self._last_read > self._outage_seconds:
                raise self._outage
            return min(left, _OUTAGE_RECHECK_SECONDS)
        if left <= 0:
            state = self.job.waiting.detail if self.job.waiting else self.job.state
            raise TimeoutError(f"Job {self.job.id} has not ended after {self._timeout_seconds:g} s ({state})")
        return min(left, _RECHECK_SECONDS)
