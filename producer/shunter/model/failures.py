"""Why an attempt or a job failed."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict

from shunter.model.tolerance import OpenEnum, OrUnknown


class Category(OpenEnum):
    """The kind of a failure. It decides whether the job is retried, falls back or stops."""

    RATE_LIMIT = "rate_limit"
    """The provider asked for fewer requests."""
    OVERLOADED = "overloaded"
    """The provider is overloaded, or failed on its side."""
    NETWORK = "network"
    """The provider could not be reached."""
    CRASHED = "crashed"
    """The CLI died."""
    EMPTY_OUTPUT = "empty_output"
    """The CLI ended without an answer."""
    UNKNOWN = "unknown"
    """No rule recognised the error."""
    TIMEOUT = "timeout"
    """The agent ran, or was silent, for too long."""
    INVALID_OUTPUT = "invalid_output"
    """The answer is not what the job asked for, such as JSON that satisfies its schema."""
    TRUNCATED_OUTPUT = "truncated_output"
    """The answer was cut off."""
    VERIFY_FAILED = "verify_failed"
    """The repository's verify command rejected the changes."""
    QUOTA = "quota"
    """The account's allowance or credit is used up."""
    AUTH = "auth"
    """The CLI has no login, or the provider refused it."""
    CONFIG = "config"
    """The backend cannot run the job as it is set up, such as with a missing command or an unknown model."""
    CONTEXT_OVERFLOW = "context_overflow"
    """The conversation does not fit the model's context window."""
    REFUSED = "refused"
    """The provider declined the content."""
    LIMIT = "limit"
    """The job reached a limit, such as its `max_tokens`."""
    WORKSPACE = "workspace"
    """The worker could not prepare or read the job's folder or checkout."""
    WORKER_LOST = "worker_lost"
    """The worker died or froze during the attempt."""
    INTERRUPTED = "interrupted"
    """The worker had to give the attempt up, such as to shut down."""
    CANCELLED = "cancelled"
    """Someone cancelled the job."""
    EXPIRED = "expired"
    """The deadline passed before the job could run."""
    DEPENDENCY_FAILED = "dependency_failed"
    """A job that this one comes after did not succeed."""


# For each category: whether the same run could succeed if simply repeated soon, and what an operator should do.
_DEFAULTS: dict[Category, tuple[bool, str]] = {
    Category.RATE_LIMIT: (True, "Lower this backend's max_concurrency, or raise the account's rate limit."),
    Category.OVERLOADED: (True, "Check the provider's status page; a backend from another provider gets around it."),
    Category.NETWORK: (True, "Check the worker's route to the provider: DNS, proxy, firewall and base URL."),
    Category.CRASHED: (True, "Read the attempt's stderr, and check the worker's memory and the CLI's version."),
    Category.EMPTY_OUTPUT: (True, "Read the attempt's log; if it recurs, reword the prompt or use another model."),
    Category.UNKNOWN: (True, "Read the attempt's log, and add a rule for this message under [[rules]] in settings."),
    Category.TIMEOUT: (True, "Raise the job's timeout or the worker's silence_seconds, or split the task."),
    Category.INVALID_OUTPUT: (True, "Simplify the schema, or describe the wanted answer in the prompt."),
    Category.TRUNCATED_OUTPUT: (True, "Ask for a shorter answer, or raise the model's output limit."),
    Category.VERIFY_FAILED: (True, "Read the verify output and the rejected patch, then sharpen the prompt."),
    Category.QUOTA: (False, "Wait for the reset, or add credit and run `shunter resume BACKEND`."),
    Category.AUTH: (False, "Log the CLI in or give it a key (see `shunter doctor`), then `shunter resume BACKEND`."),
    Category.CONFIG: (False, "Check the backend's command, model and flags with `shunter doctor` on that worker."),
    Category.CONTEXT_OVERFLOW: (False, "Shorten the prompt, or use a model with a larger context window."),
    Category.REFUSED: (False, "The provider declined the content. Reword the prompt and submit a new job."),
    Category.LIMIT: (False, "Raise the limit that was reached, or split the task."),
    Category.WORKSPACE: (False, "Check the repository's URL and ref, and the worker's free disk space."),
    Category.WORKER_LOST: (True, "Find out why the worker died or froze: out of memory, eviction, a host restart."),
    Category.INTERRUPTED: (True, "Raise drain_seconds if jobs should finish before a worker stops."),
    Category.CANCELLED: (False, "Run `shunter retry ID` to start it again."),
    Category.EXPIRED: (False, "Check `shunter backends` and that a worker serves the queue, then retry the job."),
    Category.DEPENDENCY_FAILED: (False, "Retry the job that failed: the jobs after it then resume by themselves."),
}
_DEFAULT_IF_UNKNOWN = (False, "A later release of Shunter recorded this failure. Upgrade for advice on it.")


def naming_backend(hint: str, backend: str | None) -> str:
    """The hint with the backend's name in its command, so that it can be pasted."""
    if not backend:
        return hint
    return hint.replace(" BACKEND`", f" {backend}`")


HostFault = Literal["backend", "repo", "host"]
"""What a worker's host cannot serve: the attempt's backend, the job's repository, or any job at all."""


class Failure(BaseModel):
    """What went wrong, and what to do about it."""

    model_config = ConfigDict(frozen=True, extra="allow")  # keeps the fields that a later release added

    category: Annotated[Category, OrUnknown]
    """The kind of failure, for programs to branch on."""
    message: str
    """What happened, for people to read."""
    hint: str
    """What an operator can do about it."""
    retryable: bool
    """Whether repeating the same run on the same backend, soon, could succeed."""
    retry_at: datetime | None = None
    """The reset that the provider stated."""
    host_fault: Annotated[HostFault, OrUnknown] | None = None
    """Set if the fault lies with the worker's host, so that another host may well succeed."""
    excused: bool = False
    """The host was at fault and another worker could take the job, so the attempt counts against no limit."""

    @classmethod
    def of(
        cls,
        category: Category,
        message: str,
        *,
        hint: str | None = None,
        retryable: bool | None = None,
        retry_at: datetime | None = None,
        host_fault: HostFault | None = None,
    ) -> Self:
        """A failure with its category's usual hint and retryability, unless they are given."""
        usually_retryable, usual_hint = _DEFAULTS.get(category, _DEFAULT_IF_UNKNOWN)
        if retryable is None:
            retryable = usually_retryable
        return cls(
            category=category,
            message=message,
            hint=hint or usual_hint,
            retryable=retryable,
            retry_at=retry_at,
            host_fault=host_fault,
        )
