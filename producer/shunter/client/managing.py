"""`Client`'s methods that change stored jobs, one at a time or many at once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from shunter.client import bulk
from shunter.client.base import caller_name
from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters
from shunter.client.fleet import FleetMethods
from shunter.errors import Conflict
from shunter.model.job import Job, State
from shunter.model.summary import JobSummary
from shunter.submission.features import check_features
from shunter.submission.intake import check_chain
from shunter.submission.request import JobRequest

CANCEL_SECONDS = 5
"""How long `cancel` waits for a running job's agent to be gone."""

# Waiting jobs go first, so that they end as cancelled and not because the job before them did.
_CANCELLABLE_STATES = (State.WAITING, State.QUEUED, State.RUNNING)
_RETRYABLE_STATES = (State.FAILED, State.CANCELLED)


class ManagingMethods(FleetMethods):
    """Each records in the job's history who asked."""

    def approve(self, job_id: str, *, by: str | None = None) -> Job:
        """Lets a job start, or be published: whichever it waits for. Raises `Conflict` if it waits for neither."""
        job = self.summary(job_id)
        self._store.jobs.approve(job, caller_name(by))
        return self.get(job.id)

    def cancel(self, job_id: str, *, by: str | None = None, wait: bool = True) -> Job:
        """Cancels a job, and leaves an ended one as it is.

        A running job is `cancelled` only once its agent is gone. `wait` allows a few seconds for that.
        """
        job = self._ask_to_stop(job_id, by)
        if wait:
            self._wait_for_cancel(job)
        return self.get(job.id)

    def cancel_many(
        self,
        ids: Iterable[str] | None = None,
        *,
        by: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Cancels the jobs in `ids`, or else those that `cancellable_ids` gives for the filters.

        With neither, that is every unfinished job. `progress` is called with 1 after each job.
        """
        chosen = self.cancellable_ids(**filters) if ids is None else bulk.given_ids(ids, filters)

        def ask_to_stop(job_id: str) -> JobSummary:
            return self._ask_to_stop(job_id, by)

        # All are asked before any is waited for, so that their agents stop together.
        outcome = bulk.act_on_each(chosen, ask_to_stop, done="cancelled", progress=progress)
        if not wait:
            return outcome
        return replace(outcome, jobs=tuple(self._wait_for_cancel(job) for job in outcome.jobs))

    def cancellable_ids(self, **filters: Unpack[Filters]) -> list[str]:
        """The unfinished jobs that match, in the order in which `cancel_many` would take them. Changes nothing."""
        return bulk.choose(self, filters, allowed_states=_CANCELLABLE_STATES, default_states=_CANCELLABLE_STATES)

    def retry(self, job_id: str, *, chain: str | Sequence[str] | None = None, by: str | None = None) -> Job:
        """Runs a failed or cancelled job again under the same id, and resumes the jobs that it had stopped.

        `chain` replaces the job's own.
        """
        job = self.get(job_id)  # whole, so that a job which cannot be read back from the archive is refused
        return self.get(self._retry(job, chain, by).id)

    def retry_many(
        self,
        ids: Iterable[str] | None = None,
        *,
        chain: str | Sequence[str] | None = None,
        by: str | None = None,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Retries the jobs in `ids`, or else those that `retryable_ids` gives for the filters.

        With neither, that is every failed job. `progress` is called with 1 after each job.
        """
        chosen = self.retryable_ids(**filters) if ids is None else bulk.given_ids(ids, filters)

        def retry(job_id: str) -> JobSummary:
            return self._retry(self.summary(job_id), chain, by)

        return bulk.act_on_each(chosen, retry, done="retried", progress=progress)

    def retryable_ids(self, **filters: Unpack[Filters]) -> list[str]:
        """The failed jobs that match, in the order in which `retry_many` would take them. Changes nothing.

        Someone meant a cancelled job to stop, so those are chosen only by `state="cancelled"`.
        """
        ids = bulk.choose(self, filters, allowed_states=_RETRYABLE_STATES, default_states=[State.FAILED])
        ids.reverse()  # oldest first, because retrying a job resumes the jobs after it
        return ids

    def _ask_to_stop(self, job_id: str, by: str | None) -> JobSummary:
        return self._store.jobs.cancel(self.summary(job_id).id, f"Cancelled by {caller_name(by)}")

    def _wait_for_cancel(self, job: JobSummary) -> JobSummary:
        if job.ended:
            return job
        with suppress(TimeoutError):
            self.wait(job.id, CANCEL_SECONDS)
        return self.summary(job.id)

    def _retry(self, job: Job | JobSummary, chain: str | Sequence[str] | None, by: str | None) -> JobSummary:
        detail = f"by {caller_name(by)}"
        new_chain = JobRequest.parse({"prompt": "", "chain": chain}).chain or ()
        if new_chain:
            check_chain(new_chain, self._intake.known_names.get(job.queue, fresh=True))
            detail += f", on {', '.join(new_chain)}"
        self._check_repo_is_served(job)
        if job.features:
            check_features(job.features, job.queue, self.workers())
        return self._store.jobs.retry(job, detail, new_chain)

    def _check_repo_is_served(self, job: Job | JobSummary) -> None:
        """Refuses a job on a repository that a command gave by its path, if the workers here would never take it.

        With no lasting worker, every job waits for a command to run it, and so may this one.
        """
        if not job.repo or not Path(job.repo).is_absolute() or job.repo in self.settings.repos:
            return
        workers = self.workers()
        if job.state not in _RETRYABLE_STATES or any(job.repo in worker.catalog.repos for worker in workers):
            return
        if any(not worker.private for worker in workers):
            raise Conflict(
                f"Job {job.id} works on the folder {job.repo}, which only the command that gave it could use",
                hint=f"Run `shunter retry {job.id} --wait` on that machine.",
            )
