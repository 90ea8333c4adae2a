"""Every worker sweeps: it re-sends what is lost or due, and settles the attempts of workers that are gone."""

import random
import time
from collections.abc import Callable

import structlog

from shunter.model import clock
from shunter.model.failures import Category, Failure
from shunter.settings.sections import Settings
from shunter.store.worker_side.leases import Lease, Leases
from shunter_worker import policy

log = structlog.get_logger()


class Sweeper:
    """While Redis is away, live workers cannot renew. So after any gap in its sweeps, it gives them a lease to return.

    Gaps are measured on Redis's clock, as leases are, which also covers a stalled Redis and a host that slept.
    """

    def __init__(
        self,
        settings: Settings,
        leases: Leases,
        redis_uptime_seconds: float,
        worker_name: str,
        read_detours: Callable[[list[str]], object],
    ) -> None:
        """`read_detours` is told after each sweep which detours this worker is to take jobs from."""
        self._worker_name = worker_name
        self._read_detours = read_detours
        self._settings = settings
        self._leases = leases
        self._gap_seconds = max(settings.lease_seconds / 3, 0.6)
        """A pause between sweeps that is this long may have been an outage."""
        self._first_grace_seconds = max(settings.lease_seconds - redis_uptime_seconds, self._gap_seconds)
        """A new worker has seen no gap, but a Redis that has only just started was away too."""
        self._swept_at = 0.0
        self._grace_until = 0.0

    def sweep(self) -> bool:
        """Looks at a batch of the jobs whose moment has come, and says whether more are due."""
        gap_at = self._swept_at + self._gap_seconds
        take_over_before = 0.0
        if self._swept_at > self._grace_until:
            take_over_before = gap_at  # this very call may turn out to follow a gap
        asked_at = time.monotonic()
        sweep = self._leases.sweep(take_over_before=take_over_before, worker=self._worker_name)
        clock.follow(sweep.at, asked_at)
        self._read_detours(sweep.detours)

        if not self._swept_at:
            self._grace_until = sweep.at + self._first_grace_seconds
        elif sweep.at >= gap_at:
            self._grace_until = sweep.at + self._settings.lease_seconds
        self._swept_at = sweep.at

        for lease in sweep.expired:
            self._settle(lease)
        return sweep.more

    def purge(self, *, private: bool) -> bool:
        """Removes a batch of the jobs that are past their retention, and says whether there are more.

        A `private` worker has the settings of one command's folder, so it never shortens the store's retention.
        """
        seconds = self._settings.retention_days * 86400
        default_seconds = Settings.model_fields["retention_days"].default * 86400
        agreed_seconds = self._leases.agree_retention(seconds, may_shorten=not private, default_seconds=default_seconds)
        return self._leases.purge(agreed_seconds)

    def _settle(self, lease: Lease) -> None:
        """Records the attempt of a worker that is gone, as that worker would have recorded a failure."""
        now = max(clock.now(), lease.attempt.started_at)
        failure = Failure.of(Category.WORKER_LOST, f"Worker {lease.attempt.worker} stopped renewing its lease")
        attempt = lease.attempt.model_copy(update={"error": failure, "ended_at": now})
        verdict = policy.decide(lease.job, [*lease.earlier, attempt], lease.route, self._settings, now, random.random())
        recorded = self._leases.record(lease, attempt, verdict, agent_gone=False)
        if recorded:
            context = {"job_id": lease.job.id, "attempt": attempt.number, "backend": attempt.backend}
            log.warning("worker_lost", **context, lost=attempt.worker, state=recorded.state)
