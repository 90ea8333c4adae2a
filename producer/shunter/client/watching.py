"""Waiting for a job to change."""

import math
import time
from collections.abc import Callable
from datetime import timedelta

from shunter.errors import InvalidInput, StoreUnavailable
from shunter.model.job import Job

# Waiters are woken by Redis. This only covers a wake-up that was lost with a connection.
_RECHECK_SECONDS = 5.0


def countdown(timeout: float | timedelta | None) -> Callable[[], float | None]:
    """For several waits that share one timeout: a function that gives the seconds left."""
    seconds, started = _checked_seconds(timeout), time.monotonic()
    return lambda: None if seconds is None else max(0.0, round(started + seconds - time.monotonic(), 2))


def _checked_seconds(timeout: float | timedelta | None) -> float | None:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not seconds >= 0:
        raise InvalidInput(f"A timeout cannot be {seconds} seconds")
    return seconds


class JobWatch:
    """The state of one wait for one job. The caller does the sleeping, so it serves threads and coroutines alike."""

    def __init__(
        self, job: Job, read: Callable[[str], Job], timeout: float | timedelta | None, outage_seconds: float
    ) -> None:
        seconds = _checked_seconds(timeout)
        self.job = job
        self._read = read
        self._seconds = math.inf if seconds is None else seconds
        self._outage_seconds = outage_seconds
        self._started = self._last_read = time.monotonic()
        self._outage: StoreUnavailable | None = None

    def look(self) -> bool:
        """Reads the job again, and says whether its history grew."""
        try:
            job = self._read(self.job.id)
        except StoreUnavailable as error:
            self._outage = error
            return False
        changed = len(job.history) != len(self.job.history)
        self.job, self._outage, self._last_read = job, None, time.monotonic()
        return changed

    def pause_seconds(self) -> float:
        """How long to sleep unless woken. Raises when the wait is over."""
        now = time.monotonic()
        left = self._started + self._seconds - now
        if self._outage and (left <= 0 or now - self._last_read > self._outage_seconds):
            raise self._outage
        if left <= 0:
            state = self.job.waiting.detail if self.job.waiting else self.job.state
            raise TimeoutError(f"Job {self.job.id} has not ended after {self._seconds:g} s ({state})")
        return min(left, 0.5 if self._outage else _RECHECK_SECONDS)
