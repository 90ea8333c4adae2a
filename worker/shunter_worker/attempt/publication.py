"""The stage that settles, before anything is paid for, whether and where a job's work will be published."""

from collections.abc import Iterator

from shunter.model.build import merged_jobs
from shunter.model.failures import Category
from shunter.model.job import Job, Result, State
from shunter.model.publication import Publication, own_branch
from shunter.settings.repos import RepoSettings
from shunter.store.worker_side.publications import Publications
from shunter_worker.attempt.builds import published_before
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.upstream import predecessor
from shunter_worker.publishing import forges
from shunter_worker.publishing.errors import PublishFailed, TryLater
from shunter_worker.publishing.steps import check_allowed, closed_error, deleted_error
from shunter_worker.rejection import Rejected
from shunter_worker.workspace.errors import NoSuchRef


def aim_publication(context: AttemptContext) -> None:
    """Refuses a job that this worker could not publish, and stores the branch and the base of any other."""
    job = context.job
    name = job.repo or ""
    repo = context.settings.repos.get(name)
    if not job.publish or not repo:  # `check_out` refuses a repository that is not known
        return
    try:
        check_allowed(name, repo, job.publish)
        aim = _continued(context, repo) or Publication(branch=own_branch(job.id), base=_asked_base(context))
    except PublishFailed as error:
        raise Rejected.of(Category.WORKSPACE, error.message, hint=error.hint) from None

    outbox = Publications(context.services.store.database, context.settings.lease_seconds)
    needs_approval = repo.require_approval == "publish"
    aim = context.patiently(lambda: outbox.aim(job.id, name, aim, needs_approval=needs_approval))

    # A follow-up starts from what is there now, with whatever people have added. One that follows up unpublished
    # work must start from that work instead.
    if _has_branch(context.upstream.get(job.follows or "")):
        was_merged = aim.branch == own_branch(job.id)
        context.published_ref = aim.base if was_merged else f"refs/heads/{aim.branch}"


def _has_branch(job: Job | None) -> bool:
    return bool(job and job.state is State.SUCCEEDED and job.publication and job.publication.branch)


def _lineage(context: AttemptContext) -> Iterator[Job]:
    """The job whose work this one starts from, then the one whose work that started from, and so on."""
    job = context.job
    upstream = context.upstream
    while True:
        earlier = upstream.get(job.follows) if job.follows else predecessor(job, upstream)
        if job.merge:
            earlier = next(iter(merged_jobs(job, upstream)), None)
        if earlier is None:
            return
        yield earlier
        job = earlier
        upstream = {other.id: other for other in context.read_jobs(job.upstream_ids)}


def _followed(context: AttemptContext, repo: RepoSettings) -> Job | None:
    """The latest published job among those that this one follows up, directly or not, or that of its build."""
    for earlier in (*context.continuation.lineage, published_before(context, repo)):
        if earlier and _has_branch(earlier):
            return earlier
    return None


def _continued(context: AttemptContext, repo: RepoSettings) -> Publication | None:
    """The branch and the pull request to add to. Once that is merged, a follow-up has its own."""
    followed = _followed(context, repo)
    if followed is None or followed.publication is None:
        return None
    earlier = followed.publication
    afresh = Publication(branch=own_branch(context.job.id), base=earlier.base)
    if not earlier.number and _was_merged_and_deleted(context, repo, earlier, followed.result):
        return afresh
    if repo.forge and earlier.number:
        try:
            with forges.connect(repo.forge) as forge:
                pull_request = forge.read(earlier.number)
        except TryLater:
            pass  # the work need not wait for the forge, and publishing asks again
        else:
            if pull_request.state == "merged":
                return afresh
            if pull_request.state == "closed":
                raise closed_error(pull_request)
    return Publication(branch=earlier.branch, base=earlier.base, url=earlier.url, number=earlier.number)


def _was_merged_and_deleted(
    context: AttemptContext, repo: RepoSettings, earlier: Publication, result: Result | None
) -> bool:
    """For a branch with no pull request to ask about. Raises `PublishFailed` if it is gone, and its work with it."""
    workspaces = context.services.workspaces
    should_stop = context.running.should_stop
    try:
        workspaces.resolve(repo, f"refs/heads/{earlier.branch}", should_stop)
    except NoSuchRef:
        base_tip = workspaces.resolve(repo, earlier.base, should_stop)
        if result and workspaces.has_merged(repo, base_tip, result, should_stop):
            return True
        raise deleted_error(earlier.branch) from None
    return False


def _asked_base(context: AttemptContext) -> str | None:
    """The job's ref. With none, it starts from an earlier job's commit, so its work is meant for the same branch."""
    if context.job.ref:
        return context.job.ref
    for earlier in _lineage(context):
        if earlier.publication:
            return earlier.publication.base
        if earlier.ref:
            return earlier.ref
    return None
