"""`Client`'s methods that find, read and follow jobs."""

from __future__ import annotations

import builtins
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Unpack

from shunter.client.base import BaseClient
from shunter.client.filters import Filters, bulk_ids, to_query
from shunter.client.watching import JobWatch
from shunter.errors import Conflict, InvalidInput, JobNotFound
from shunter.model.attempt import check_attempt
from shunter.model.fleet import LogChunk
from shunter.model.given_prompt import GivenPrompt, is_always_extended, latest_given_the_task
from shunter.model.job import Job, Page
from shunter.model.steps import Step
from shunter.model.summary import JobSummary, SummaryPage
from shunter.model.triage import JobCount
from shunter.store.connection import retry_while_unavailable
from shunter.store.index import NO_LIMIT, Found, Query
from shunter.store.parts import GIVEN_PROMPT

LOG_POLL_SECONDS = 0.25
"""How often a followed log is read again."""
STEPS_PER_READ = 1000
"""The most steps in one page."""
MOST_SEARCHED = 50_000
"""How many jobs a page or a count reads in search of text. Lists of ids, and so bulk actions, read them all."""

_LARGEST_PAGE = 1000


class ReadingMethods(BaseClient):
    """None of these changes a job."""

    def get(self, job_id: str) -> Job:
        """The job as it is now. Raises `JobNotFound` if there is none."""
        return self._store.jobs.get(job_id)

    def summary(self, job_id: str) -> JobSummary:
        """Like `get`, without the job's prompt, result or patches. It never needs the archive."""
        return self._store.jobs.summary(job_id)

    def wait(self, job_id: str, timeout: float | timedelta | None = None) -> Job:
        """Returns the job once it has ended, however it ended. Raises `TimeoutError` otherwise."""
        for job in self.watch(job_id, timeout):
            latest = job
        return latest

    def watch(self, job_id: str, timeout: float | timedelta | None = None) -> Iterator[Job]:
        """Yields the job now, and again whenever its history grows, until it ends. It rides out a Redis restart."""
        watch = JobWatch(self.get(job_id), self.get, timeout, self.settings.outage_seconds)
        yield watch.job
        if watch.job.ended:
            return
        woken = threading.Event()
        with self._store.changes.watching(watch.job.id, woken.set):
            while True:
                woken.clear()  # before the read, so that a change during it is not missed
                if watch.refresh():
                    yield watch.job
                if watch.job.ended:
                    return
                woken.wait(watch.pause_seconds())

    def logs(self, job_id: str, *, follow: bool = False, after: str | None = None) -> Iterator[LogChunk]:
        """What the job's agents printed, with secrets redacted.

        `follow` goes on until the job ends. `after` is the cursor of the last chunk that the caller already has.
        """
        while True:
            job = self.summary(job_id)
            for chunk in self._store.jobs.log(job, after):
                after = chunk.cursor
                yield chunk
            if job.ended or not follow:
                return
            time.sleep(LOG_POLL_SECONDS)

    def steps(self, job_id: str, follow: bool = False, *, after: str | None = None) -> Iterator[Step]:
        """What the job's agents said and did, and how its set-up and verify went, with secrets redacted.

        `follow` goes on until the job ends, through a Redis restart. `after` is the cursor of the last step that the
        caller already has.
        """
        job = self.summary(job_id)
        patience_seconds = self.settings.outage_seconds if follow else 0
        while True:
            job, page = retry_while_unavailable(partial(self._read_steps, job.id, after), patience_seconds)
            yield from page
            if page:
                after = page[-1].cursor
            elif job.ended or not follow:
                return
            if follow and not job.ended and len(page) < STEPS_PER_READ // 2:
                time.sleep(LOG_POLL_SECONDS)

    def step_page(self, job_id: str, *, after: str | None = None, limit: int = STEPS_PER_READ) -> builtins.list[Step]:
        """Up to `limit` of the steps that follow the cursor `after`. It is empty only if there are none yet."""
        if not 1 <= limit <= STEPS_PER_READ:
            raise InvalidInput(f"A page holds 1 to {STEPS_PER_READ} steps, not {limit}")
        _, page = self._read_steps(job_id, after, limit)
        return page

    def _read_steps(
        self, job_id: str, after: str | None, limit: int = STEPS_PER_READ
    ) -> tuple[JobSummary, builtins.list[Step]]:
        """The job is read first, so if it has ended, no step can come after these."""
        job = self.summary(job_id)
        return job, self._store.steps.page(job, after, limit)

    def given_prompt(self, job_id: str, attempt: int | None = None) -> GivenPrompt:
        """What an attempt's agent was told. The default is the latest attempt that was told the whole task.

        Raises `Conflict` if no attempt has started, or if something must have been added that was not recorded.
        """
        job = self.get(job_id)
        chosen = latest_given_the_task(job.attempts)
        if attempt is not None:
            check_attempt(job.id, attempt, len(job.attempts))
            chosen = job.attempts[attempt - 1]
        if chosen is None:
            raise Conflict(f"Job {job.id} has had no attempt, so no agent has been told anything")
        if not chosen.prompt_extended and not is_always_extended(job, chosen):
            return GivenPrompt(attempt=chosen.number, text=job.prompt)
        stored = self._store.parts.read(job.id, GIVEN_PROMPT.of(chosen.number))
        if stored is None:
            raise Conflict(
                f"There is no record of what attempt {chosen.number} of job {job.id} was told",
                hint="It has not started an agent, or its worker was of an older release.",
            )
        return GivenPrompt.unpacked(stored)

    def list(self, *, limit: int = 50, **filters: Unpack[Filters]) -> builtins.list[Job]:
        """The newest jobs that match."""
        return self._store.jobs.get_many(self.ids(limit=limit, **filters))

    def page(self, *, limit: int = 50, cursor: str | None = None, **filters: Unpack[Filters]) -> Page:
        """Like `list`, a page at a time: pass a page's `next_cursor` to get the next."""
        found = self._find_page(limit, cursor, filters)
        return Page(jobs=tuple(self._store.jobs.get_many(found.ids)), next_cursor=found.next_cursor)

    def summaries(self, *, limit: int = 50, **filters: Unpack[Filters]) -> builtins.list[JobSummary]:
        """Like `list`, without the jobs' prompts, results or patches. It never needs the archive."""
        return self._store.jobs.summaries(self.ids(limit=limit, **filters))

    def summary_page(self, *, limit: int = 50, cursor: str | None = None, **filters: Unpack[Filters]) -> SummaryPage:
        """Like `summaries`, a page at a time."""
        found = self._find_page(limit, cursor, filters)
        jobs = tuple(self._store.jobs.summaries(found.ids))
        return SummaryPage(jobs=jobs, next_cursor=found.next_cursor, cut_short=found.cut_short)

    def count(self, **filters: Unpack[Filters]) -> JobCount:
        """How many jobs match, and what a search for text could not look at."""
        found = self._store.index.count(self._query(filters), MOST_SEARCHED)
        return JobCount(jobs=found.count, cut_short=found.cut_short, partly_searched=found.partly_searched)

    def get_each(self, ids: Iterable[str]) -> Iterator[Job]:
        """Reads whole jobs one at a time, so that only one is in memory. One that has been removed is left out."""
        for job_id in bulk_ids(ids):
            try:
                job = self.get(job_id)
            except JobNotFound:
                continue
            yield job

    def ids(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> builtins.list[str]:
        """The ids of the jobs that match, newest first, without reading the jobs."""
        if limit is None:
            limit = NO_LIMIT
        if limit < 1:
            raise InvalidInput(f"The limit must be at least 1, not {limit}")
        return self._store.index.find(self._query(filters), min(limit, NO_LIMIT)).ids

    def _find_page(self, limit: int, cursor: str | None, filters: Filters) -> Found:
        if not 1 <= limit <= _LARGEST_PAGE:
            raise InvalidInput(f"A page holds 1 to {_LARGEST_PAGE} jobs, not {limit}")
        return self._store.index.find(self._query(filters), limit, cursor=cursor, most_searched=MOST_SEARCHED)

    def _query(self, filters: Filters) -> Query:
        query = to_query(filters)
        labels = [*query.labels]
        batch = filters.get("batch")
        if isinstance(batch, str) and batch:  # it may be only the start of an id
            labels.remove(f"batch:{batch}")
            labels.append(f"batch:{self._store.batches.whole_id(batch) or batch}")
        return replace(query, labels=labels)
