"""`Client`'s methods for builds. What they need is imported on use, because most callers never load a tracker."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from shunter.client.managing import ManagingMethods
from shunter.client.watching import countdown
from shunter.errors import Conflict, JobNotFound
from shunter.model.build import Build, BuildPart
from shunter.store.triage import RetryTerms

if TYPE_CHECKING:
    from shunter.building.plan import Plan
    from shunter.building.request import TrackerSource
    from shunter.building.waiting import BuildWait


class BuildingMethods(ManagingMethods):
    """A build's jobs are all stored at once, so it goes on whether or not anyone waits for it."""

    def build(
        self,
        /,
        tracker: TrackerSource,
        repo: str,
        *,
        dry_run: bool = False,
        wait: bool = True,
        wait_timeout: float | timedelta | None = None,
        progress: Callable[[Build], object] | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Build:
        """Builds a tracker's unfinished features, and merges them into one verified patch. Options are `submit`'s.

        `tracker` is a path, to which statuses are written, or a tracker. Called again, it attaches to the same build,
        retries what failed, and builds again what was edited. `max_cost_usd` and `max_tokens` cover the whole build.
        `dry_run` only gives the plan. `progress` is called with the build a few times a second, and
        `wait_timeout` bounds the wait, as in `wait`.
        """
        if dry_run:
            return self._plan_build(tracker, repo, options)
        waiting = self._start_build(tracker, repo, options, wait_timeout, by)
        while True:
            if progress:
                progress(waiting.build)
            if waiting.build.ended or not wait:
                return waiting.build
            time.sleep(waiting.pause_seconds())
            waiting.look()

    def get_build(self, build_id: str) -> Build:
        """The latest run of the build with this id, which is its batch's. Raises `JobNotFound` if there is none."""
        from shunter.building.report import read_report

        batch = self._store.batches.get(build_id)
        part = BuildPart.of(self.get(batch.job_ids[-1]))
        if part is None or not part.features:
            raise JobNotFound(f"Batch {batch.id} is no build, or its last job is gone", code="build_not_found")
        return read_report(self._store, batch.id, part.features, batch.job_ids[-1])

    def _plan_build(self, tracker: TrackerSource, repo: str, options: dict[str, Any]) -> Build:
        from shunter.building.plan import Planner
        from shunter.building.report import dry_run_report
        from shunter.building.request import BuildRequest

        return dry_run_report(Planner(self._intake, BuildRequest.parse(tracker, repo, options)).plan())

    def _start_build(
        self,
        tracker: TrackerSource,
        repo: str,
        options: dict[str, Any],
        timeout: float | timedelta | None,
        by: str | None,
    ) -> BuildWait:
        from shunter.building.plan import Planner
        from shunter.building.request import BuildRequest
        from shunter.building.waiting import BuildWait
        from shunter.tracker.file import check_writable

        seconds_left = countdown(timeout)
        request = BuildRequest.parse(tracker, repo, options)
        if request.path:
            check_writable(request.path.resolve())
        plan = Planner(self._intake, request).plan()
        if plan.last_job_id:
            self._store.builds.set_caps(plan.batch.id, request.checked.max_tokens, request.checked.max_cost_usd)
        self._carry_out(plan, by)
        return BuildWait(self._store, request, plan, seconds_left, self.settings.outage_seconds)

    def _carry_out(self, plan: Plan, by: str | None) -> None:
        """Retries come before new jobs, which would otherwise fail at once for want of a dependency."""
        for job in plan.outdated:
            self._ask_to_stop(job.id, by)
        for job in plan.kept:
            latest = self.summary(job.id)  # retrying one job resumes those that it had stopped
            if not latest.error:
                continue
            try:
                self._retry(latest, None, by, RetryTerms())
            except Conflict:
                # Another caller was quicker, or a job before it has failed again already.
                if self.summary(job.id).error and not job.after:
                    raise
        self._intake.submit_all(plan.new)
