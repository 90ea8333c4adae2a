"""The text that an agent is given: its instructions, earlier jobs' outputs, the task, and what went wrong before."""

from collections.abc import Mapping, Sequence

from shunter.model.failures import Category
from shunter.model.job import Attempt, Job
from shunter.text import preview

_NO_OUTPUT = "[No output available]"
_PATCH_CHARS = 200_000


def compose(job: Job, task: str, instructions: str, sources: Mapping[str, Job], earlier: Sequence[Attempt]) -> str:
    """`sources` holds the jobs that this one comes after or refers to, by id."""
    before = [instructions] if instructions else []
    before += _outputs(job, sources)
    parts = [*before, f"=== Your Task ===\n{task}"] if before else [task]
    if rejected := next((attempt for attempt in reversed(earlier) if attempt.feedback), None):
        parts.append(f"=== An earlier attempt was rejected ===\n{rejected.feedback}")
        if rejected.patch and rejected.error and rejected.error.category is Category.VERIFY_FAILED:
            parts.append(f"=== Its patch, which is NOT applied to your checkout ===\n{_shortened(rejected.patch)}")
    return "\n\n".join(parts)


def predecessor(job: Job, sources: Mapping[str, Job]) -> Job | None:
    """The job whose changes this one starts from: the only one that it comes after in its repository."""
    in_repo = [sources[id] for id in job.after if id in sources and job.repo and sources[id].repo == job.repo]
    return in_repo[0] if len(in_repo) == 1 and in_repo[0].result else None


def _outputs(job: Job, sources: Mapping[str, Job]) -> list[str]:
    blocks = []
    applied = predecessor(job, sources)
    for job_id in job.after:
        source = sources.get(job_id)
        name = f"@{source.agent}" if source and source.agent else f"job {job_id}"
        error = source.error if source else None
        note = f"[{name} failed ({error.category}): {preview(error.message)}]" if error else _NO_OUTPUT
        blocks.append(_block(name, source, note))
        blocks += _changes(name, source, applied=source is applied)
    for agent, reference in job.references.items():
        if reference not in job.after:
            source = sources.get(reference or "")
            blocks.append(_block(f"@{agent}", source, _NO_OUTPUT))
            # A checkout that starts from another job's changes may already hold these.
            blocks += [] if applied and applied.result and applied.result.patch else _changes(f"@{agent}", source)
    return blocks


def _block(name: str, source: Job | None, otherwise: str) -> str:
    text = source.result.text.rstrip("\n") if source and source.result else otherwise
    return f"=== Output from {name} ===\n{text}"


def _changes(name: str, source: Job | None, *, applied: bool = False) -> list[str]:
    if not (source and source.result and source.result.patch):
        return []
    if applied:
        files = _shortened("\n".join(source.result.changed_files))
        return [f"=== Files changed by {name}, already in your checkout ===\n{files}"]
    return [f"=== Patch from {name}, which is NOT applied to your checkout ===\n{_shortened(source.result.patch)}"]


def _shortened(text: str) -> str:
    cut = len(text) - _PATCH_CHARS
    return text if cut <= 0 else f"{text[:_PATCH_CHARS]}\n[{cut} more characters are not shown]"
