"""Which commit a job's checkout has, and which patch on top of it."""

from shunter.model.build import BuildPart
from shunter.model.job import Result
from shunter.settings.repos import RepoSettings
from shunter_worker.attempt import builds, merging
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.upstream import predecessor, shared_base_commit


def base_commit(context: AttemptContext, repo: RepoSettings) -> str:
    """It is stored on the job, so that a retry does not follow a branch that has moved. The first one stands."""
    if context.job.base_commit:
        return context.job.base_commit
    commit = _choose(context, repo)
    leases = context.services.leases
    return context.patiently(lambda: leases.pin(context.running.lease, commit))


def start_patch(context: AttemptContext, repo: RepoSettings, commit: str) -> str | None:
    """The patch of the job that this one builds on, unless the commit has it already."""
    if context.published_ref:
        return None
    if context.job.follows:
        return context.continuation.inherited_patch
    previous = predecessor(context.job, context.upstream)
    if not previous or not previous.result or _has_merged(context, repo, commit, previous.result):
        return None
    return previous.result.patch


def _choose(context: AttemptContext, repo: RepoSettings) -> str:
    """The commit that earlier jobs' patches were made for, unless this job's ref says otherwise."""
    if context.published_ref:
        return context.services.workspaces.resolve(repo, context.published_ref, context.running.should_stop)
    job = context.job
    part = BuildPart.of(job)
    if part:
        return builds.base_commit(context, repo, part)
    if job.merge:
        return merging.base_commit(context, repo)
    for followed in context.continuation.lineage:
        if followed.base_commit:
            return followed.base_commit
    previous = predecessor(job, context.upstream)
    if not previous or not previous.result or not previous.result.base_commit:
        return shared_base_commit(job, context.upstream) or _resolve(context, repo)
    earlier_commit = previous.result.base_commit
    if not job.ref:
        return earlier_commit

    tip = _resolve(context, repo)
    if job.ref != previous.ref or tip == earlier_commit or _has_merged(context, repo, tip, previous.result):
        return tip
    # The stages of one pipeline all name one ref. Someone's push between two of them must not break the later one.
    context.warnings.append(f"{job.ref} has moved since job {previous.id}, whose commit this job started from")
    return earlier_commit


def _resolve(context: AttemptContext, repo: RepoSettings) -> str:
    return context.services.workspaces.resolve(repo, context.job.ref, context.running.should_stop)


def _has_merged(context: AttemptContext, repo: RepoSettings, commit: str, earlier: Result) -> bool:
    return context.services.workspaces.has_merged(repo, commit, earlier, context.running.should_stop)
