"""From the fleet's reports to the answer to "is anything wrong, and what do I do?"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from shunter.failures import Category, Failure
from shunter.http.dashboard.formats import counted, span
from shunter.http.dashboard.query import Query
from shunter.models import State
from shunter.reports import BackendStatus, Overview, WorkerInfo

# Two days, because ages count from submission and a job may wait a whole day before it expires.
RECENT_FAILURES = Query({"state": "failed", "since": "2d"})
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


@dataclass(frozen=True)
class QueueRow:
    name: str
    depth: int
    workers: int


def queue_rows(overview: Overview, workers: Sequence[WorkerInfo]) -> list[QueueRow]:
    """A draining worker takes no new job, so it serves no queue."""
    names = {*overview.queues, *(name for worker in workers for name in worker.queues)}
    served = [name for worker in workers if not worker.draining for name in worker.queues]
    return [QueueRow(name, overview.queues.get(name, 0), served.count(name)) for name in sorted(names)]


def findings(
    overview: Overview, workers: Sequence[WorkerInfo], backends: Sequence[BackendStatus], recent_failures: int
) -> list[Finding]:
    """The worst first."""
    found = [*_about_capacity(overview, workers), *(_about_backend(b) for b in backends if b.state != "open")]
    if recent_failures:
        title = f"{counted(recent_failures, 'job')} failed in the last 2 days"
        advice = "Each error below says what to do. Fix the cause, then retry."
        found.append(Finding("failed", "bad", title, advice, jobs=RECENT_FAILURES))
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
            advice = f"It holds {counted(row.depth, 'job')}. Start one with `shunter worker --queues {row.name}`."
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
        advice = Failure.of(Category(backend.reason), "").hint.replace("BACKEND", backend.name)
    else:
        advice = "Wait for the next UTC day, or raise its daily cap in the workers' settings."
    title = f"{backend.name} is closed: {backend.reason}"
    return Finding(key, "bad" if backend.reason == Category.AUTH else "warn", title, advice, backend)
