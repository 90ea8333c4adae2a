"""The text that an agent is given: its instructions, earlier jobs' outputs, the task, and what went wrong before."""

from collections.abc import Mapping, Sequence

from shunter.failures import Category
from shunter.models import Attempt, Job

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
        failed = f"[{name} failed: {source.error.category}]" if source and source.error else _NO_OUTPUT
        blocks.append(_block(name, source, failed))
        if source and source.result and source is applied and source.result.changed_files:
            files = _shortened("\n".join(source.result.changed_files))
            blocks.append(f"=== Files changed by {name}, already in your checkout ===\n{files}")
        elif source and source.result and source.result.patch:
            patch = _shortened(source.result.patch)
            blocks.append(f"=== Patch from {name}, which is NOT applied to your checkout ===\n{patch}")
    for agent, reference in job.references.items():
        if reference not in job.after:
            blocks.append(_block(f"@{agent}", sources.get(reference or ""), _NO_OUTPUT))
    return blocks


def _block(name: str, source: Job | None, otherwise: str) -> str:
    return f"=== Output from {name} ===\n{source.result.text if source and source.result else otherwise}"


def _shortened(text: str) -> str:
    cut = len(text) - _PATCH_CHARS
    return text if cut <= 0 else f"{text[:_PATCH_CHARS]}\n[{cut} more characters are not shown]"
