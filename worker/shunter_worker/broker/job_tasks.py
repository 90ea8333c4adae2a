"""The Celery tasks. One task is one job's stay on one backend; its message says only "try job X, ticket N"."""

import math
import time
from collections.abc import Callable
from typing import Any

from celery import Celery, Task

from shunter.model.failures import Category, Failure
from shunter.model.job import Job, State
from shunter.model.kinds import KINDS
from shunter.settings.sections import Settings
from shunter_worker.attempt import Executor, Report
from shunter_worker.broker import task_events

NoteEvent = Callable[[str, dict[str, Any]], None]
"""Takes a task event's type and fields, to be sent later."""


class AttemptFailed(Exception):
    """Ends the task."""


class RetryableFailure(AttemptFailed):
    """Makes Celery retry the task."""

    ticket: int
    """The job's new ticket, without which the retry's message would be stale."""
    delay_seconds: float
    """How long Celery is to wait first."""


class StayOnBackend(Task):  # type: ignore[type-arg]
    """The base of every job's task. It is retried while the job stays on its backend, and fails when it leaves."""

    autoretry_for = (RetryableFailure,)
    throws = (AttemptFailed,)
    max_retries = None  # the policy counts attempts, from the job's history
    retry_jitter = False
    send_events = False  # `_FlowerRow` sends them

    def retry(self, *_: Any, exc: Any = None, **options: Any) -> Any:
        """Retries with the job's new ticket, after the wait that was recorded with the failure.

        That wait is the `retry_backoff` curve with what Celery cannot know: a provider's stated wait, jitter that
        only lengthens, fractions of a second, and no wait at all after a merely malformed answer.
        """
        options["countdown"] = exc.delay_seconds
        return super().retry(args=(self.request.args[0], exc.ticket), exc=exc, **options)  # type: ignore[index]


class _FlowerRow:
    """Tells Flower about one run of a task, if that run claims an attempt. See `task_events`."""

    def __init__(self, request: Any, note_event: NoteEvent) -> None:
        self._request = request
        self._note_event = note_event

    def start(self, job: Job) -> None:
        """Shows the row as running."""
        self._identity = task_events.identity(job, self._request.retries)
        self._started_at = time.monotonic()
        self._send("received")
        self._send("started")

    def end(self, ending: task_events.RowEnding) -> None:
        """Shows how the attempt ended."""
        self._send(ending.event, runtime=time.monotonic() - self._started_at, **ending.fields)

    def _send(self, event: str, **fields: Any) -> None:
        self._note_event(f"task-{event}", {"uuid": self._request.id, **self._identity, **fields})


def register_job_tasks(app: Celery, settings: Settings, executor: Executor, note_event: NoteEvent) -> None:
    """Gives each kind of job a task, `shunter.KIND`."""

    def run(task: Any, job_id: str, ticket: int) -> None:
        row = _FlowerRow(task.request, note_event)
        report = executor.run(job_id, ticket, on_claim=row.start)
        if report is None:
            return
        ending = _row_ending(job_id, report)
        row.end(ending)
        _conclude(ending, report)

    for kind in KINDS:
        backoff = settings.retry.for_kind(kind)
        app.task(
            name=f"shunter.{kind}",
            base=StayOnBackend,
            bind=True,
            shared=False,
            retry_backoff=math.ceil(backoff.backoff_seconds),
            retry_backoff_max=int(backoff.max_backoff_seconds),
        )(run)


def _row_ending(job_id: str, report: Report) -> task_events.RowEnding:
    attempt = report.attempt
    verdict = report.verdict
    recorded = report.recorded
    if recorded is None:
        lost = attempt.model_copy(update={"error": Failure.of(Category.WORKER_LOST, "The outcome was not recorded")})
        return task_events.ending(job_id, lost, State.RUNNING, retrying=False, then="the outcome was not recorded")
    retrying = recorded.backing_off and verdict.action == "retry"
    return task_events.ending(job_id, attempt, recorded.state, retrying=retrying, then=verdict.detail)


def _conclude(ending: task_events.RowEnding, report: Report) -> None:
    """Ends the task in the way that tells Celery what to do next."""
    if ending.event == "retried" and report.recorded:
        retry = RetryableFailure(ending.text)
        retry.ticket = report.recorded.ticket
        retry.delay_seconds = report.verdict.delay_seconds
        raise retry
    if ending.event != "succeeded":
        raise AttemptFailed(ending.text)
