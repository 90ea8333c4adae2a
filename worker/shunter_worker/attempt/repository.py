"""The stages for a job with a repository: a clean checkout before the agent, and its changes afterwards."""

from contextlib import suppress

from shunter.errors import unknown_name
from shunter.model.failures import Category
from shunter.model.job import Result
from shunter.settings.sections import RepoSettings
from shunter.store.connection import retry_while_unavailable
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.upstream import predecessor, shared_base_commit
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import WorkspaceError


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


def collect_changes(context: AttemptContext) -> None:
    """Takes the patch before verify runs, so that verify's caches and build output are not in it."""
    if context.repository:
        context.repository.changes()


def require_changes(context: AttemptContext) -> None:
    """Rejects an agent that only talked, if the job asks for changes."""
    if not context.repository or not context.job.require_changes:
        return
    if not context.repository.changes().changed:
        raise Rejected.of(
            Category.VERIFY_FAILED,
            "The agent changed nothing, and the job requires changes",
            feedback="No file was changed. Make the change in the files of the checkout; describing it is not enough.",
            hint="Read the attempt's log for denied tools or a broken sandbox, and run `shunter doctor`.",
        )


def keep_rejected_patch(context: AttemptContext) -> None:
    """Saves what a failed attempt had changed, for the operator and for the next attempt's prompt."""
    if not context.repository:
        return
    with suppress(WorkspaceError):  # the failure matters more than its leftovers
        patch = context.repository.changes().patch
        if patch:
            context.rejected_patch = context.services.redactor.mask_known(patch)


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
