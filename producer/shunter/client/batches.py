"""`Client`'s methods for batches: the jobs of one `submit_many`, job file or team line."""

import time
from datetime import timedelta

from shunter.client.base import BaseClient
from shunter.client.watching import countdown
from shunter.errors import InvalidInput, StoreUnavailable
from shunter.model.batch import Batch, BatchSummary
from shunter.store.batches import BatchEnd, Batches

MOST_BATCHES = 100
"""How many batches one list can hold."""

_POLL_SECONDS = 0.2


class BatchWait:
    """The state of one wait for one batch. The caller does the sleeping, so it serves threads and coroutines alike."""

    def __init__(
        self, batches: Batches, batch_id: str, timeout: float | timedelta | None, outage_seconds: float
    ) -> None:
        """The wait survives `outage_seconds` without Redis."""
        self._seconds_left = countdown(timeout)
        self._batch_id = batches.whole_id(batch_id) or batches.get(batch_id).id  # which says that there is none
        self._end = BatchEnd(batches, self._batch_id)
        self._outage_seconds = outage_seconds
        self._last_read = time.monotonic()

    def look(self) -> Batch | None:
        """The batch, if it has ended."""
        try:
            batch = self._end.look()
        except StoreUnavailable:
            if self._seconds_left() == 0 or time.monotonic() - self._last_read > self._outage_seconds:
                raise
            return None
        self._last_read = time.monotonic()
        return batch

    def pause_seconds(self) -> float:
        """How long to sleep. Raises `TimeoutError` when the wait is over."""
        left = self._seconds_left()
        if left == 0:
            raise TimeoutError(f"Batch {self._batch_id} has not ended")
        return min(left or _POLL_SECONDS, _POLL_SECONDS)


class BatchMethods(BaseClient):
    """None of these reads a job's prompt, result or patch, or needs the archive."""

    def batch(self, batch_id: str) -> Batch:
        """The batch that a job's `batch` names, as it is now. Raises `JobNotFound` if there is none."""
        return self._store.batches.get(batch_id)

    def batches(self, *, limit: int = 20) -> list[BatchSummary]:
        """The newest batches, without their jobs' ids."""
        if not 1 <= limit <= MOST_BATCHES:
            raise InvalidInput(f"A list holds 1 to {MOST_BATCHES} batches, not {limit}")
        return self._store.batches.recent(limit)

    def wait_batch(self, batch_id: str, timeout: float | timedelta | None = None) -> Batch:
        """Returns the batch once all of its jobs have ended, however they ended. Raises `TimeoutError` otherwise."""
        wait = self._batch_wait(batch_id, timeout)
        while True:
            batch = wait.look()
            if batch:
                return batch
            time.sleep(wait.pause_seconds())

    def _batch_wait(self, batch_id: str, timeout: float | timedelta | None) -> BatchWait:
        return BatchWait(self._store.batches, batch_id, timeout, self.settings.outage_seconds)
