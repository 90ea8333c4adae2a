"""The stage that gives a job with a repository its clean checkout."""

from shunter.errors import unknown_name
from shunter.model.failures import Category
from shunter_worker.attempt import starting_point
from shunter_worker.attempt.context import AttemptContext, Repository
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

    commit = starting_point.base_commit(context, repo)
    start_patch = starting_point.start_patch(context, repo, commit)
    workspaces = context.services.workspaces
    checkout = workspaces.checkout(context.folder, repo, commit, start_patch, context.running.should_stop)
    context.repository = Repository(repo, commit, start_patch, checkout)
    context.warnings += checkout.warnings
