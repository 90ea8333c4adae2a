"""For commands that store jobs and return: saying at once if those jobs cannot start."""

from collections.abc import Iterable, Sequence

from shunter.cli import output, views
from shunter.client.sync import Client
from shunter.model.fleet import BackendStatus
from shunter.model.job import Job, State
from shunter.model.summary import JobSummary
from shunter.settings.values import LOCAL_QUEUE_PREFIX


def warn_if_held(client: Client, jobs: Iterable[Job | JobSummary]) -> None:
    """Notes the jobs that would wait for a worker, and those that would wait for a backend to open."""
    served = {queue for worker in client.workers() for queue in worker.queues}
    unfinished = [job for job in jobs if not job.ended]
    _warn_of_no_worker([job for job in unfinished if job.queue not in served])
    due = [job for job in unfinished if job.queue in served and _needs_a_backend_now(job)]
    if due:
        _warn_of_closed_chains(due, _closed_backends(client))


def _warn_of_no_worker(jobs: Sequence[Job | JobSummary]) -> None:
    for job in jobs:
        if job.queue.startswith(LOCAL_QUEUE_PREFIX):
            output.note(f"Stored. Run it with `shunter wait {views.short(job.id)}`.", "yellow")
    unserved = sorted({job.queue for job in jobs if not job.queue.startswith(LOCAL_QUEUE_PREFIX)})
    if unserved:
        output.note(f"Stored. No live worker serves queue {', '.join(unserved)} yet: see `shunter worker`.", "yellow")


def _needs_a_backend_now(job: Job | JobSummary) -> bool:
    if job.waiting:
        return job.waiting.reason == "backend_closed"
    return job.state is State.QUEUED


def _closed_backends(client: Client) -> dict[str, BackendStatus]:
    """One whose probe is due is left out, since the next job will try it."""
    now = client.now()
    closed = {}
    for backend in client.backends():
        probe_is_due = backend.probe_at is not None and backend.probe_at <= now
        if backend.state == "paused" or (backend.state == "closed" and not probe_is_due):
            closed[backend.name] = backend
    return closed


def _warn_of_closed_chains(jobs: Sequence[Job | JobSummary], closed: dict[str, BackendStatus]) -> None:
    held = [job for job in jobs if closed.keys() >= set(job.chain)]
    if not held:
        return
    names = list(dict.fromkeys(name for job in held for name in job.chain))
    reasons = ", ".join(f"{name} ({closed[name].reason})" for name in names)
    advice = f"`shunter resume {names[0]}` opens it now."
    output.note(f"{len(held)} job(s) will wait for a backend to open: {reasons}. {advice}", "yellow")
