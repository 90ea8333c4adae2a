"""Which job started from which. Two patches that both hold an earlier job's changes merge only if that is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shunter.model.build import merged_jobs
from shunter.model.job import Job


@dataclass(frozen=True)
class Work:
    """What one job made."""

    base_commit: str
    """The commit that the patch applies to."""
    patch: str
    """It includes the work of the parents."""
    parents: tuple[str, ...] = ()
    """The ids of the jobs that it started from."""


def ancestry(jobs: Sequence[Job], get_many: Callable[[Sequence[str]], list[Job]]) -> dict[str, Work]:
    """The work of these jobs and of all that they started from, by id. A job that has been removed is left out."""
    known = {job.id: job for job in jobs}
    works: dict[str, Work] = {}
    to_visit = list(jobs)
    while to_visit:
        job = to_visit.pop()
        if job.id in works or not job.result or not job.result.base_commit:
            continue
        unread = [job_id for job_id in job.upstream_ids if job_id not in known]
        if unread:
            known |= {earlier.id: earlier for earlier in get_many(unread)}
        parents = _started_from(job, known)
        works[job.id] = Work(job.result.base_commit, job.result.patch or "", tuple(parent.id for parent in parents))
        to_visit += parents
    return works


def _started_from(job: Job, known: Mapping[str, Job]) -> list[Job]:
    if job.follows:
        return [known[job.follows]] if job.follows in known else []
    in_repository = [job_id for job_id in job.after if job_id in known and known[job_id].repo == job.repo]
    if job.merge or len(in_repository) == 1:
        return merged_jobs(job, known)
    return []
