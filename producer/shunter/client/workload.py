"""`Client`'s methods that say what the workers run, and what none of them can. They are for the dashboard alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from shunter.client.filters import Filters
from shunter.client.findings import Finding
from shunter.client.fleet import FleetMethods
from shunter.client.hosts import withheld_by_all
from shunter.model.attempt import Attempt
from shunter.model.fleet import Withheld, WorkerInfo
from shunter.model.job import State
from shunter.model.summary import JobSummary
from shunter.text import counted, preview

MOST_RUNNING = 400
"""How many running jobs are looked at."""

_MOST_DESCRIBED = 30  # a summary is ten times the size of an attempt's start


@dataclass(frozen=True)
class RunningJob:
    """A job that a worker holds."""

    id: str
    attempt: Attempt
    """As it was at its start."""
    job: JobSummary | None
    """Only for those that have run the longest."""


class WorkloadMethods(FleetMethods):
    """Neither reads a job's bulk."""

    def _running_jobs(self) -> list[RunningJob]:
        """The newest `MOST_RUNNING`, with the longest attempt first."""
        attempts = self._store.jobs.latest_starts(self.ids(limit=MOST_RUNNING, state=State.RUNNING))
        ids = sorted(attempts, key=lambda job_id: attempts[job_id].started_at)
        jobs = {job.id: job for job in self._store.jobs.summaries(ids[:_MOST_DESCRIBED])}
        return [RunningJob(job_id, attempts[job_id], jobs.get(job_id)) for job_id in ids]

    def _unmet_needs(self, workers: Sequence[WorkerInfo]) -> list[Finding]:
        """What jobs need, and no worker of their queue has. A queue with no worker at all is among `findings`."""
        found = self._about_unsupported_options()
        for queue, withheld in withheld_by_all(workers):
            filters = _jobs_that_need(withheld, queue)
            queued = self.count(**filters).jobs if filters else 0
            if withheld.in_use or queued:
                found.append(_unmet(withheld, queue, queued, filters))
        return found


def _jobs_that_need(withheld: Withheld, queue: str) -> Filters | None:
    """None for a backend, as no filter goes by a job's chain."""
    queued: Filters = {"state": State.QUEUED, "queue": queue}
    match withheld.scope:
        case "host":
            return queued
        case "repo":
            return {**queued, "repo": withheld.name}
        case "agent":
            return {**queued, "agent": withheld.name}
    return None


def _unmet(withheld: Withheld, queue: str, queued: int, filters: Filters | None) -> Finding:
    subject = "any job" if withheld.scope == "host" else f"the {withheld.scope} {withheld.name}"
    advice = f"{preview(withheld.message).removesuffix('.')}. Jobs that need it fall back, or fail with that cause."
    if queued:
        advice += f" The queue holds {counted(queued, 'such job')}."
    return Finding(
        key=f"unmet-{queue}-{withheld.scope}-{withheld.name}",
        tone="bad",
        title=f"No worker of the queue {queue} can serve {subject}",
        advice=advice,
        filters=filters if queued else None,
    )
