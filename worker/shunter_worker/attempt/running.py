"""The leases that this worker holds: renewing them, shipping their logs, and telling their attempts when to stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from shunter.errors import StoreUnavailable
from shunter.model.failures import Category, Failure
from shunter.store.worker_side.leases import Lease, Leases
from shunter_worker.attempt.output_log import OutputLog
from shunter_worker.attempt.progress import AttemptProgress
from shunter_worker.attempt.step_log import StepLog
from shunter_worker.checkpoints.checkpoint import Manifest

_CANCELLED = Failure.of(Category.CANCELLED, "The job was cancelled")
_LOST = Failure.of(Category.WORKER_LOST, "The lease passed to another worker")
_EXPIRED = Failure.of(Category.EXPIRED, "The deadline passed while the agent was running")


class RunningAttempt:
    """The part of an attempt that other threads see. `asked_at` is when the claim was sent, on the monotonic clock."""

    def __init__(self, lease: Lease, output: OutputLog, asked_at: float) -> None:
        self.lease = lease
        self.output = output
        self.progress = AttemptProgress()
        self.steps: StepLog | None = None
        """None while the attempt's steps are just the lines of its output, which are not stored twice."""
        self.resumed: Manifest | None = None
        """Of the session that it goes on with, if any. Its `advanced_in` is kept up to date."""
        self.confirmed_at = asked_at
        """When the worker sent the latest request that Redis answered with "the lease is yours"."""
        self._claimed_at = time.monotonic()
        self._seconds_to_deadline = (lease.job.deadline_at - lease.attempt.started_at).total_seconds()
        self._stop_reason: Failure | None = None

    def now(self) -> datetime:
        """The time on Redis's clock, so that a worker's own clock does not matter."""
        return self.lease.attempt.started_at + timedelta(seconds=self._elapsed_seconds())

    def stop(self, reason: Failure) -> None:
        """Asks the attempt to end. The first reason stands."""
        if self._stop_reason is None:
            self._stop_reason = reason

    def stop_reason(self) -> Failure | None:
        """Why the attempt must end now, if it must."""
        if self._elapsed_seconds() > self._seconds_to_deadline:
            self.stop(_EXPIRED)
        return self._stop_reason

    def should_stop(self) -> bool:
        """Whether the attempt must end now."""
        return self.stop_reason() is not None

    def await_confirmation(self, within_seconds: float) -> None:
        """Waits until the lease was confirmed that recently, or the attempt must stop.

        After a freeze or an outage the job may be another worker's, so find out before paying for an agent.
        """
        while time.monotonic() - self.confirmed_at > within_seconds and not self.should_stop():
            time.sleep(0.05)

    def _elapsed_seconds(self) -> float:
        return time.monotonic() - self._claimed_at


class RunningAttempts:
    """All of a worker's running attempts. They are stopped if Redis is away for more than `outage_seconds`."""

    def __init__(self, leases: Leases, outage_seconds: float) -> None:
        self._leases = leases
        self._outage_seconds = outage_seconds
        self._lock = threading.Lock()
        self._attempts: set[RunningAttempt] = set()
        self._claims: set[tuple[str, str]] = set()
        self._last_contact_at = time.monotonic()

    @contextmanager
    def claiming(self, job_id: str, token: str) -> Iterator[None]:
        """Has a lease renewed while its claim's reply arrives: a large record on a slow link can outlast it."""
        with self._lock:
            self._claims.add((job_id, token))
        try:
            yield
        finally:
            with self._lock:
                self._claims.remove((job_id, token))

    @contextmanager
    def renewing(self, attempt: RunningAttempt) -> Iterator[None]:
        """Has the attempt's lease renewed, and its output shipped, until the block ends."""
        with self._lock:
            self._attempts.add(attempt)
        try:
            yield
        finally:
            with self._lock:
                self._attempts.remove(attempt)

    def all(self) -> list[RunningAttempt]:
        """Those that are running at this moment."""
        with self._lock:
            return list(self._attempts)

    def renew(self) -> None:
        """Renews every lease in one request, and stops the attempts whose jobs were cancelled or taken over."""
        attempts = self.all()
        with self._lock:
            claims = list(self._claims)
        asked_at = time.monotonic()
        if not attempts:
            self._last_contact_at = asked_at  # an outage counts only while there is an agent to stop
        if not attempts and not claims:
            return
        try:
            standings = self._leases.renew([attempt.lease for attempt in attempts], claims)
        except StoreUnavailable:
            self._stop_if_outage_is_long(attempts)
            raise
        self._last_contact_at = time.monotonic()
        for attempt, standing in zip(attempts, standings, strict=True):
            if standing == "held":
                attempt.confirmed_at = asked_at
            elif standing == "cancel":
                attempt.stop(_CANCELLED)
            else:
                attempt.stop(_LOST)

    def ship_logs(self) -> None:
        """Sends the store what each attempt has printed, done and spent since the last call."""
        for attempt in self.all():
            attempt.progress.ship(self._leases, attempt.lease)
            pieces = attempt.output.unsent()
            step_log = attempt.steps
            steps = None
            if step_log:
                steps, last_step = step_log.unsent()
            if pieces or steps:
                self._leases.append_log(attempt.lease, pieces, steps)
                attempt.output.mark_sent(len(pieces))
                if step_log:
                    step_log.mark_sent(last_step)

    def _stop_if_outage_is_long(self, attempts: list[RunningAttempt]) -> None:
        if time.monotonic() - self._last_contact_at <= self._outage_seconds:
            return
        message = f"Redis was unreachable for more than {self._outage_seconds:g} s"
        failure = Failure.of(Category.INTERRUPTED, message, hint="Check the worker's route to Redis.")
        for attempt in attempts:
            attempt.stop(failure)
