"""Makes the publications that the outbox owes. Each has a thread, and takes no slot from the agents."""

import random
import threading
import time
from dataclasses import dataclass, field

import structlog

from shunter.errors import JobNotFound, StoreUnavailable
from shunter.model.build import is_last_job
from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter.model.publication import Publication
from shunter.settings.repos import RepoSettings
from shunter.settings.sections import Settings
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.publications import Line, PublicationLease, Publications
from shunter.text import preview
from shunter_worker.publishing.build_plan import plan_for_build
from shunter_worker.publishing.errors import PublishFailed, TryLater
from shunter_worker.publishing.plan import Plan, plan_for
from shunter_worker.publishing.steps import PublicationTry, check_allowed
from shunter_worker.redaction import Redactor
from shunter_worker.workspace import WorkspaceError, Workspaces, WorkspaceStopped

log = structlog.get_logger()

_THREADS_PER_LINE = 2  # forges take many calls at once for abuse
_LONGEST_BACKOFF_SECONDS = 300
_LONGEST_ASKED_SECONDS = 6 * 3600  # a wrong header must not use up all of the job's time
_CLOSING_SECONDS = 3
_RETRY_HINT = "Mend the cause, then retry the job: that only publishes, and runs no agent."


def next_try_seconds(error: Exception, tries: int, chance: float) -> float | None:
    """The wait before the next try; None means give up. `chance`, from 0 to 1, spreads the tries out."""
    if isinstance(error, WorkspaceStopped):
        return 0  # any other worker may go on at once
    passing_git_fault = isinstance(error, WorkspaceError) and error.failure.retryable
    if not passing_git_fault and not isinstance(error, TryLater | StoreUnavailable):
        return None
    backoff = min(2.0 ** min(tries - 1, 20), _LONGEST_BACKOFF_SECONDS) * (1 + chance / 5)
    return max(backoff, _asked_seconds(error))


def _asked_seconds(error: Exception) -> float:
    if isinstance(error, TryLater):
        return min(error.wait_seconds, _LONGEST_ASKED_SECONDS)
    return 0


@dataclass(frozen=True)
class _Task:
    """A try that is under way."""

    line: Line
    lease: PublicationLease
    stop: threading.Event = field(default_factory=threading.Event)


class Publisher:
    """Any worker that has a repository publishes its jobs, whichever worker ran them."""

    def __init__(self, settings: Settings, store: Store, workspaces: Workspaces, redactor: Redactor) -> None:
        self._settings = settings
        self._jobs = store.jobs
        self._outbox = Publications(store.database, settings.lease_seconds)
        self._workspaces = workspaces
        self._redactor = redactor
        self._tasks: dict[threading.Thread, _Task] = {}

    def dispatch(self) -> None:
        """Renews the leases of the tries that are under way, and starts on what is due, as far as there is room."""
        self._tasks = {thread: task for thread, task in self._tasks.items() if thread.is_alive()}
        for task in self._tasks.values():
            if not self._outbox.renew(task.lease):
                task.stop.set()
        for line in self._outbox.due_lines():
            if self._is_ours(line):
                self._start_threads(line)

    def close(self) -> None:
        """Hands back what is under way. Whatever is too slow for that falls due when its lease is up."""
        tasks = dict(self._tasks)
        for task in tasks.values():
            task.stop.set()
        give_up_at = time.monotonic() + _CLOSING_SECONDS
        for thread in tasks:
            thread.join(max(0, give_up_at - time.monotonic()))

    def _is_ours(self, line: Line) -> bool:
        repo = self._settings.repos.get(line.repo)
        if repo is None:
            return False
        # Two commands that share the embedded Redis may each have their own repository of this name.
        queues = (line.queue, self._settings.queues[0])
        if any(queue.startswith(LOCAL_QUEUE_PREFIX) for queue in queues) and line.queue not in self._settings.queues:
            return False
        try:
            check_allowed(line.repo, repo, "branch")
        except PublishFailed:  # it is left to the workers that can; if none does, we take it so that it fails visibly
            return line.overdue_seconds > 2 * self._settings.lease_seconds
        return True

    def _start_threads(self, line: Line) -> None:
        needs_approval = self._settings.repos[line.repo].require_approval == "publish"
        under_way = sum(task.line.name == line.name for task in self._tasks.values())
        for _ in range(_THREADS_PER_LINE - under_way):
            lease = self._outbox.claim(line, needs_approval=needs_approval)
            if lease is None:
                return
            task = _Task(line, lease)
            thread = threading.Thread(target=self._work_on, args=[task], name="publish", daemon=True)
            thread.start()
            self._tasks[thread] = task

    def _work_on(self, task: _Task) -> None:
        try:
            publication, error = self._try(task)
            retry_while_unavailable(lambda: self._record(task.lease, publication, error), self._settings.outage_seconds)
        except (StoreUnavailable, JobNotFound) as error:  # the lease brings it back, if the job is still there
            log.warning("publication_not_recorded", job_id=task.lease.job_id, error=error.message)

    def _try(self, task: _Task) -> tuple[Publication, Exception | None]:
        """How far it got, and what stopped it."""
        publication = self._jobs.summary(task.lease.job_id).publication
        if publication is None:
            raise JobNotFound("The job is owed no publication")
        this_try = PublicationTry(task.lease.job_id, publication, task.stop.is_set)
        repo = self._settings.repos[task.line.repo]
        try:
            job = self._jobs.get(task.lease.job_id)  # from the archive, if it was retried after it had moved there
            check_allowed(task.line.repo, repo, job.publish)
            this_try.run(self._plan(job, repo, task), self._workspaces, repo, with_pull_request=job.publish == "pr")
        except Exception as error:  # whatever the cause, the job must say it
            return this_try.publication, error
        return this_try.publication, None

    def _plan(self, job: Job, repo: RepoSettings, task: _Task) -> Plan:
        if not is_last_job(job) or not job.base_commit:
            return plan_for(job)
        with self._workspaces.bare(repo, job.base_commit, task.stop.is_set) as repository:
            return plan_for_build(job, self._jobs, repository, self._settings.limits.patch_bytes)

    def _record(self, lease: PublicationLease, publication: Publication, error: Exception | None) -> None:
        context = {"job_id": lease.job_id, "branch": publication.branch, "tries": publication.attempts}
        if error is None:
            if self._outbox.succeed(lease, publication):
                log.info("published", **context, url=publication.url)
            return

        message = preview(self._redactor.mask_all(_words_for(error)), 600)
        publication = publication.model_copy(update={"detail": message})
        seconds = next_try_seconds(error, publication.attempts, random.random())
        if seconds is None:
            hint = getattr(error, "hint", None) or _RETRY_HINT
            failure = Failure.of(Category.WORKSPACE, f"The work is done, but was not published. {message}", hint=hint)
            if self._outbox.fail(lease, publication, failure):
                log.error("publication_failed", **context, error=message)
        elif self._outbox.try_again(lease, publication, seconds, limit_seconds=_asked_seconds(error)):
            log.warning("publication_retrying", **context, error=message, seconds=round(seconds, 1))


def _words_for(error: Exception) -> str:
    if isinstance(error, WorkspaceStopped):
        return "The worker was told to stop"
    return getattr(error, "message", None) or f"Unexpected {type(error).__name__}: {error}"
