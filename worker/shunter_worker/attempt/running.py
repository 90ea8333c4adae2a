"""The leases that this worker holds: renewing them, shipping their logs, and telling their attempts when to stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from shunter.errors import StoreUnavailable
from shunter.model.failures import Category, Failure
from shunter.store.worker_side.leases import Lease, Leases
from shunter_worker.attempt.output_log import Transcript

_CANCELLED = Failure.of(Category.CANCELLED, "The job was cancelled")
_LOST = Failure.of(Category.WORKER_LOST, "The lease passed to another worker")
_EXPIRED = Failure.of(Category.EXPIRED, "The deadline passed while the agent was running")


class RunningAttempt:
    """One running attempt."""

    def __init__(self, lease: Lease, transcript: Transcript, asked_at: float) -> None:
        self.lease = lease
        self.transcript = transcript
        self.confirmed_at = asked_at
        """When the worker sent the latest request that Redis answered with "the lease is yours"."""
        self._claimed = time.monotonic()
        self._seconds_left = (lease.job.deadline_at - lease.attempt.started_at).total_seconds()
        self._stop: Failure | None = None

    def now(self) -> datetime:
        """The time on Redis's clock, so that a worker's own clock does not matter."""
        return self.lease.attempt.started_at + timedelta(seconds=time.monotonic() - self._claimed)

    def stop(self, reason: Failure) -> None:
        self._stop = self._stop or reason

    def stopped(self) -> Failure | None:
        """Why the attempt must end now, if it must."""
        if time.monotonic() - self._claimed > self._seconds_left:
            self.stop(_EXPIRED)
        return self._stop

    def await_confirmation(self, within_seconds: float) -> None:
        """After a freeze or an outage the job may be another's, so find out before paying for an agent."""
        while time.monotonic() - self.confirmed_at > within_seconds and not self.stopped():
            time.sleep(0.05)


class RunningAttempts:
    def __init__(self, leases: Leases, outage_seconds: float) -> None:
        self._leases = leases
        self._outage_seconds = outage_seconds
        self._lock = threading.Lock()
        self._held: set[RunningAttempt] = set()
        self._last_contact = time.monotonic()

    @contextmanager
    def holding(self, hold: RunningAttempt) -> Iterator[None]:
        with self._lock:
            self._held.add(hold)
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(hold)

    def all(self) -> list[RunningAttempt]:
        with self._lock:
            return list(self._held)

    def renew(self) -> None:
        holds, asked_at = self.all(), time.monotonic()
        try:
            standings = self._leases.renew([hold.lease for hold in holds]) if holds else []
        except StoreUnavailable:
            if time.monotonic() - self._last_contact > self._outage_seconds:
                message = f"Redis was unreachable for more than {self._outage_seconds:g} s"
                for hold in holds:
                    hold.stop(Failure.of(Category.INTERRUPTED, message, hint="Check the worker's route to Redis."))
            raise
        self._last_contact = time.monotonic()
        for hold, standing in zip(holds, standings, strict=True):
            if standing == "held":
                hold.confirmed_at = asked_at
            else:
                hold.stop(_CANCELLED if standing == "cancel" else _LOST)

    def ship_logs(self) -> None:
        for hold in self.all():
            if pieces := hold.transcript.unsent():
                self._leases.append_log(hold.lease, pieces)
                hold.transcript.sent(len(pieces))
