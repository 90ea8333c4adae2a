"""`Client`'s methods that are about the fleet as a whole: its backends, workers and failures."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from shunter.client.base import caller_name
from shunter.client.filters import Moment, to_time
from shunter.client.findings import (
    RECENT,
    RECENT_FAILED_PUBLICATIONS,
    RECENT_LOST_WEBHOOKS,
    Finding,
    about_publishing,
    about_unsupported_options,
    findings,
)
from shunter.client.hosts import with_health
from shunter.client.pools import pool_status
from shunter.client.reading import ReadingMethods
from shunter.client.tenant_view import as_seen_by
from shunter.errors import unknown_name
from shunter.model.failures import naming_backend
from shunter.model.fleet import BackendStatus, ErrorGroup, Overview, WorkerInfo
from shunter.model.pools import backends_of
from shunter.model.triage import FailureGroup
from shunter.store.notifications import Notifications
from shunter.submission.tenant_limits import limits_of

_SCHEDULES_NAMED = 3


class FleetMethods(ReadingMethods):
    """Only `pause` and `resume` change anything."""

    def backends(self) -> list[BackendStatus]:
        """Every backend that a job may name, then every pool, with whether it takes jobs now and why not."""
        known_names = self._intake.known_names.get(fresh=True)
        statuses = self._store.fleet.backends(backends_of(known_names.backends, known_names.pools))
        by_name = {status.name: status for status in statuses if status.name not in known_names.pools}
        pools = [
            pool_status(name, [by_name[member] for member in members])
            for name, members in sorted(known_names.pools.items())
        ]
        return [*by_name.values(), *pools]

    def pause(self, backend: str, *, by: str | None = None) -> BackendStatus:
        """Stops new attempts on a backend or on each member of a pool, across the fleet. Running ones go on."""
        for member in self._status(backend).members or (backend,):
            self._store.fleet.pause(member, f"Paused by {caller_name(by)}")
        return self._status(backend)

    def resume(self, backend: str, *, pause_only: bool = False) -> BackendStatus:
        """Opens a backend or a pool's members now, whether it was paused, or closed for the fleet or on some hosts.

        `pause_only` ends only a pause, so a backend that is also closed stays so until it is due to reopen.
        """
        members = self._status(backend).members
        for member in members or (backend,):
            self._store.fleet.resume(member, pause_only=pause_only)
        if members:
            return self._status(backend)
        return self._store.fleet.backend(backend)  # one that no worker names is listed only while it is paused

    def now(self) -> datetime:
        """The time on Redis's clock, which every time of a job is on."""
        return datetime.fromtimestamp(self._store.fleet.clock_seconds(), UTC)

    def failures(self, *, since: Moment = RECENT) -> list[FailureGroup]:
        """The unacknowledged jobs that failed since then, by the cause that ended them, commonest first."""
        causes = self._store.index.unacknowledged(to_time(since) or datetime.now(UTC))
        counts = {latest_id: count for count, latest_id in causes}
        groups = []
        for job in self._store.jobs.summaries(list(counts)):
            if job.error:  # it may have been retried since it was counted
                hint = naming_backend(job.error.hint, job.backend)
                groups.append(FailureGroup(failed_as=job.error.category, count=counts[job.id], example=job, hint=hint))
        return sorted(groups, key=lambda group: (-group.count, group.failed_as))

    def errors(self, *, since: Moment = timedelta(days=1)) -> list[ErrorGroup]:
        """Failed attempts by category and backend, commonest first. `since` is rounded down to the hour."""
        return self._store.fleet.errors(to_time(since) or datetime.now(UTC))

    def workers(self) -> list[WorkerInfo]:
        """The workers that are alive, each with what it cannot serve and why."""
        alive, _latest = self._store.fleet.workers()
        workers = with_health(alive)
        if self._tenant is None:
            return workers
        limits = limits_of(self._tenant, self._intake.known_names.get(fresh=True))
        return [as_seen_by(worker, self._tenant, limits) for worker in workers]

    def overview(self) -> Overview:
        """Jobs by state, queue depths, and the counters behind the metrics."""
        return self._store.fleet.overview()

    def findings(self) -> list[Finding]:
        """What needs an operator's attention, the worst first, each with advice. Empty when all is well."""
        return self._findings_in(self.overview(), self.workers(), self.backends())

    def _findings_in(
        self, overview: Overview, workers: Sequence[WorkerInfo], backends: Sequence[BackendStatus]
    ) -> list[Finding]:
        """`findings`, for a caller that shows these too and need not read them twice."""
        failing_receivers = []
        if self._tenant is None:  # notifications go to the fleet's operator
            failing_receivers = Notifications(self._store.database).failing()
        return findings(
            overview,
            workers,
            backends,
            failures=self.failures(),
            failed_webhooks=self.count(**RECENT_LOST_WEBHOOKS).jobs,
            about_jobs=[*self._about_unsupported_options(), *self._about_publishing(overview)],
            spent_tenants=self._store.fleet.spent_tenants(),
            failing_receivers=failing_receivers,
            schedule_errors=self._store.schedules.first_errors(_SCHEDULES_NAMED),
        )

    def _about_unsupported_options(self) -> list[Finding]:
        held = {first_id: count for count, first_id in self._store.fleet.unsupported()}
        return [about_unsupported_options(held[job.id], job) for job in self._store.jobs.summaries(list(held))]

    def _about_publishing(self, overview: Overview) -> list[Finding]:
        failed = self.count(**RECENT_FAILED_PUBLICATIONS).jobs
        newest_failed = self.summaries(limit=1, **RECENT_FAILED_PUBLICATIONS) if failed else []
        oldest_pending = self._store.jobs.summaries(self.ids(waiting="publication")[-1:])
        return about_publishing(overview, failed, newest_failed, oldest_pending)

    def _status(self, backend: str) -> BackendStatus:
        known = {status.name: status for status in self.backends()}
        if backend not in known:
            raise unknown_name("backend", backend, known)
        return known[backend]
