"""`Client`'s methods that are about the fleet as a whole: its backends, workers, failures and spending."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from shunter.client.base import caller_name
from shunter.client.filters import Moment, to_time
from shunter.client.findings import (
    RECENT_FAILED_JOBS,
    RECENT_FAILED_PUBLICATIONS,
    RECENT_LOST_WEBHOOKS,
    Finding,
    about_publishing,
    findings,
)
from shunter.client.hosts import with_health
from shunter.client.reading import ReadingMethods
from shunter.client.usage import summed
from shunter.errors import unknown_name
from shunter.model.fleet import BackendStatus, ErrorGroup, Overview, UsageRow, WorkerInfo

_SCHEDULES_NAMED = 3


class FleetMethods(ReadingMethods):
    """Only `pause` and `resume` change anything."""

    def backends(self) -> list[BackendStatus]:
        """Every backend that a job may name, with whether it takes jobs now and why not."""
        known_names = self._intake.known_names.get(fresh=True)
        return self._store.fleet.backends(known_names.backends)

    def pause(self, backend: str, *, by: str | None = None) -> BackendStatus:
        """Stops new attempts on a backend, across the fleet. Running ones go on."""
        self._check_backend(backend)
        self._store.fleet.pause(backend, f"Paused by {caller_name(by)}")
        return self._store.fleet.backend(backend)

    def resume(self, backend: str) -> BackendStatus:
        """Opens a backend now, whether it was paused, or closed for the fleet or on some hosts."""
        self._check_backend(backend)
        self._store.fleet.resume(backend)
        return self._store.fleet.backend(backend)

    def errors(self, *, since: Moment = timedelta(days=1)) -> list[ErrorGroup]:
        """Failures by category and backend, commonest first. `since` is rounded down to the hour."""
        return self._store.fleet.errors(to_time(since) or datetime.now(UTC))

    def usage(self, *, since: Moment = timedelta(days=7), by: Sequence[str] = ("backend",)) -> list[UsageRow]:
        """Tokens and cost, summed by any of `backend`, `day` and `tag`. `since` is rounded down to the UTC day."""
        rows = self._store.fleet.usage(to_time(since) or datetime.now(UTC))
        return summed(rows, by)

    def workers(self) -> list[WorkerInfo]:
        """The workers that are alive, each with what it cannot serve and why."""
        alive, _latest = self._store.fleet.workers()
        return with_health(alive)

    def overview(self) -> Overview:
        """Jobs by state, queue depths, and the counters behind the metrics."""
        return self._store.fleet.overview()

    def findings(self) -> list[Finding]:
        """What needs an operator's attention, the worst first, each with advice. Empty when all is well."""
        failed_ids = self.ids(**RECENT_FAILED_JOBS)
        newest_failed = self._store.jobs.summaries(failed_ids[:1])
        overview = self.overview()
        return findings(
            overview,
            self.workers(),
            self.backends(),
            failed=len(failed_ids),
            newest_failed=next(iter(newest_failed), None),
            failed_webhooks=len(self.ids(**RECENT_LOST_WEBHOOKS)),
            publishing=self._about_publishing(overview),
            schedule_errors=self._store.schedules.first_errors(_SCHEDULES_NAMED),
        )

    def _about_publishing(self, overview: Overview) -> list[Finding]:
        failed_ids = self.ids(**RECENT_FAILED_PUBLICATIONS)
        newest_failed = self._store.jobs.summaries(failed_ids[:1])
        oldest_pending = self._store.jobs.summaries(self.ids(waiting="publication")[-1:])
        return about_publishing(overview, len(failed_ids), newest_failed, oldest_pending)

    def _check_backend(self, backend: str) -> None:
        known = [status.name for status in self.backends()]
        if backend not in known:
            raise unknown_name("backend", backend, known)
