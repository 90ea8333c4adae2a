"""`Client`'s methods that only the dashboard's page of a job needs."""

from dataclasses import dataclass
from datetime import datetime

from shunter.client.deleting import DeletingMethods
from shunter.client.managing import ManagingMethods
from shunter.errors import Conflict, InvalidInput
from shunter.model.job import Job
from shunter.model.step_runs import StepRun
from shunter.model.summary import JobSummary
from shunter.store.triage import RetryTerms

_MOST_NEIGHBOURS = 12


@dataclass(frozen=True)
class Neighbours:
    """The first few of the jobs on one side of a job, oldest first."""

    jobs: tuple[JobSummary, ...]
    has_more: bool
    """There may be others."""
    removed: tuple[str, ...] = ()
    """The ids of those that are no longer stored."""


@dataclass(frozen=True)
class RetryObstacle:
    """Why a failed or cancelled job would be refused a retry."""

    message: str
    hint: str | None = None
    retry_instead: JobSummary | None = None
    """The earlier job whose failure is the cause. This one resumes when that one is retried."""


@dataclass(frozen=True)
class Surroundings:
    """What other jobs and the fleet mean for one job, at this moment."""

    before: Neighbours
    """Those that it comes after, refers to or follows."""
    after: Neighbours
    """Those that come after it, refer to it or follow it."""
    retry_obstacle: RetryObstacle | None
    """None too if it has no error, and so nothing to retry."""
    is_deletable: bool
    has_batch_page: bool
    """False for a tenant whose job shares its batch with other people's."""


class StoryMethods(ManagingMethods, DeletingMethods):
    """They are not public, so they may change with the page."""

    def _retry_as_of(
        self, job_id: str, as_of: datetime | None, by: str | None, *, chain: str = "", chain_dependents: bool = False
    ) -> JobSummary:
        """Like `retry`, but it raises `Conflict` if the job has failed anew since `as_of`."""
        return self._retry(self.get(job_id), chain or None, by, RetryTerms(as_of, chain_dependents))

    def _steps_up_to(self, job_id: str, attempt: int, cursor: str | None, limit: int) -> StepRun:
        """See `Steps.up_to`."""
        return self._store.steps.up_to(self.summary(job_id), attempt, cursor, limit)

    def _surroundings(self, job: Job) -> Surroundings:
        """The job must have been read through this client."""
        dependent_ids = self._store.graphs.dependents(job.id, _MOST_NEIGHBOURS + 1)
        return Surroundings(
            before=self._neighbours(list(dict.fromkeys(job.upstream_ids))),
            after=self._neighbours(dependent_ids),
            retry_obstacle=self._retry_obstacle(job) if job.error else None,
            is_deletable=job.ended and self._is_deletable(job),
            has_batch_page=bool(job.batch and self._store.batches.whole_id(job.batch)),
        )

    def _neighbours(self, ids: list[str]) -> Neighbours:
        first_ids = ids[:_MOST_NEIGHBOURS]
        jobs = sorted(self._store.jobs.summaries(first_ids), key=lambda job: job.created_at)
        found = {job.id for job in jobs}
        removed = tuple(job_id for job_id in first_ids if job_id not in found)
        return Neighbours(tuple(jobs), len(ids) > len(first_ids), removed)

    def _retry_obstacle(self, job: Job) -> RetryObstacle | None:
        cause_id = self._store.graphs.to_retry([job.id]).get(job.id)
        if cause_id != job.id:
            causes = self._store.jobs.summaries([cause_id] if cause_id else [])
            if not causes:
                return RetryObstacle("A job that it needs has been deleted", "Submit the work again.")
            return RetryObstacle("It cannot run until an earlier job has succeeded", retry_instead=causes[0])
        try:
            self._check_can_run_again(job)
        except (Conflict, InvalidInput) as refusal:
            return RetryObstacle(refusal.message, refusal.hint)
        return None

    def _is_deletable(self, job: Job) -> bool:
        try:
            self.delete(job.id, dry_run=True)
        except Conflict:
            return False
        return True
