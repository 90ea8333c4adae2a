"""What a job takes from the jobs that it comes after. In each function, `upstream` holds those jobs by id."""

from collections.abc import Mapping

from shunter.model.job import Job, State


def predecessor(job: Job, upstream: Mapping[str, Job]) -> Job | None:
    """The job whose changes this one starts from: the only one that it comes after in its repository."""
    in_repository = _in_same_repository(job, upstream)
    if len(in_repository) == 1 and in_repository[0].state is State.SUCCEEDED:
        return in_repository[0]
    return None


def shared_base_commit(job: Job, upstream: Mapping[str, Job]) -> str | None:
    """The commit that earlier jobs on the same ref worked on. A job that is shown their patches must stand on it."""
    for earlier in _in_same_repository(job, upstream):
        if earlier.ref == job.ref and earlier.result and earlier.result.base_commit:
            return earlier.result.base_commit
    return None


def missing_inputs(job: Job, upstream: Mapping[str, Job]) -> list[str]:
    """A warning for each job whose output this one was meant to get, and runs without."""
    warnings = []
    referenced = [job_id for job_id in job.references.values() if job_id]
    for job_id in dict.fromkeys([*job.after, *referenced]):
        source = upstream.get(job_id)
        if source is None:
            warnings.append(f"It ran without the output of job {job_id}, which has been removed")
        elif source.result is None:
            name = f"@{source.agent} (job {job_id})" if source.agent else f"job {job_id}"
            how = f"ended as {source.error.category}" if source.error else f"is {source.state}"
            warnings.append(f"It ran without the output of {name}, which {how}")
    return warnings


def _in_same_repository(job: Job, upstream: Mapping[str, Job]) -> list[Job]:
    if not job.repo:
        return []
    earlier_jobs = [upstream[job_id] for job_id in job.after if job_id in upstream]
    return [earlier for earlier in earlier_jobs if earlier.repo == job.repo]
