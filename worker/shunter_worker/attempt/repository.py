"""The stage that gives a job with a repository its clean checkout."""

from shunter.errors import unknown_name
from shunter.model.failures import Category
from shunter.settings.repos import RepoSettings
from shunter.submission.known_names import known_names_of
from shunter.submission.tenant_limits import limits_of, may_use
from shunter_worker.attempt import merging, setup, starting_point
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.rejection import Rejected


def check_out(context: AttemptContext) -> None:
    """Fills the folder with the base commit, the patch of the job that this one builds on, and the set-up."""
    job = context.job
    if not job.repo:
        return
    repo = settings_of(context)
    commit = starting_point.base_commit(context, repo)
    merged = None
    if job.merge:
        merged = merging.merge(context, repo, commit)
        start_patch = merged.patch or None
        is_verified = not merged.is_new
    else:
        start_patch = starting_point.start_patch(context, repo, commit)
        is_verified = not context.continuation.inherits_failed_work
    source = setup.Source(repo, commit, start_patch)
    checkout = setup.check_out_for_agent(context, source, is_verified=is_verified)
    context.repository = Repository(repo, commit, start_patch, checkout, merged, is_verified)
    context.warnings += checkout.warnings


def settings_of(context: AttemptContext) -> RepoSettings:
    """How this worker is told to treat the job's repository."""
    name = context.job.repo or ""
    repos = context.settings.repos
    if name not in repos:
        limits = limits_of(context.job.tenant, known_names_of(context.settings))
        message = unknown_name("repo", name, [known for known in repos if may_use(limits, known)]).message
        raise Rejected.of(Category.WORKSPACE, message, hint="Give all of a queue's workers the same repos.")
    return repos[name]
