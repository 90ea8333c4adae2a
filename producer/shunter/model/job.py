"""A job as callers see it. Its JSON is what `--json` and the HTTP API give."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from shunter.model.failures import Failure

Model = TypeVar("Model", bound=BaseModel)
Kind = Literal["prompt", "tracker", "search"]
Access = Literal["read-only", "edit", "unsafe"]
ACCESS_LEVELS: tuple[Access, ...] = ("read-only", "edit", "unsafe")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True, defer_build=True)


class State(StrEnum):
    QUEUED = "queued"
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class Usage(Record):
    input_tokens: int = 0
    """Everything sent to the model, cached tokens included."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None
    """Null where the CLI reports no cost."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Source(Record):
    title: str
    url: str


class Result(Record):
    text: str
    data: Any = None
    """The validated JSON answer, if the job has a schema."""
    backend: str
    patch: str | None = None
    """For a job with a repository: input for `git apply` on `base_commit`."""
    base_commit: str | None = None
    changed_files: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    session_id: str | None = None
    warnings: tuple[str, ...] = ()

    def parse(self, model: type[Model]) -> Model:
        """The answer as an instance of the pydantic model that was given as the job's schema."""
        return model.model_validate(self.data)


class Attempt(Record):
    number: int
    backend: str
    worker: str
    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    error: Failure | None = None
    stderr_tail: str = ""
    stdout_tail: str = ""
    """Kept for failed attempts only; `Client.logs` has more."""
    usage: Usage | None = None
    session_id: str | None = None
    patch: str | None = None
    """What a failed attempt had changed when it ended."""
    feedback: str | None = None
    """What was wrong with the answer, as told to the next attempt."""


class Event(Record):
    """One line of a job's history."""

    at: datetime
    event: str
    detail: str = ""


class Waiting(Record):
    reason: Literal["delay", "backoff", "dependency", "backend_closed", "backend_full"]
    detail: str = ""
    until: datetime | None = None


class Delivery(Record):
    """The state of a job's webhook."""

    url: str
    state: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    last_error: str | None = None
    next_attempt_at: datetime | None = None


class Job(Record):
    id: str
    kind: Kind = "prompt"
    agent: str | None = None
    team: str | None = None
    prompt: str
    state: State
    waiting: Waiting | None = None
    cancel_requested: bool = False
    result: Result | None = None
    error: Failure | None = None
    attempts: tuple[Attempt, ...] = ()
    history: tuple[Event, ...] = ()
    webhook: Delivery | None = None

    created_at: datetime
    ended_at: datetime | None = None
    deadline_at: datetime

    chain: tuple[str, ...]
    models: dict[str, str] = {}
    json_schema: dict[str, Any] | None = None
    input: dict[str, Any] = {}
    """What a ready-made job needs besides its prompt."""
    access: Access = "read-only"
    queue: str = "default"
    priority: int = 5
    tags: tuple[str, ...] = ()
    idempotency_key: str | None = None
    timeout_seconds: float | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None

    after: tuple[str, ...] = ()
    needs: Literal["all", "any"] = "all"
    """How many of `after` must succeed. The job waits for all of them to end either way."""
    references: dict[str, str | None] = {}
    """For a team job: each `$name`, and the job whose output it stands for."""

    repo: str | None = None
    ref: str | None = None
    base_commit: str | None = None
    require_changes: bool = False

    @property
    def ended(self) -> bool:
        return self.state.ended

    @property
    def upstream_ids(self) -> list[str]:
        """The jobs that this one comes after or refers to."""
        referenced = [job_id for job_id in self.references.values() if job_id]
        return [*self.after, *referenced]


class Page(Record):
    jobs: tuple[Job, ...]
    next_cursor: str | None = None
