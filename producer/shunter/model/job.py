"""A job as callers see it. Its JSON is what `--json` and the HTTP API give."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError

from shunter.model.attempt import Attempt, ReviewVerdict
from shunter.model.failures import Failure
from shunter.model.kinds import KindName
from shunter.model.publication import ApprovalStep, Publication, PublishAs
from shunter.model.record import Record, StoredRecord
from shunter.model.tolerance import OpenEnum, OrUnknown

Model = TypeVar("Model", bound=BaseModel)
Access = Literal["read-only", "edit", "unsafe"]
"""What an agent may do: only read, also edit its folder, or run with its CLI's safeguards off."""
ACCESS_LEVELS: tuple[Access, ...] = ("read-only", "edit", "unsafe")
"""From the least access to the most."""
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
"""How hard a model is to think."""
EFFORTS: tuple[str, ...] = get_args(Effort)
"""From the least effort to the most."""
WaitingReason = Literal[
    "delay",
    "backoff",
    "dependency",
    "backend_closed",
    "backend_full",
    "worker",
    "approval",
    "publication",
    "lock",
    "tenant",
]
"""Keep it equal to WAITING_REASONS in `store/lua/lib/job.lua`."""


class State(OpenEnum):
    """Where a job is in its life."""

    QUEUED = "queued"
    """Ready to run, as soon as a worker is free."""
    WAITING = "waiting"
    """Held back; `Job.waiting` says why."""
    RUNNING = "running"
    """A worker is making an attempt."""
    SUCCEEDED = "succeeded"
    """Ended with a `Job.result`."""
    FAILED = "failed"
    """Ended with a `Job.error`."""
    CANCELLED = "cancelled"
    """Ended at someone's request."""

    @property
    def ended(self) -> bool:
        """Whether only a retry moves a job on from here. `Job.ended` can also tell for an unknown state."""
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class Source(StoredRecord):
    """A web page that a search drew on."""

    title: str
    """The page's title."""
    url: str
    """The page's address."""


def _count_changed_files(result: dict[str, Any]) -> int:
    # Every line of a file's own starts with a sign, so none is taken for a rename.
    renames = (result.get("patch") or "").count("\nrename from ")
    return max(0, len(result.get("changed_files", ())) - renames)


class Result(StoredRecord):
    """What a job that succeeded produced."""

    text: str
    """The agent's final answer."""
    data: Any = None
    """The validated JSON answer, if the job has a schema."""
    backend: str
    """The backend that answered."""
    patch: str | None = None
    """For a job with a repository: input for `git apply` on `base_commit`."""
    base_commit: str | None = None
    """The commit that `patch` applies to."""
    changed_files: tuple[str, ...] = ()
    """The paths that `patch` touches. A renamed file is here under both of its names."""
    changed_file_count: int = Field(default_factory=_count_changed_files)
    """How many files `patch` changes. A renamed file counts once."""
    artifacts: tuple[str, ...] = ()
    """The paths of the files that were kept, which `Client.artifact` reads."""
    sources: tuple[Source, ...] = ()
    """For a search: the pages that the answer drew on."""
    session_id: str | None = None
    """The CLI's own id for the conversation, if it gave one."""
    warnings: tuple[str, ...] = ()
    """What went wrong without failing the job, such as a secret that was masked in the answer."""

    def parse(self, model: type[Model]) -> Model:
        """The answer as an instance of the pydantic model that was given as the job's schema."""
        try:
            return model.model_validate(self.data)
        except ValidationError:
            pass  # a strict model takes text for a date, or a list for a tuple, only from JSON
        return model.model_validate_json(json.dumps(self.data))


class Review(StoredRecord):
    """How a second agent is to review a job's patch."""

    chain: tuple[str, ...] | None = None
    """The reviewer's backends, in order. Null means the job's own, with the author's last."""
    rounds: int = 2
    """The most reviews. After each but the last, the author may answer the objections."""
    instructions: str | None = None
    """What the reviewer is to look for."""


class Event(StoredRecord):
    """One line of a job's history."""

    at: datetime
    """When it happened, on Redis's clock."""
    event: str
    """What happened, such as `submitted`, `started` or `attempt_failed`."""
    detail: str = ""
    """The particulars, for people to read."""


class Waiting(StoredRecord):
    """Why a job is held back."""

    reason: Annotated[WaitingReason, OrUnknown]
    """What it waits for: its delay, a retry's backoff, another job, a backend to open or to free a slot, a
    worker that has its features, an operator's approval, the publication of its finished work, its lock, or a
    limit of its tenant."""
    detail: str = ""
    """The same for people to read, naming the job, the backend or the limit."""
    until: datetime | None = None
    """When the wait should end; null if nobody can tell."""


class Delivery(StoredRecord):
    """The state of a job's webhook."""

    url: str
    """Where the job is posted when it ends."""
    state: Annotated[Literal["pending", "delivered", "failed"], OrUnknown] = "pending"
    """`failed` means that it was given up on."""
    attempts: int = 0
    """How many times it has been tried for the job's latest ending."""
    last_error: str | None = None
    """Why the latest finished try failed."""
    next_attempt_at: datetime | None = None
    """When a failed try is repeated."""


class Job(StoredRecord):
    """A job as it was when it was read. Its kind, state and the like may hold values from a later release."""

    id: str
    """Hexadecimal. Wherever an id is asked for, the start of one will do."""
    kind: Annotated[KindName, OrUnknown] = "prompt"
    """Decides how the prompt is put to the agent, and how the answer is checked."""
    agent: str | None = None
    """The team agent whose instructions it runs with."""
    team: str | None = None
    """The team whose outputs `$name` refers to."""
    tenant: str | None = None
    """Who pays for it. Its share of the fleet and its limits are the tenant's."""
    batch: str | None = None
    """The id of the batch that it was submitted in, if any."""
    schedule: str | None = None
    """The name of the schedule that made it, if any."""
    scheduled_for: datetime | None = None
    """The tick that it stands for; null for a run that someone asked for."""
    prompt: str
    """The task, as it was submitted."""
    state: Annotated[State, OrUnknown]
    """Where it is in its life."""
    waiting: Waiting | None = None
    """Why it is held back, while its state is `waiting`."""
    cancel_requested: bool = False
    """It was cancelled while running, and its worker has yet to stop the agent."""
    result: Result | None = None
    """Set once it has succeeded. A job that publishes has it as soon as its work is done, whatever follows."""
    error: Failure | None = None
    """Set once it has failed or been cancelled."""
    acknowledged_by: str | None = None
    """Who has seen its failure and means to leave it so. Null again once it is retried."""
    acknowledged_at: datetime | None = None
    """When they said so."""
    attempts: tuple[Attempt, ...] = ()
    """Every attempt so far, oldest first."""
    history: tuple[Event, ...] = ()
    """Everything that has happened to it, oldest first."""
    webhook: Delivery | None = None
    """Null if it has no webhook."""
    publication: Publication | None = None
    """For a job with `publish`: set once its work is done."""

    created_at: datetime
    """When it was submitted."""
    ended_at: datetime | None = None
    """Null until it ends, and again after an operator's retry."""
    deadline_at: datetime
    """No attempt starts after this; the job then fails as `expired`."""

    chain: tuple[str, ...]
    """The backends to try, in order."""
    models: dict[str, str] = Field(default_factory=dict)
    """The model to use on a backend, where it is not that backend's own setting."""
    json_schema: dict[str, Any] | None = None
    """The JSON Schema that the answer must satisfy."""
    pydantic_rules: str | None = None
    """For workers, if the schema came from a pydantic model: what else it asks of the answer. Its form may change."""
    warnings: tuple[str, ...] = ()
    """What was doubtful in the request, such as a schema that checks nothing."""
    input: dict[str, Any] = Field(default_factory=dict)
    """What a ready-made job needs besides its prompt."""
    instructions: str | None = None
    """What is added to the agent's system prompt."""
    effort: Annotated[Effort, OrUnknown] | None = None
    """How hard the model is to think; null leaves it to the backend."""
    files: tuple[str, ...] = ()
    """The paths of the files that the agent is given."""
    artifacts: tuple[str, ...] = ()
    """The patterns of the files to keep."""
    metadata: Any = None
    """The caller's own JSON, as it was given."""
    access: Annotated[Access, OrUnknown] = "read-only"
    """What the agent may do."""
    sandbox: bool = False
    """Whether it must run in a sandbox, whatever its worker's settings say."""
    queue: str = "default"
    """Only workers that serve this queue take it."""
    priority: int = 5
    """From 0 to 9; the highest goes first."""
    tags: tuple[str, ...] = ()
    """The caller's own labels, for filters and usage reports."""
    idempotency_key: str | None = None
    """Submitting the same request with this key again gives this job."""
    timeout_seconds: float | None = None
    """The longest that the agent may run in one attempt; null leaves it to the worker."""
    max_tokens: int | None = None
    """The most tokens that its attempts may use together."""
    max_cost_usd: float | None = None
    """The most that its attempts may cost together."""
    resume: bool = True
    """After an interruption or a rejection, the same CLI goes on from its checkpoint."""
    handover: bool = False
    """A fallback starts from the checkpoint's files and a note."""
    features: tuple[str, ...] = ()
    """Its options that not every release knows. Only a worker that supports them all runs it."""

    after: tuple[str, ...] = ()
    """The ids of the jobs that must end before it starts."""
    needs: Annotated[Literal["all", "any"], OrUnknown] = "all"
    """How many of `after` must succeed. The job waits for all of them to end either way."""
    lock: str | None = None
    """Of its tenant's jobs with this name, one runs at a time."""
    follows: str | None = None
    """For a follow-up: the id of the job whose conversation and files it continues."""
    references: dict[str, str | None] = Field(default_factory=dict)
    """For a team job: each `$name`, and the job whose output it stands for."""

    repo: str | None = None
    """The name, in the workers' settings, of the repository that it works on, or the path of a local one."""
    repo_name: str | None = None
    """If `repo` is a path that the settings also name: that name, under which it is counted and can be found."""
    ref: str | None = None
    """The branch, tag or commit to start from; null for the repository's default."""
    base_commit: str | None = None
    """The commit that all attempts start from, fixed by the first checkout."""
    require_changes: bool = False
    """An attempt that changes no file counts as failed."""
    review: Review | None = None
    """Set if a second agent must approve its patch."""
    merge: bool = False
    """It starts from the merged patches of the jobs that it comes after."""
    publish: Annotated[PublishAs, OrUnknown] | None = None
    """Whether its patch becomes a branch, or a branch with a pull request."""
    approval: Annotated[ApprovalStep, OrUnknown] | None = None
    """The step for which it asked to wait for an operator. Its repository may require another."""

    @property
    def ended(self) -> bool:
        """Whether it is over, however it went."""
        if self.state.known:
            return self.state.ended
        return self.ended_at is not None

    @property
    def verdicts(self) -> tuple[ReviewVerdict, ...]:
        """What its reviewers have decided, oldest first."""
        return tuple(attempt.verdict for attempt in self.attempts if attempt.verdict)

    @property
    def authors_attempts(self) -> tuple[Attempt, ...]:
        """Its attempts without the reviews."""
        return tuple(attempt for attempt in self.attempts if attempt.role == "author")

    @property
    def upstream_ids(self) -> list[str]:
        """The jobs that this one comes after, refers to or follows."""
        referenced = [job_id for job_id in (*self.references.values(), self.follows) if job_id]
        return [*self.after, *referenced]


class Page(Record):
    """One page of a list of jobs."""

    jobs: tuple[Job, ...]
    """Newest first."""
    next_cursor: str | None = None
    """Pass it as `cursor` to get the next page; null on the last."""
