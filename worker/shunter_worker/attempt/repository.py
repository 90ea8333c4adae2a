"""The stage that gives a job with a repository its clean checkout."""

from shunter.errors import unknown_name
from shunter.model.failures import Category
from shunter.model.job import Result
from shunter.settings.sections import RepoSettings
from shunter.store.connection import retry_while_unavailable
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.upstream import predecessor, shared_base_commit
from shunter_worker.rejection import Rejected


def check_out(context: AttemptContext) -> None:
    """Fills the folder with the base commit, and with the patch of the job that this one builds on."""
    job = context.job
    if not job.repo:
        return
    repos = context.settings.repos
    if job.repo not in repos:
        message = unknown_name("repo", job.repo, repos).message
        raise Rejected.of(Category.WORKSPACE, message, hint="Give all of a queue's workers the same repos.")
    repo = repos[job.repo]

    previous_job = predecessor(job, context.upstream)
    start = previous_job.result if previous_job else None
    commit = job.base_commit
    if not commit:
        commit = _pin(context, _choose_base_commit(context, repo, start))

    start_patch = start.patch if start else None
    workspaces = context.services.workspaces
    checkout = workspaces.checkout(context.folder, repo, commit, start_patch, context.running.should_stop)
    context.repository = Repository(repo, commit, checkout)


def _choose_base_commit(context: AttemptContext, repo: RepoSettings, start: Result | None) -> str:
    """The commit that earlier jobs' patches were made for, or else the one that the ref names now."""
    if start and start.base_commit:
        return start.base_commit
    shared = shared_base_commit(context.job, context.upstream)
    if shared:
        return shared
    return context.services.workspaces.resolve(repo, context.job.ref, context.running.should_stop)


def _pin(context: AttemptContext, commit: str) -> str:
    """Stores the commit on the job, so that a retry does not follow a branch that has moved. The first one stands."""
    leases = context.services.leases
    return retry_while_unavailable(lambda: leases.pin(context.running.lease, commit), context.settings.lease_seconds)
