"""Starting a job from several jobs' merged work, and seeing that it resolves their conflicts."""

from dataclasses import replace

from shunter.model.build import merged_jobs
from shunter.model.failures import Category
from shunter.settings.repos import RepoSettings
from shunter.text import preview
from shunter_worker.attempt import builds
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.rejection import Rejected
from shunter_worker.workspace.changes.wording import listed
from shunter_worker.workspace.git_version import too_old_to_merge
from shunter_worker.workspace.merging.ancestry import ancestry
from shunter_worker.workspace.merging.markers import adds_labelled_marker
from shunter_worker.workspace.merging.merger import Merged, Merger
from shunter_worker.workspace.start_patch import patched_tree


def check_git_can_merge(context: AttemptContext) -> None:
    """All of a build's jobs have `merge`, so not even its first features are paid for if they cannot be merged."""
    if not context.job.merge:
        return
    cause = too_old_to_merge(context.services.workspaces.git_version(context.running.should_stop))
    if cause:
        raise Rejected.of(Category.WORKSPACE, cause, hint="Upgrade git on the worker, then retry.")


def base_commit(context: AttemptContext, repo: RepoSettings) -> str:
    """The commit that all of the patches were made for. If they differ, or the job names another ref, the ref's tip."""
    job = context.job
    earlier_jobs = merged_jobs(job, context.upstream)
    commits = {earlier.base_commit for earlier in earlier_jobs if earlier.base_commit}
    refs = {earlier.ref for earlier in earlier_jobs}
    if len(commits) == 1 and (not job.ref or refs == {job.ref}):
        return commits.pop()
    if not job.ref and len(refs) > 1:
        raise Rejected.of(
            Category.WORKSPACE,
            "The jobs to merge started from different refs, so it is unclear which the result is for",
            hint="Give this job a `ref`.",
        )
    ref = job.ref or next(iter(refs), None)
    return context.services.workspaces.resolve(repo, ref, context.running.should_stop)


def merge(context: AttemptContext, repo: RepoSettings, commit: str) -> Merged:
    """The work of the jobs that this one comes after, as one patch against the commit."""
    earlier_jobs = builds.jobs_to_merge(context, commit)
    if not earlier_jobs:
        return Merged("")
    only_result = earlier_jobs[0].result if len(earlier_jobs) == 1 else None
    if only_result and only_result.base_commit == commit:
        return Merged(only_result.patch or "")

    works = ancestry(earlier_jobs, context.read_jobs)
    with context.services.workspaces.bare(repo, commit, context.running.should_stop) as repository:
        merger = Merger(repository, commit, works, context.settings.limits.patch_bytes)
        merged = merger.merge([earlier.id for earlier in earlier_jobs])
    if merged.conflicts and context.job.access == "read-only":
        raise Rejected.of(
            Category.WORKSPACE,
            f"The patches conflict, and a read-only job cannot resolve that: {preview(' '.join(merged.conflicts))}",
            hint="Give it edit access, or put a job with `merge` before it.",
        )
    return merged


def check_conflicts_are_resolved(context: AttemptContext) -> None:
    """Rejects work that still has a trace of a conflict. So does a follow-up of a job that left one."""
    repository = context.repository
    if not repository:
        return
    left = _unresolved(context, repository)
    follows_a_merge = any(followed.merge for followed in context.continuation.lineage)
    if left:
        problem = f"A conflict is not resolved in {listed(left)}"
    elif follows_a_merge and adds_labelled_marker(repository.changes().patch):
        problem = "The files still have conflict markers"
    else:
        return
    raise Rejected.sending_back(
        problem,
        feedback=f"{problem}. Keep what each side meant to do. Leave no line that starts with <<<<<<< or >>>>>>>, "
        "no ======= between them, and no copy of a file whose name ends in ~ and a side's label.",
        hint="Retry the job, perhaps on another backend, or run the conflicting jobs one after the other.",
    )


def _unresolved(context: AttemptContext, repository: Repository) -> list[str]:
    markers = repository.merged.markers if repository.merged else None
    patch = repository.changes().patch
    if not markers or not patch:
        return []
    commit = repository.base_commit
    with context.services.workspaces.bare(repository.settings, commit, context.running.should_stop) as bare:
        git = replace(bare.git, action="look for conflict markers")
        return markers.left_in(git, patched_tree(git, commit, patch))
