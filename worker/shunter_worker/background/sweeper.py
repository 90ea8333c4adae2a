"""Every worker sweeps: it re-sends what is lost or due, and settles the attempts of workers that are gone."""

import random
from datetime import UTC, datetime

import structlog

from shunter.model.failures import Category, Failure
from shunter.settings.sections import Settings
from shunter.store.worker_side.leases import Lease, Leases
from shunter_worker import policy

log = structlog.get_logger()


class Sweeper:
    """While Redis is away, live workers cannot renew. So after any gap in its sweeps, it gives them a lease to return.

    Gaps are measured on Redis's clock, as leases are, which also covers a stalled Redis and a host that slept.
    """

    def __init__(self, settings: Settings, leases: Leases, redis_uptime_seconds: float) -> None:
        self._settings = settings
        self._leases = leases
        self._gap_seconds = max(settings.lease_seconds / 3, 0.6)
        self._first_spare_seconds = max(settings.lease_seconds - redis_uptime_seconds, self._gap_seconds)
        self._swept_at = self._spare_until = 0.0

    def sweep(self) -> bool:
        """Returns whether more is due."""
        gap_at = self._swept_at + self._gap_seconds
        sweep = self._leases.sweep(take_over_before=gap_at if self._swept_at > self._spare_until else 0)
        if sweep.at >= gap_at:
            spare_seconds = self._settings.lease_seconds if self._swept_at else self._first_spare_seconds
            self._spare_until = sweep.at + spare_seconds
        self._swept_at = sweep.at
        for lease in sweep.expired:
            self._settle(lease)
        return sweep.more

    def purge(self) -> bool:
        return self._leases.purge(self._settings.retention_days * 86400)

    def _settle(self, lease: Lease) -> None:
        now = max(datetime.now(UTC), lease.attempt.started_at)
        failure = Failure.of(Category.WORKER_LOST, f"Worker {lease.attempt.worker} stopped renewing its lease")
        attempt = lease.attempt.model_copy(update={"error": failure, "ended_at": now})
        verdict = policy.decide(lease.job, [*lease.earlier, attempt], lease.route, self._settings, now, random.random())
        if recorded := self._leases.record(lease, attempt, verdict):
            context = {"job_id": lease.job.id, "attempt": attempt.number, "backend": attempt.backend}
            log.warning("worker_lost", **context, lost=attempt.worker, state=recorded.state)
