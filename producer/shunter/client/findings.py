"""From the fleet's reports to the answer to "is anything wrong, and what do I do?". Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from shunter.client.filters import Filters
from shunter.client.hosts import troubles_of
from shunter.model.failures import Category, Failure, naming_backend
from shunter.model.fleet import ArchiveStatus, BackendStatus, Overview, RedisMemory, WorkerInfo
from shunter.model.job import State
from shunter.model.schedule import FiringError
from shunter.model.summary import JobSummary
from shunter.model.triage import FailureGroup
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store.notifications import FailingReceiver
from shunter.text import counted, preview, span

RECENT = timedelta(days=2)
"""For how long after it happened a failure is a finding, unless it is dealt with."""
RECENT_LOST_WEBHOOKS: Filters = {"webhook": "failed", "ended_since": RECENT}
RECENT_FAILED_PUBLICATIONS: Filters = {"publication": "failed", "acknowledged": False, "ended_since": RECENT}

_LONG_WAIT_SECONDS = 15 * 60
_LONG_ARCHIVE_LAG_SECONDS = 60
_LONG_RECEIVER_OUTAGE_SECONDS = 5 * 60
_FILLING_SHARE = 0.7  # as in the alert ShunterRedisFilling
_FULL_SHARE = 0.98  # buffers come and go, so jobs are refused now and then from about here
_PAGES = {
    "approvals": "/approvals",
    "archive": "/storage",
    "eviction": "/storage",
    "memory": "/storage",
    "queue": "/workers",
    "schedules": "/schedules",
    "unsupported": "/workers",
    "worker": "/workers",
    "workers": "/workers",
}


@dataclass(frozen=True)
class Finding:
    """One thing for an operator to look at."""

    key: str
    """Names the trouble, such as `backend-codex`, and stays the same while it lasts."""
    tone: Literal["bad", "warn"]
    """`bad` stays wrong until a person acts; `warn` passes by itself, or was asked for."""
    title: str
    """What is wrong, in one line."""
    advice: str
    """What to do about it."""
    backend: BackendStatus | None = None
    """The backend that it is about, if any."""
    filters: Filters | None = None
    """The arguments of `Client.list` that give the jobs concerned, if any."""
    example: JobSummary | None = None
    """The newest of those jobs, if its error is worth showing."""
    offers_retry: bool = False
    """Whether `Client.retry_many` with those filters is a remedy. `acknowledge_many` then ends it too."""


@dataclass(frozen=True)
class QueueRow:
    """A queue, with the number of jobs in it and of workers that take from it."""

    name: str
    depth: int
    workers: int


def page_of(finding: Finding) -> str | None:
    """The path of the dashboard's page that says more about it than the overview does, if one does."""
    family, _, _subject = finding.key.partition("-")
    return _PAGES.get(family)


def queue_rows(overview: Overview, workers: Sequence[WorkerInfo]) -> list[QueueRow]:
    """Every queue that holds jobs or has a worker, by name."""
    names = set(overview.queues)
    for worker in workers:
        names.update(worker.queues)
    return [QueueRow(name, overview.queues.get(name, 0), serving(name, workers)) for name in sorted(names)]


def serving(queue: str, workers: Sequence[WorkerInfo]) -> int:
    """How many workers take jobs from the queue. A draining worker takes no new job, so it does not count."""
    return sum(queue in worker.queues and not worker.draining for worker in workers)


def findings(
    overview: Overview,
    workers: Sequence[WorkerInfo],
    backends: Sequence[BackendStatus],
    failures: Sequence[FailureGroup],
    failed_webhooks: int,
    schedule_errors: Mapping[str, FiringError] | None = None,
    about_jobs: Sequence[Finding] = (),
    failing_receivers: Sequence[FailingReceiver] = (),
    spent_tenants: Mapping[str, str] | None = None,
) -> list[Finding]:
    """The worst first. `failed_webhooks` counts the jobs in `RECENT_LOST_WEBHOOKS`."""
    found = about_memory(overview.memory)
    if not workers:
        found.append(_no_workers(overview))
    found += _about_queues(overview, workers)
    found += [_about_backend(backend) for backend in backends if backend.state != "open" and not backend.members]
    found += [_spent_tenant(tenant, limit) for tenant, limit in sorted((spent_tenants or {}).items())]
    found += [_sick_worker(worker) for worker in workers if worker.sick and not worker.draining]
    found += about_archive(overview.archive)
    found += about_jobs
    found += _about_schedules(overview, workers, schedule_errors or {})
    found += map(_failed_jobs, failures)
    if failed_webhooks:
        found.append(_failed_webhooks(failed_webhooks))
    found += [about_receiver(one) for one in failing_receivers if one.seconds >= _LONG_RECEIVER_OUTAGE_SECONDS]
    return sorted(found, key=lambda finding: finding.tone != "bad")


def about_memory(memory: RedisMemory | None) -> list[Finding]:
    """Findings if Redis is filling up, or would delete jobs to make room."""
    if memory is None or memory.limit_bytes is None:
        return []
    found = []
    if memory.evicts_jobs:
        advice = f"Its maxmemory-policy is {memory.eviction_policy}. Set it to noeviction."
        found.append(Finding("eviction", "bad", "Redis deletes jobs when it is full", advice))
    share = memory.used_bytes / memory.limit_bytes
    figures = f"It uses {memory.used_bytes / 2**20:,.1f} of its {memory.limit_bytes / 2**20:,.1f} MiB of memory."
    advice = f"{figures} Raise its maxmemory, set [archive], or remove ended jobs with `shunter purge`."
    if share >= _FULL_SHARE:
        found.append(Finding("memory", "bad", "Redis is full, so new jobs are refused", advice))
    elif share >= _FILLING_SHARE:
        found.append(Finding("memory", "warn", f"Redis is {share:.0%} full", advice))
    return found


def about_publishing(
    overview: Overview, failed: int, newest_failed: Sequence[JobSummary], oldest_pending: Sequence[JobSummary]
) -> list[Finding]:
    """`failed` counts the jobs in `RECENT_FAILED_PUBLICATIONS`. Each of the lists has one job or none."""
    found = []
    for job in newest_failed:
        title = f"The work of {counted(failed, 'job')} from the last {RECENT.days} days could not be published"
        advice = "Mend the cause, then retry. That only publishes, and runs no agent."
        filters = RECENT_FAILED_PUBLICATIONS.copy()
        found.append(Finding("publications", "bad", title, advice, filters=filters, example=job, offers_retry=True))
    for job in oldest_pending:
        if job.publication and job.publication.detail:
            title = f"The work of {counted(overview.pending_publications, 'job')} waits to be published"
            advice = f"It is tried again by itself. {job.publication.detail}"
            found.append(Finding("publishing", "warn", title, advice, filters={"waiting": "publication"}))
    if overview.awaiting_approval:
        title = f"Approval is awaited for {counted(overview.awaiting_approval, 'job')}"
        advice = "Read each with `shunter show ID`, then `shunter approve ID` or `shunter cancel ID`."
        found.append(Finding("approvals", "warn", title, advice, filters={"waiting": "approval"}))
    return found


def about_unsupported_options(count: int, first: JobSummary) -> Finding:
    """For `count` jobs like `first`, which wait because no worker of their queue has all of their features."""
    worker = "a worker of the release that submitted them"
    if "sandbox" in first.features:
        worker += ", on a host where `shunter doctor` finds that the sandbox starts"
    return Finding(
        key=f"unsupported-{first.queue}-{'-'.join(first.features)}",
        tone="bad",
        title=f"No worker of the queue {first.queue} supports {', '.join(first.features)}",
        advice=f"That holds {counted(count, 'job')}. Start {worker}.",
        filters={"state": State.WAITING, "queue": first.queue},
    )


def about_archive(archive: ArchiveStatus | None) -> list[Finding]:
    """A finding if the archive fails or has fallen behind."""
    if archive is None:
        return []
    waiting = f"Redis keeps the bulk of {counted(archive.backlog, 'job')} meanwhile."
    if archive.error:
        return [Finding("archive", "bad", "The archive cannot be used", f"{archive.error}. {waiting}")]
    if archive.lag_seconds >= _LONG_ARCHIVE_LAG_SECONDS:
        advice = "Check that a worker with [archive] is running, and that no worker is of an earlier release."
        return [Finding("archive", "warn", f"The archive is {span(archive.lag_seconds)} behind", f"{waiting} {advice}")]
    return []


def about_receiver(receiver: FailingReceiver) -> Finding:
    """For a `[notify]` URL that does not take its messages."""
    return Finding(
        key=f"notify-{receiver.id}",
        tone="warn",
        title=f"Notifications do not reach {receiver.id}",
        advice=f"It is owed {counted(receiver.owed, 'message')}, which will be sent once it answers. {receiver.error}",
    )


def _about_schedules(
    overview: Overview, workers: Sequence[WorkerInfo], errors: Mapping[str, FiringError]
) -> Iterator[Finding]:
    """`errors` are those of a few of the failing schedules, by name."""
    if overview.active_schedules and not any(worker.fires_schedules for worker in workers):
        title = f"{counted(overview.active_schedules, 'schedule')} cannot fire"
        advice = "No live worker fires schedules. Start one of this release with `shunter worker`."
        yield Finding("schedules-unfired", "bad", title, advice)
    if overview.failing_schedules:
        title = f"{counted(overview.failing_schedules, 'schedule')} could not store a job"
        causes = "".join(f"{name}: {preview(error.message)}. " for name, error in errors.items())
        yield Finding("schedules-failing", "bad", title, f"{causes}See `shunter schedule list`.")


def _no_workers(overview: Overview) -> Finding:
    title = "No worker is running"
    advice = "Start one with `shunter worker`."
    unfinished = sum(count for state, count in overview.jobs.items() if not state.ended)
    if unfinished:
        return Finding("workers", "bad", title, f"{counted(unfinished, 'job')} cannot go on. {advice}")
    return Finding("workers", "warn", title, advice)


def about_unserved_queues(overview: Overview, workers: Sequence[WorkerInfo]) -> Iterator[Finding]:
    """A finding for each queue that holds jobs and has no worker."""
    for row in queue_rows(overview, workers):
        if row.workers or not row.depth:
            continue
        remedy = f"Start one with `shunter worker --queue {row.name}`."
        if row.name.startswith(LOCAL_QUEUE_PREFIX):
            remedy = "The command that it belonged to has ended. `shunter wait ID` runs a job."
        yield Finding(
            key=f"queue-{row.name}",
            tone="bad",
            title=f"No worker serves the queue {row.name}",
            advice=f"It holds {counted(row.depth, 'job')}. {remedy}",
            filters={"state": State.QUEUED, "queue": row.name},
        )


def _about_queues(overview: Overview, workers: Sequence[WorkerInfo]) -> Iterator[Finding]:
    unserved = list(about_unserved_queues(overview, workers))
    for finding in unserved:
        if workers or finding.key != "queue-default":  # otherwise "No worker is running" gives the same advice
            yield finding
    # An unserved queue explains a long wait, and more workers elsewhere would not shorten it.
    if not unserved and overview.oldest_queued_seconds >= _LONG_WAIT_SECONDS:
        yield Finding(
            key="backlog",
            tone="warn",
            title=f"The oldest queued job has waited {span(overview.oldest_queued_seconds)}",
            advice="To go faster, add workers or raise `--concurrency`.",
            filters={"state": State.QUEUED},
        )


def _about_backend(backend: BackendStatus) -> Finding:
    key = f"backend-{backend.name}"
    if backend.closure:
        title = f"{backend.name} is paused, and closed as well"
        advice = f"Resuming forgets the closure. `shunter resume {backend.name} --pause-only` ends only the pause."
        return Finding(key, "warn", title, advice, backend)
    if backend.state == "paused":
        return Finding(key, "warn", f"{backend.name} is paused", "It takes no job until it is resumed.", backend)

    if backend.reason in list(Category):
        advice = naming_backend(Failure.of(Category(backend.reason), "").hint, backend.name)
    elif backend.reason == "daily_cap":
        advice = "Wait for the next UTC day, or raise its daily cap in the workers' settings."
    else:  # a reason of a later release
        advice = "See `shunter backends` for its message."
    title = f"{backend.name} is closed: {backend.reason}"
    if backend.reason == Category.AUTH:  # the only cause that time does not cure
        return Finding(key, "bad", title, advice, backend)
    return Finding(key, "warn", title, advice, backend)


def _spent_tenant(tenant: str, limit: str) -> Finding:
    return Finding(
        key=f"budget-{tenant}",
        tone="warn",
        title=f"The tenant {tenant} has reached {limit}",
        advice=f"Its jobs wait until midnight UTC, or until the limit is raised under [tenants.{tenant}].",
        filters={"state": State.WAITING, "tenant": tenant},
    )


def _sick_worker(worker: WorkerInfo) -> Finding:
    causes = "; ".join(preview(trouble.describe()) for trouble in troubles_of(worker))
    return Finding(
        key=f"worker-{worker.name}",
        tone="warn",
        title=f"{worker.name} cannot serve some jobs",
        advice=f"{causes}. They go to workers that can, if there are any. Run `shunter doctor` on that host.",
    )


def _failed_jobs(group: FailureGroup) -> Finding:
    filters: Filters | None = None
    if group.failed_as.known:  # a filter refuses a category that only a later release knows
        filters = {"failed_as": group.failed_as, "acknowledged": False, "ended_since": RECENT}
    return Finding(
        key=f"failed-{group.failed_as}",
        tone="bad",
        title=f"{counted(group.count, 'job')} failed as {group.failed_as}",
        advice=group.hint,
        filters=filters,
        example=group.example,
        offers_retry=filters is not None,
    )


def _failed_webhooks(count: int) -> Finding:
    return Finding(
        key="webhooks",
        tone="bad",
        title=f"{counted(count, 'webhook')} from the last {RECENT.days} days could not be delivered",
        advice="Once the receiver is mended, send them again with `shunter resend --all`.",
        filters=RECENT_LOST_WEBHOOKS.copy(),
    )
