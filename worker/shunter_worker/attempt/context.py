"""What an attempt's stages know, and hand on to each other."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from shunter.model.attempt import Attempt, Check, ReviewVerdict
from shunter.model.failures import Failure
from shunter.model.job import Job, Result
from shunter.settings.backends import BackendSettings
from shunter.settings.repos import RepoSettings
from shunter.settings.sections import Settings
from shunter.store.builds import Budget
from shunter.store.connection import retry_while_unavailable
from shunter_worker.attempt.continuation import Continuation, StartAgain
from shunter_worker.attempt.running import RunningAttempt
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.backends.images import Image
from shunter_worker.kinds import Answer, JobKind
from shunter_worker.review.draft import Draft
from shunter_worker.sandbox.needs import Needs
from shunter_worker.workspace import Changes, Checkout, Folder
from shunter_worker.workspace.merging.merger import Merged

_T = TypeVar("_T")


@dataclass
class Repository:
    """The job's repository, as this attempt has it."""

    settings: RepoSettings
    """How this worker is told to treat it."""
    base_commit: str
    """The commit that the patch applies to. Every attempt of the job has the same one."""
    start_patch: str | None
    """An earlier job's patch, which the checkout began with."""
    checkout: Checkout
    """The files that the agent works on."""
    merged: Merged | None = None
    """For a job with `merge`: how the start patch came about."""
    start_is_verified: bool = True
    """False if the start patch may not work until the agent has mended it: a new merge, or a failed job's work."""
    _changes: Changes | None = None

    @property
    def conflicts(self) -> tuple[str, ...]:
        """What the merge left for the agent to resolve."""
        return self.merged.conflicts if self.merged else ()

    @property
    def verified_patch(self) -> str | None:
        """The start patch, if it is known to work."""
        if self.start_is_verified:
            return self.start_patch
        return None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the patch lacks, if it has been read."""
        return self._changes.warnings if self._changes else ()

    def changes(self) -> Changes:
        """What the agent changed. The first call reads the files, so nothing that runs after it adds to the patch."""
        if self._changes is None:
            self._changes = self.checkout.changes()
        return self._changes


@dataclass
class AttemptContext:
    """The state of one attempt. Each stage reads what earlier ones have set, and sets its own fields.

    A field with no default does not exist until its stage has run, so a stage that is listed too early fails at once.
    """

    services: WorkerServices
    """What all of this worker's attempts share."""
    running: RunningAttempt
    """The lease, the output log, and whether to stop."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Unwound when the stages are over, whether or not they passed."""
    setback: StartAgain | None = None
    """Why the stages are run a second time, if they are."""

    kind: JobKind = field(init=False, repr=False)
    """What the agent is asked, and which answers will do. Set by `look_up_kind`."""
    backend: BackendSettings = field(init=False, repr=False)
    """The backend that the claim chose, as this worker defines it. Set by `look_up_backend`."""
    upstream: dict[str, Job] = field(default_factory=dict)
    """The jobs that this one comes after or refers to, by id. Set by `load_upstream_jobs`."""
    continuation: Continuation = field(default_factory=Continuation)
    """The earlier work that the agent goes on from. Set by `choose_earlier_work`."""
    folder: Folder = field(init=False, repr=False)
    """Where the agent runs. Set by `make_folder`."""
    published_ref: str | None = None
    """For a follow-up of published work: the branch that now holds that work. Set by `aim_publication`."""
    repository: Repository | None = None
    """Set by `check_out`, if the job has a repository."""
    needs_agent: bool = True
    """False if there is nothing for an agent to do. Set by `answer_clean_merge`, together with `outcome`."""
    build_budget: Budget | None = None
    """For a job of a build: how its caps stood before the agent. Set by `run_agent`."""
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The job's `files`, by path. Set by `give_files`."""
    images: tuple[Image, ...] = field(default=(), repr=False)
    """Those of them that are to be sent with the prompt. Set by `show_new_files`."""
    needs: Needs = field(init=False, repr=False)
    """What the backend's CLI is given in a sandbox. Set by `run_agent`, if there is one."""
    refused_hosts: list[str] = field(default_factory=list)
    """What any of its sandboxes was not allowed to reach."""
    network_notes: list[str] = field(default_factory=list)
    """Why a sandbox did not reach each host. A failure quotes them, since a CLI reports only a fault of the network."""
    exit_code: int | None = None
    """The agent's. Set by `run_agent`, even if the agent fails."""
    outcome: AgentOutcome = field(default_factory=AgentOutcome)
    """What the agent's output said. Set by `run_agent`, even if the agent fails."""
    answer: Answer = field(init=False, repr=False)
    """The answer that the kind accepted. Set by `check_answer`."""
    artifacts: tuple[str, ...] = ()
    """The paths of the files that were kept. Set by `keep_artifacts`."""
    checks: list[Check] = field(default_factory=list)
    """Each run of set-up and verify so far."""
    warnings: list[str] = field(default_factory=list)
    """For the result, from any stage."""
    draft: Draft = field(init=False, repr=False)
    """For a review: the author's work. Set by `load_draft`."""
    verdict: ReviewVerdict | None = None
    """For a review: what the reviewer decided. Set by `take_verdict`."""
    result: Result | None = None
    """What the caller gets. Set by `build_result`."""

    failure: Failure | None = None
    """Why the attempt failed, with secrets masked."""
    attempt_warnings: tuple[str, ...] = ()
    """The warnings of an attempt that gives the job no result, with secrets masked."""
    feedback: str | None = None
    """What the next attempt is told about this one's rejected work."""
    rejected_patch: str | None = None
    """What the agent had changed when its work was rejected, or was put to review."""
    why_no_patch: str | None = None
    """Why a failed attempt has no `rejected_patch`, whatever its agent had changed."""

    @property
    def job(self) -> Job:
        """The job as it was when claimed."""
        return self.running.lease.job

    @property
    def settings(self) -> Settings:
        """The worker's settings."""
        return self.services.settings

    @property
    def backend_name(self) -> str:
        """The name by which the job's chain knows `backend`."""
        return self.running.lease.attempt.backend

    @property
    def is_review(self) -> bool:
        """Whether the attempt reviews another's work."""
        return self.running.lease.attempt.role == "reviewer"

    @property
    def earlier_attempts(self) -> tuple[Attempt, ...]:
        """Those since the job was submitted, or last retried by an operator."""
        return self.running.lease.earlier

    def patiently(self, call: Callable[[], _T]) -> _T:
        """Makes a call to the store, through an outage that is short enough for the lease to outlast it."""
        return retry_while_unavailable(call, self.settings.lease_seconds)

    def read_jobs(self, ids: Sequence[str]) -> list[Job]:
        """Those of the jobs that have not been removed."""
        return self.patiently(lambda: self.services.store.jobs.get_many(ids))

    def to_attempt(self) -> Attempt:
        """The attempt's record, if it were to end now."""
        output = self.running.output
        progress = self.running.progress.fields
        return self.running.lease.attempt.model_copy(
            update={
                "ended_at": self.running.now(),
                "exit_code": self.exit_code,
                "error": self.failure,
                "stderr_tail": output.tail("stderr"),
                "stdout_tail": output.tail("stdout") if self.failure else "",
                "usage": self.outcome.usage,
                "session_id": self.outcome.session_id,
                "patch": self.rejected_patch,
                "why_no_patch": self.why_no_patch,
                "verdict": self.verdict,
                "feedback": self.feedback,
                "resumed_from": progress.get("resumed_from"),
                "prompt_extended": bool(progress.get("prompt_extended")),
                "checkpoint_error": progress.get("checkpoint_error"),
                "warnings": self.attempt_warnings,
                "without_agent": not self.needs_agent,
                "checks": tuple(self.checks),
                "refused_hosts": tuple(self.refused_hosts),
            }
        )
