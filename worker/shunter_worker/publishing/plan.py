"""What a job publishes: commits on a base, and the words of a pull request."""

from dataclasses import dataclass
from datetime import datetime

from shunter.model.job import Job
from shunter_worker.publishing import description
from shunter_worker.publishing.errors import PublishFailed


@dataclass(frozen=True)
class PlannedCommit:
    """One commit to be. The same values always give the same commit."""

    job_id: str
    """The job whose work it is. A trailer names it, by which a later try knows the commit on the branch."""
    patch: str
    """From the plan's base commit to this commit's files, so it includes the commits before it."""
    message: str
    """Already inert, and without the trailer."""
    at: datetime
    """Its date, as author and as committer."""


@dataclass(frozen=True)
class Plan:
    """All that publishing needs to know of the work."""

    base_commit: str
    """The parent of the first commit."""
    commits: tuple[PlannedCommit, ...]
    """Oldest first. There is at least one."""
    title: str
    """The pull request's title, already inert."""
    body: str
    """The pull request's body, already inert."""
    published_patch: str | None = None
    """The part of the commits' patches that the branch has already, from an earlier run of the same build."""
    earlier_title: str | None = None
    """The title that such a run gave the pull request. If it is set, the pull request's words are out of date."""


def plan_for(job: Job) -> Plan:
    """One commit with the job's whole patch, which includes the work of the jobs that it started from."""
    result = job.result
    if not result or not result.patch or not result.base_commit:
        raise PublishFailed("The job has no patch to publish")
    done_at = job.attempts[-1].ended_at or job.created_at
    commit = PlannedCommit(job.id, result.patch, description.commit_message(job, result), done_at)
    return Plan(result.base_commit, (commit,), description.title(job), description.body(job, result))
