"""The Celery tasks. One task is one job's stay on one backend; its message says only "try job X, ticket N"."""

import math
from typing import Any, get_args

from celery import Celery, Task

from shunter.models import Kind
from shunter.settings import Settings
from shunter_worker.attempt import Attempts, Report


class AttemptFailed(Exception):
    """Ends the task. Flower shows the text, so it holds nothing that an agent or a user wrote."""


class RetryableFailure(AttemptFailed):
    """Makes Celery retry the task."""

    ticket: int
    delay_seconds: float


class StayOnBackend(Task):  # type: ignore[type-arg]
    autoretry_for = (RetryableFailure,)
    throws = (AttemptFailed,)
    max_retries = None  # the policy counts attempts, from the job's history
    retry_jitter = False

    def retry(self, *_: Any, exc: Any = None, **options: Any) -> Any:
        """Retries with the job's new ticket, after the wait that was recorded with the failure.

        That wait is the `retry_backoff` curve with what Celery cannot know: a provider's stated wait, jitter that
        only lengthens, fractions of a second, and no wait at all after a merely malformed answer.
        """
        options["countdown"] = exc.delay_seconds
        return super().retry(args=(self.request.args[0], exc.ticket), exc=exc, **options)  # type: ignore[index]


def register_tasks(app: Celery, settings: Settings, attempts: Attempts) -> None:
    def run(job_id: str, ticket: int) -> str:
        report = attempts.run(job_id, ticket)
        return _conclude(job_id, report) if report else "nothing to run: the job is waiting, or has moved on"

    for kind in get_args(Kind):
        backoff = settings.retry.for_kind(kind)
        app.task(
            name=f"shunter.{kind}",
            base=StayOnBackend,
            shared=False,
            retry_backoff=math.ceil(backoff.backoff_seconds),
            retry_backoff_max=int(backoff.max_backoff_seconds),
        )(run)


def _conclude(job_id: str, report: Report) -> str:
    attempt, verdict, recorded = report.attempt, report.verdict, report.recorded
    where = f"on {attempt.backend} (job {job_id}, attempt {attempt.number})"
    if recorded is None:
        raise AttemptFailed(f"worker_lost {where}: the outcome was not recorded")
    if attempt.error is None:
        return f"succeeded {where}"
    summary = f"{attempt.error.category} {where}: {recorded.state if recorded.state.ended else verdict.detail}"
    if recorded.backing_off and verdict.action == "retry":
        retry = RetryableFailure(summary)
        retry.ticket, retry.delay_seconds = recorded.ticket, verdict.delay_seconds
        raise retry
    raise AttemptFailed(summary)
