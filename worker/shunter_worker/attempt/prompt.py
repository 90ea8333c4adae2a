"""The text that an agent is given: its instructions, earlier jobs' outputs, the task, and what went wrong before."""

from collections.abc import Mapping, Sequence

from shunter.model.attempt import Attempt
from shunter.model.build import merged_jobs
from shunter.model.failures import Category
from shunter.model.job import Job
from shunter.text import preview, start_of
from shunter_worker.attempt.upstream import predecessor

_NO_OUTPUT = "[No output available]"
_PATCH_CHARS = 200_000
_RESOLVE = (
    "Your checkout has the earlier jobs' changes merged, but they conflict as listed below. Resolve each conflict in "
    "the files, keeping what both sides meant to do, and leave no marker. Not every conflict has markers."
)


def compose(
    job: Job,
    task: str,
    instructions: str,
    upstream: Mapping[str, Job],
    earlier: Sequence[Attempt],
    conflicts: Sequence[str] = (),
) -> str:
    """The whole prompt. `upstream` holds the jobs that this one comes after or refers to, by id."""
    sections = []
    if instructions:
        sections.append(instructions)
    sections += _from_dependencies(job, upstream)
    sections += _from_references(job, upstream)
    if sections:
        sections.append(_section("Your Task", task))
    else:
        sections.append(task)
    if conflicts:
        sections.append(_long_section("Conflicts to resolve", "\n".join([_RESOLVE, *conflicts])))
    sections += _from_rejected_attempt(earlier)
    return "\n\n".join(sections)


def _from_dependencies(job: Job, upstream: Mapping[str, Job]) -> list[str]:
    """The output and the changes of each job that this one comes after."""
    sections = []
    applied = merged_jobs(job, upstream) if job.merge else [predecessor(job, upstream)]
    for job_id in job.after:
        source = upstream.get(job_id)
        name = f"job {job_id}"
        if source and source.agent:
            name = f"@{source.agent}"
        no_result = _NO_OUTPUT
        if source and source.error:
            no_result = f"[{name} failed ({source.error.category}): {preview(source.error.message)}]"
        sections.append(_output(name, source, no_result))
        sections += _changes(name, source, applied=source in applied)
    return sections


def _from_references(job: Job, upstream: Mapping[str, Job]) -> list[str]:
    """The same for each `$name` whose job is not among those."""
    sections = []
    # A checkout that starts from another job's changes may already hold the changes of these.
    starts_patched = job.merge or bool(_patch_of(predecessor(job, upstream)))
    for agent, job_id in job.references.items():
        if job_id in job.after:
            continue
        source = upstream.get(job_id) if job_id else None
        sections.append(_output(f"@{agent}", source, _NO_OUTPUT))
        if not starts_patched:
            sections += _changes(f"@{agent}", source, applied=False)
    return sections


def _from_rejected_attempt(earlier: Sequence[Attempt]) -> list[str]:
    """What was wrong with the latest attempt that left feedback."""
    for attempt in reversed(earlier):
        if not attempt.feedback:
            continue
        sections = [_section("An earlier attempt was rejected", attempt.feedback)]
        if attempt.patch and attempt.error and attempt.error.category is Category.VERIFY_FAILED:
            sections.append(_long_section("Its patch, which is NOT applied to your checkout", attempt.patch))
        return sections
    return []


def _output(name: str, source: Job | None, no_result: str) -> str:
    text = no_result
    if source and source.result:
        text = source.result.text.rstrip("\n")
    return _section(f"Output from {name}", text)


def _changes(name: str, source: Job | None, *, applied: bool) -> list[str]:
    if not source or not source.result or not source.result.patch:
        return []
    if applied:
        files = "\n".join(source.result.changed_files)
        return [_long_section(f"Files changed by {name}, already in your checkout", files)]
    return [_long_section(f"Patch from {name}, which is NOT applied to your checkout", source.result.patch)]


def _patch_of(job: Job | None) -> str | None:
    if job and job.result:
        return job.result.patch
    return None


def _section(title: str, body: str) -> str:
    return f"=== {title} ===\n{body}"


def _long_section(title: str, body: str) -> str:
    return _section(title, start_of(body, _PATCH_CHARS))
