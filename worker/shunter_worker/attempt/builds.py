"""What is particular to the jobs of a build: their shared base commit, and a last job that may need no agent."""

from shunter.model.build import MERGED_BEFORE, PUBLISHED_BEFORE, BuildPart, is_last_job, merged_jobs, missing_features
from shunter.model.job import Job, State
from shunter.settings.repos import RepoSettings
from shunter.text import counted
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.backends.base import AgentOutcome


def base_commit(context: AttemptContext, repo: RepoSettings, part: BuildPart) -> str:
    """The first job of a round to ask chooses it for all."""
    builds = context.services.store.builds
    batch_id = context.job.batch or ""
    pinned = context.patiently(lambda: builds.base_commit(batch_id, part.round))
    if pinned:
        return pinned
    commit = _choose(context, repo, part)
    return context.patiently(lambda: builds.pin(batch_id, part.round, commit))


def _choose(context: AttemptContext, repo: RepoSettings, part: BuildPart) -> str:
    """A build stays on its commit until the branch has taken in all of its work."""
    workspaces = context.services.workspaces
    should_stop = context.running.should_stop
    tip = workspaces.resolve(repo, context.job.ref, should_stop)
    if not part.round:
        return tip
    for delivered in context.read_jobs([part.round]):
        result = delivered.result
        if result and result.base_commit and not workspaces.has_merged(repo, tip, result, should_stop):
            return result.base_commit
    return tip


def jobs_to_merge(context: AttemptContext, commit: str) -> list[Job]:
    """In a build, work that was made for another commit is in this one already: that is why the base moved."""
    job = context.job
    earlier_jobs = merged_jobs(job, context.upstream)
    if not BuildPart.of(job):
        return earlier_jobs
    merged_before = _referenced(context, MERGED_BEFORE)
    if merged_before and set(merged_before.after) <= {earlier.id for earlier in earlier_jobs}:
        earlier_jobs.append(merged_before)
    return [earlier for earlier in earlier_jobs if earlier.base_commit == commit]


def published_before(context: AttemptContext, repo: RepoSettings) -> Job | None:
    """For a build's last job: the one from an earlier run whose branch it adds to."""
    part = BuildPart.of(context.job)
    earlier = _referenced(context, PUBLISHED_BEFORE)
    if part and earlier and earlier.base_commit == base_commit(context, repo, part):
        return earlier
    return None


def _referenced(context: AttemptContext, name: str) -> Job | None:
    job = context.upstream.get(context.job.references.get(name) or "")
    if job and job.state is State.SUCCEEDED:
        return job
    return None


def answer_clean_merge(context: AttemptContext) -> None:
    """A build's last job needs an agent only for a conflict, or once the merged work has been rejected."""
    job = context.job
    repository = context.repository
    if not repository or not is_last_job(job):
        return
    missing = missing_features(job, context.upstream)
    if missing:
        names = ", ".join(f"{feature.id} ({feature.name})" for feature in missing)
        context.warnings.append(f"Missing from this build: {names}")
    if repository.conflicts or context.continuation.own or any(each.feedback for each in context.earlier_attempts):
        return
    merged = counted(len(merged_jobs(job, context.upstream)), "feature")
    context.outcome = AgentOutcome(text=f"{merged} merged with no conflict to resolve, so no agent was called.")
    context.needs_agent = False
