"""From the fleet's reports to the answer to "is anything wrong, and what do I do?"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from shunter.http.dashboard.query import Query
from shunter.model.failures import Category, Failure
from shunter.model.fleet import BackendStatus, Overview, WorkerInfo
from shunter.model.job import Job, State
from shunter.text import counted, span

# Two days, because ages count from submission and a job may wait a whole day before it expires.
RECENT_FAILURES = Query({"state": "failed", "since": "2d"})
RECENT_FAILED_WEBHOOKS = Query({"webhook": "failed", "since": "2d"})
_LONG_WAIT_SECONDS = 15 * 60


@dataclass(frozen=True)
class Finding:
    key: str
    tone: Literal["bad", "warn"]
    """`bad` stays wrong until a person acts; `warn` passes by itself, or was asked for."""
    title: str
    advice: str
    backend: BackendStatus | None = None
    jobs: Query | None = None
    example: Job | None = None
    offers_retry: bool = False


@dataclass(frozen=True)
class QueueRow:
    name: str
    depth: int
    workers: int


def queue_rows(overview: Overview, workers: Sequence[WorkerInfo]) -> list[QueueRow]:
    names = {*overview.queues, *(name for worker in workers for name in worker.queues)}
    return [QueueRow(name, overview.queues.get(name, 0), serving(name, workers)) for name in sorted(names)]


def serving(queue: str, workers: Sequence[WorkerInfo]) -> int:
    """A draining worker takes no new job, so it does not count."""
    return sum(queue in worker.queues and not worker.draining for worker in workers)


def findings(
    overview: Overview,
    workers: Sequence[WorkerInfo],
    backends: Sequence[BackendStatus],
    failed: int,
    newest_failed: Job | None,
    failed_webhooks: int,
) -> list[Finding]:
    """The worst first. The counts are of the jobs in `RECENT_FAILURES` and `RECENT_FAILED_WEBHOOKS`."""
    found = [*_about_capacity(overview, workers), *(_about_backend(b) for b in backends if b.state != "open")]
    if failed:
        title = f"{counted(failed, 'job')} from the last 2 days failed"
        error = newest_failed.error if newest_failed else None  # it may have been retried since it was counted
        advice = error.hint if error else "Fix the cause, then retry."
        example = newest_failed if error else None
        found.append(Finding("failed", "bad", title, advice, jobs=RECENT_FAILURES, example=example, offers_retry=True))
    if failed_webhooks:
        title = f"{counted(failed_webhooks, 'webhook')} from the last 2 days could not be delivered"
        advice = "Nothing more is sent. The receiver can catch up with `GET /v1/jobs?webhook=failed`."
        found.append(Finding("webhooks", "bad", title, advice, jobs=RECENT_FAILED_WEBHOOKS))
    return sorted(found, key=lambda finding: finding.tone != "bad")


def _about_capacity(overview: Overview, workers: Sequence[WorkerInfo]) -> Iterator[Finding]:
    if not workers:
        unfinished = sum(count for state, count in overview.jobs.items() if not state.ended)
        stuck = f"{counted(unfinished, 'job')} cannot go on. " if unfinished else ""
        advice = f"{stuck}Start one with `shunter worker`."
        yield Finding("workers", "bad" if unfinished else "warn", "No worker is running", advice)
    unserved = [row for row in queue_rows(overview, workers) if row.depth and not row.workers]
    for row in unserved:
        if workers or row.name != "default":
            advice = f"It holds {counted(row.depth, 'job')}. Start one with `shunter worker --queue {row.name}`."
            jobs = Query({"state": State.QUEUED, "queue": row.name})
            yield Finding(f"queue-{row.name}", "bad", f"No worker serves the queue {row.name}", advice, jobs=jobs)
    if not unserved and overview.oldest_queued_seconds >= _LONG_WAIT_SECONDS:
        title = f"The oldest queued job has waited {span(overview.oldest_queued_seconds)}"
        advice = "To go faster, add workers or raise `--concurrency`."
        yield Finding("backlog", "warn", title, advice, jobs=Query({"state": State.QUEUED}))


def _about_backend(backend: BackendStatus) -> Finding:
    key = f"backend-{backend.name}"
    if backend.state == "paused":
        return Finding(key, "warn", f"{backend.name} is paused", "It takes no job until it is resumed.", backend)
    if backend.reason in list(Category):
        advice = Failure.of(Category(backend.reason), "").hint
    else:
        advice = "Wait for the next UTC day, or raise its daily cap in the workers' settings."
    title = f"{backend.name} is closed: {backend.reason}"
    return Finding(key, "bad" if backend.reason == Category.AUTH else "warn", title, advice, backend)
