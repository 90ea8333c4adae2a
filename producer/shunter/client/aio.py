"""`Client` for asyncio. Short calls run in a thread; waiting holds no thread at all."""

import asyncio
import copy
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters, bulk_ids
from shunter.client.managing import CANCEL_SECONDS
from shunter.client.reading import LOG_POLL_SECONDS, STEPS_PER_READ
from shunter.client.sync import Client
from shunter.client.watching import JobWatch, countdown
from shunter.errors import JobNotFound
from shunter.model.batch import Batch
from shunter.model.build import Build
from shunter.model.fleet import LogChunk
from shunter.model.job import Job
from shunter.model.steps import Step
from shunter.model.summary import JobSummary
from shunter.settings.sections import Settings
from shunter.store.connection import retry_while_unavailable
from shunter.team import TeamRun

if TYPE_CHECKING:
    from shunter.building.request import TrackerSource

P = ParamSpec("P")
T = TypeVar("T")

_REREAD_THREADS = 8


def _threaded(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """A method of `Client` as a coroutine that runs it in a thread."""

    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._client, *args, **kwargs)

    return call


class AsyncClient:
    """Has the same methods as `Client`, as coroutines and asynchronous iterators."""

    def __init__(self, url: str | None = None, *, settings: Settings | None = None) -> None:
        self._client = Client(url, settings=settings)
        self.settings = self._client.settings
        # Waiters read their jobs again in threads of their own: while Redis is silent, hundreds would fill the loop's.
        self._rereads = ThreadPoolExecutor(_REREAD_THREADS, "shunter-wait")

    submit = _threaded(Client.submit)
    submit_many = _threaded(Client.submit_many)
    follow_up = _threaded(Client.follow_up)
    search = _threaded(Client.search)
    submit_tracker = _threaded(Client.submit_tracker)
    tracker = _threaded(Client.tracker)
    team = _threaded(Client.team)
    agents = _threaded(Client.agents)
    get = _threaded(Client.get)
    list = _threaded(Client.list)
    page = _threaded(Client.page)
    ids = _threaded(Client.ids)
    summary = _threaded(Client.summary)
    summaries = _threaded(Client.summaries)
    summary_page = _threaded(Client.summary_page)
    step_page = _threaded(Client.step_page)
    given_prompt = _threaded(Client.given_prompt)
    artifact = _threaded(Client.artifact)
    batch = _threaded(Client.batch)
    batches = _threaded(Client.batches)
    get_build = _threaded(Client.get_build)
    delete = _threaded(Client.delete)
    purge = _threaded(Client.purge)
    approve = _threaded(Client.approve)
    retry = _threaded(Client.retry)
    retry_many = _threaded(Client.retry_many)
    retryable_ids = _threaded(Client.retryable_ids)
    acknowledge = _threaded(Client.acknowledge)
    acknowledge_many = _threaded(Client.acknowledge_many)
    acknowledgeable_ids = _threaded(Client.acknowledgeable_ids)
    count = _threaded(Client.count)
    failures = _threaded(Client.failures)
    now = _threaded(Client.now)
    cancellable_ids = _threaded(Client.cancellable_ids)
    resend_webhook = _threaded(Client.resend_webhook)
    resend_webhooks = _threaded(Client.resend_webhooks)
    resendable_ids = _threaded(Client.resendable_ids)
    schedule = _threaded(Client.schedule)
    schedules = _threaded(Client.schedules)
    get_schedule = _threaded(Client.get_schedule)
    unschedule = _threaded(Client.unschedule)
    pause_schedule = _threaded(Client.pause_schedule)
    resume_schedule = _threaded(Client.resume_schedule)
    run_schedule = _threaded(Client.run_schedule)
    backends = _threaded(Client.backends)
    pause = _threaded(Client.pause)
    resume = _threaded(Client.resume)
    errors = _threaded(Client.errors)
    usage = _threaded(Client.usage)
    stats = _threaded(Client.stats)
    daily_limits = _threaded(Client.daily_limits)
    workers = _threaded(Client.workers)
    overview = _threaded(Client.overview)
    findings = _threaded(Client.findings)
    close = _threaded(Client.close)

    # For the dashboard alone.
    _steps_up_to = _threaded(Client._steps_up_to)
    _retry_as_of = _threaded(Client._retry_as_of)
    _cancel_as_of = _threaded(Client._cancel_as_of)
    _surroundings = _threaded(Client._surroundings)
    _findings_in = _threaded(Client._findings_in)
    _batch_page = _threaded(Client._batch_page)
    _batch_graph = _threaded(Client._batch_graph)
    _pipeline_graph = _threaded(Client._pipeline_graph)
    _pipeline_ids = _threaded(Client._pipeline_ids)
    _build_ids = _threaded(Client._build_ids)
    _schedule_page = _threaded(Client._schedule_page)
    _running_jobs = _threaded(Client._running_jobs)
    _unmet_needs = _threaded(Client._unmet_needs)

    def _for_tenant(self, tenant: str | None) -> Self:
        """See `Client._for_tenant`."""
        narrowed = copy.copy(self)
        narrowed._client = self._client._for_tenant(tenant)
        return narrowed

    async def _holds_key(self, idempotency_key: str) -> bool:
        """For the HTTP API alone: whether a stored job has this key."""
        fingerprint = await asyncio.to_thread(lambda: self._client._store.jobs.fingerprint_of(idempotency_key))
        return fingerprint is not None

    async def _end_session(self, session_id: str, seconds: int) -> None:
        """For the dashboard alone: makes every replica refuse a session, for as long as it could last."""
        await asyncio.to_thread(lambda: self._client._store.logouts.add(session_id, seconds))

    async def _is_session_ended(self, session_id: str) -> bool:
        """For the dashboard alone: whether `_end_session` was called for it."""
        return await asyncio.to_thread(lambda: self._client._store.logouts.has(session_id))

    async def get_each(self, ids: Iterable[str]) -> AsyncIterator[Job]:
        """See `Client.get_each`."""
        for job_id in bulk_ids(ids):
            try:
                job = await self.get(job_id)
            except JobNotFound:
                continue
            yield job

    async def wait(self, job_id: str, timeout: float | timedelta | None = None) -> Job:
        """See `Client.wait`."""
        async for job in self.watch(job_id, timeout):
            latest = job
        return latest

    async def wait_team(self, run: TeamRun, timeout: float | timedelta | None = None) -> TeamRun:
        """See `Client.wait_team`."""
        seconds_left = countdown(timeout)
        return run.updated([await self.wait(job.id, seconds_left()) for job in run.jobs])

    async def wait_batch(self, batch_id: str, timeout: float | timedelta | None = None) -> Batch:
        """See `Client.wait_batch`."""
        wait = await asyncio.to_thread(self._client._batch_wait, batch_id, timeout)
        while True:
            batch = await asyncio.get_running_loop().run_in_executor(self._rereads, wait.look)
            if batch:
                return batch
            await asyncio.sleep(wait.pause_seconds())

    async def build(
        self,
        /,
        tracker: "TrackerSource",
        repo: str,
        *,
        dry_run: bool = False,
        wait: bool = True,
        wait_timeout: float | timedelta | None = None,
        progress: Callable[[Build], object] | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Build:
        """See `Client.build`."""
        if dry_run:
            return await asyncio.to_thread(self._client._plan_build, tracker, repo, options)
        waiting = await asyncio.to_thread(self._client._start_build, tracker, repo, options, wait_timeout, by)
        while True:
            if progress:
                progress(waiting.build)
            if waiting.build.ended or not wait:
                return waiting.build
            await asyncio.sleep(waiting.pause_seconds())
            await asyncio.to_thread(waiting.look)

    async def watch(self, job_id: str, timeout: float | timedelta | None = None) -> AsyncIterator[Job]:
        """See `Client.watch`."""
        watch = JobWatch(await self.get(job_id), self._client.get, timeout, self.settings.outage_seconds)
        yield watch.job
        if watch.job.ended:
            return
        loop = asyncio.get_running_loop()
        woken = asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(woken.set)

        with self._client._store.changes.watching(watch.job.id, wake):
            while True:
                woken.clear()  # before the read, so that a change during it is not missed
                if await loop.run_in_executor(self._rereads, watch.refresh):
                    yield watch.job
                if watch.job.ended:
                    return
                # Outside the `suppress`, because its own `TimeoutError` ends the wait.
                pause_seconds = watch.pause_seconds()
                with suppress(TimeoutError):
                    # Not `wait_for`: before Python 3.12 it swallows a cancellation that comes with a wake-up.
                    async with asyncio.timeout(pause_seconds):
                        await woken.wait()

    async def logs(self, job_id: str, *, follow: bool = False, after: str | None = None) -> AsyncIterator[LogChunk]:
        """See `Client.logs`."""
        while True:
            job = await self.summary(job_id)
            for chunk in await asyncio.to_thread(self._client._store.jobs.log, job, after):
                after = chunk.cursor
                yield chunk
            if job.ended or not follow:
                return
            await asyncio.sleep(LOG_POLL_SECONDS)

    async def steps(self, job_id: str, follow: bool = False, *, after: str | None = None) -> AsyncIterator[Step]:
        """See `Client.steps`."""
        job = await self.summary(job_id)
        patience_seconds = self.settings.outage_seconds if follow else 0
        loop = asyncio.get_running_loop()
        while True:
            read = functools.partial(self._client._read_steps, job.id, after)
            job, page = await loop.run_in_executor(self._rereads, retry_while_unavailable, read, patience_seconds)
            for step in page:
                yield step
            if page:
                after = page[-1].cursor
            elif job.ended or not follow:
                return
            if follow and not job.ended and len(page) < STEPS_PER_READ // 2:
                await asyncio.sleep(LOG_POLL_SECONDS)

    async def cancel(self, job_id: str, *, by: str | None = None, wait: bool = True) -> Job:
        """See `Client.cancel`."""
        job = await asyncio.to_thread(self._client.cancel, job_id, by=by, wait=False)
        if wait and not job.ended:
            with suppress(TimeoutError):
                return await self.wait(job.id, CANCEL_SECONDS)
        return job

    async def cancel_many(
        self,
        ids: Iterable[str] | None = None,
        *,
        by: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """See `Client.cancel_many`."""
        cancel_many = self._client.cancel_many
        outcome = await asyncio.to_thread(cancel_many, ids, by=by, wait=False, progress=progress, **filters)
        if not wait:
            return outcome
        jobs = [await self._wait_for_cancel(job) for job in outcome.jobs]
        return replace(outcome, jobs=tuple(jobs))

    async def _wait_for_cancel(self, job: JobSummary) -> JobSummary:
        if job.ended:
            return job
        with suppress(TimeoutError):
            await self.wait(job.id, CANCEL_SECONDS)
        return await self.summary(job.id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
