"""The Celery tasks. One task is one job's stay on one backend; its message says only "try job X, ticket N"."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

from celery import Celery, Task

from shunter.model.failures import Category, Failure
from shunter.model.job import Job, Kind, State
from shunter.settings.sections import Settings
from shunter_worker.attempt import Executor, Report
from shunter_worker.broker import task_events


class AttemptFailed(Exception):
    """Ends the task."""


class RetryableFailure(AttemptFailed):
    """Makes Celery retry the task."""

    ticket: int
    delay_seconds: float


class StayOnBackend(Task):  # type: ignore[type-arg]
    autoretry_for = (RetryableFailure,)
    throws = (AttemptFailed,)
    max_retries = None  # the policy counts attempts, from the job's history
    retry_jitter = False
    send_events = False  # `_Row` sends them

    def retry(self, *_: Any, exc: Any = None, **options: Any) -> Any:
        """Retries with the job's new ticket, after the wait that was recorded with the failure.

        That wait is the `retry_backoff` curve with what Celery cannot know: a provider's stated wait, jitter that
        only lengthens, fractions of a second, and no wait at all after a merely malformed answer.
        """
        options["countdown"] = exc.delay_seconds
        return super().retry(args=(self.request.args[0], exc.ticket), exc=exc, **options)  # type: ignore[index]


class _Row:
    """Tells Flower about one run of a task, if that run claims an attempt. See `monitor.rows`."""

    def __init__(self, request: Any, dispatcher: Callable[[], Any]) -> None:
        self._request = request
        self._dispatcher = dispatcher

    def start(self, job: Job) -> None:
        self._identity = task_events.identity(job, self._request.retries)
        self._started = time.monotonic()
        self._send("received")
        self._send("started")

    def end(self, ending: task_events.RowEnding) -> None:
        self._send(ending.event, runtime=time.monotonic() - self._started, **ending.fields)

    def _send(self, event: str, **fields: Any) -> None:
        with suppress(Exception):  # a lost event must not cost a job, and Flower mends its row from the record
            self._dispatcher().send(f"task-{event}", uuid=self._request.id, **self._identity, **fields)


def register_job_tasks(app: Celery, settings: Settings, attempts: Executor, dispatcher: Callable[[], Any]) -> None:
    """`dispatcher` gives the worker's event dispatcher, which is replaced on every reconnection."""

    def run(task: Any, job_id: str, ticket: int) -> None:
        row = _Row(task.request, dispatcher)
        if report := attempts.run(job_id, ticket, on_claim=row.start):
            ending = _ending(job_id, report)
            row.end(ending)
            _conclude(ending, report)

    for kind in get_args(Kind):
        backoff = settings.retry.for_kind(kind)
        app.task(
            name=f"shunter.{kind}",
            base=StayOnBackend,
            bind=True,
            shared=False,
            retry_backoff=math.ceil(backoff.backoff_seconds),
            retry_backoff_max=int(backoff.max_backoff_seconds),
        )(run)


def _ending(job_id: str, report: Report) -> task_events.RowEnding:
    attempt, verdict, recorded = report.attempt, report.verdict, report.recorded
    if recorded is None:
        lost = attempt.model_copy(update={"error": Failure.of(Category.WORKER_LOST, "The outcome was not recorded")})
        return task_events.ending(job_id, lost, State.RUNNING, retrying=False, then="the outcome was not recorded")
    retrying = recorded.backing_off and verdict.action == "retry"
    return task_events.ending(job_id, attempt, recorded.state, retrying=retrying, then=verdict.detail)


def _conclude(ending: task_events.RowEnding, report: Report) -> None:
    if ending.event == "retried" and report.recorded:
        retry = RetryableFailure(ending.text)
        retry.ticket, retry.delay_seconds = report.recorded.ticket, report.verdict.delay_seconds
        raise retry
    if ending.event != "succeeded":
        raise AttemptFailed(ending.text)
