"""Every worker sweeps: it re-sends what is lost or due, and settles the attempts of workers that are gone."""

import random
import time
from datetime import UTC, datetime

import structlog

from shunter.failures import Category, Failure
from shunter.settings import Settings
from shunter.store.leases import Lease, Leases
from shunter_worker import policy

log = structlog.get_logger()


class Sweeper:
    def __init__(self, settings: Settings, leases: Leases, redis_uptime_seconds: float) -> None:
        self._settings = settings
        self._leases = leases
        self._last_sweep = time.monotonic()
        self._spare_until = self._last_sweep + settings.lease_seconds - redis_uptime_seconds

    def sweep(self) -> bool:
        """Returns whether more is due."""
        now, lease_seconds = time.monotonic(), self._settings.lease_seconds
        if now - self._last_sweep > max(lease_seconds / 3, 0.6):
            # Redis was away, so live workers could not renew either. They get one lease to come back.
            self._spare_until = now + lease_seconds
        expired, more = self._leases.sweep(take_over=now >= self._spare_until)
        self._last_sweep = now
        for lease in expired:
            self._settle(lease)
        return more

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
