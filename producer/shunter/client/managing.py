"""`Client`'s methods that change stored jobs, one at a time or many at once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Unpack

from shunter.client import bulk
from shunter.client.base import caller_name
from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters
from shunter.client.fleet import FleetMethods
from shunter.errors import Conflict, InvalidInput, JobNotFound
from shunter.model.job import Job, State
from shunter.model.summary import JobSummary
from shunter.store.triage import BulkRetry, RetryTerms
from shunter.submission.features import check_features
from shunter.submission.intake import check_chain
from shunter.submission.request import JobRequest
from shunter.submission.tenant_limits import check_limits, limits_of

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

    def retry(
        self,
        job_id: str,
        *,
        chain: str | Sequence[str] | None = None,
        chain_dependents: bool = False,
        by: str | None = None,
    ) -> Job:
        """Runs a failed or cancelled job again under the same id, and resumes the jobs that it had stopped.

        `chain` replaces the job's own, and with `chain_dependents` also those of the jobs after it.
        """
        job = self.get(job_id)  # whole, so that a job which cannot be read back from the archive is refused
        return self.get(self._retry(job, chain, by, RetryTerms(chain_dependents=chain_dependents)).id)

    def retry_many(
        self,
        ids: Iterable[str] | None = None,
        *,
        chain: str | Sequence[str] | None = None,
        chain_dependents: bool = False,
        by: str | None = None,
        as_of: datetime | None = None,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Retries the jobs in `ids`, or else those that `retryable_ids` gives for the filters.

        With neither, that is every failed job. A job that ended after `as_of` is skipped: pass what `now` gave when
        the jobs were counted, and no failure is retried twice. `progress` is called with 1 after each job.
        """
        chosen = self.retryable_ids(**filters) if ids is None else self._whole_ids(bulk.given_ids(ids, filters))
        run = BulkRetry(self._store.database)
        terms = RetryTerms(as_of or self.now(), chain_dependents, run.name)
        if chain:
            run.note_chosen(chosen)

        def retry(job_id: str) -> JobSummary:
            return self._retry(self.summary(job_id), chain, by, terms)

        try:
            outcome = bulk.act_on_each(chosen, retry, done="retried", progress=progress)
        except InvalidInput:
            run.finish()
            raise
        return self._with_resumed(outcome, run.finish())

    def _whole_ids(self, ids: Sequence[str]) -> list[str]:
        """Each job once. An id that names none stays as it is, to be reported in its turn."""
        whole_ids = []
        for job_id in ids:
            try:
                whole_ids.append(self.summary(job_id).id)
            except JobNotFound:
                whole_ids.append(job_id)
        return list(dict.fromkeys(whole_ids))

    def _with_resumed(self, outcome: BulkOutcome, resumed: set[str]) -> BulkOutcome:
        """A chosen job that resumed along with the one before it was retried, and not skipped."""
        along = self._store.jobs.summaries([job_id for job_id in outcome.skipped if job_id in resumed])
        return BulkOutcome(
            jobs=(*outcome.jobs, *along),
            skipped={job_id: why for job_id, why in outcome.skipped.items() if job_id not in resumed},
            resumed=tuple(sorted(resumed.difference(outcome.skipped))),
        )

    def retryable_ids(self, **filters: Unpack[Filters]) -> list[str]:
        """The failed jobs that match, in the order in which `retry_many` would take them. Changes nothing.

        Someone meant a cancelled job to stop, so those are chosen only by `state="cancelled"`.
        """
        ids = bulk.choose(self, filters, allowed_states=_RETRYABLE_STATES, default_states=[State.FAILED])
        ids.reverse()  # oldest first, because retrying a job resumes the jobs after it
        return ids

    def _cancel_as_of(self, ids: Sequence[str], as_of: datetime, by: str | None) -> BulkOutcome:
        """For the dashboard, whose forms may be old: `cancel_many` with no wait, less the jobs retried since then."""

        def ask_to_stop(job_id: str) -> JobSummary:
            return self._ask_to_stop(job_id, by, as_of)

        return bulk.act_on_each(bulk.given_ids(ids, {}), ask_to_stop, done="cancelled", progress=None)

    def _ask_to_stop(self, job_id: str, by: str | None, as_of: datetime | None = None) -> JobSummary:
        return self._store.jobs.cancel(self.summary(job_id).id, f"Cancelled by {caller_name(by)}", as_of)

    def _wait_for_cancel(self, job: JobSummary) -> JobSummary:
        if job.ended:
            return job
        with suppress(TimeoutError):
            self.wait(job.id, CANCEL_SECONDS)
        return self.summary(job.id)

    def _retry(
        self, job: Job | JobSummary, chain: str | Sequence[str] | None, by: str | None, terms: RetryTerms
    ) -> JobSummary:
        detail = f"by {caller_name(by)}"
        new_chain = JobRequest.parse({"prompt": "", "chain": chain}).chain or ()
        if terms.chain_dependents and not new_chain:
            raise InvalidInput("chain_dependents needs a chain to pass on")
        if new_chain:
            check_chain(new_chain, self._intake.known_names.get(job.queue, fresh=True))
            detail += f", on {', '.join(new_chain)}"
        self._check_can_run_again(job)
        return self._store.jobs.retry(job, detail, new_chain, replace(terms, tenant=self._tenant))

    def _check_can_run_again(self, job: Job | JobSummary) -> None:
        """Whether the fleet still takes such a job. Its state and the jobs before it are for the store to judge."""
        self._check_tenant_limits(job)
        self._check_repo_is_served(job)
        if job.features:
            check_features(job.features, job.queue, self.workers())

    def _check_tenant_limits(self, job: Job | JobSummary) -> None:
        """They may have been lowered since it was submitted. That is a `Conflict`, so a bulk retry skips the job."""
        if job.tenant is None or job.state not in _RETRYABLE_STATES:
            return
        limits = limits_of(job.tenant, self._intake.known_names.get(job.queue))
        access = None
        if isinstance(job, Job):
            access = job.access
        elif limits.max_access:  # a summary does not have it
            access = self.get(job.id).access
        try:
            check_limits(job.tenant, limits, access=access, priority=job.priority, repo=job.repo)
        except InvalidInput as error:
            raise Conflict(error.message, hint=error.hint, code=error.code) from None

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
