"""Why an attempt or a job failed."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict


class Category(StrEnum):
    RATE_LIMIT = "rate_limit"
    OVERLOADED = "overloaded"
    NETWORK = "network"
    CRASHED = "crashed"
    EMPTY_OUTPUT = "empty_output"
    UNKNOWN = "unknown"
    TIMEOUT = "timeout"
    INVALID_OUTPUT = "invalid_output"
    TRUNCATED_OUTPUT = "truncated_output"
    VERIFY_FAILED = "verify_failed"
    QUOTA = "quota"
    AUTH = "auth"
    CONFIG = "config"
    CONTEXT_OVERFLOW = "context_overflow"
    REFUSED = "refused"
    LIMIT = "limit"
    WORKSPACE = "workspace"
    WORKER_LOST = "worker_lost"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    DEPENDENCY_FAILED = "dependency_failed"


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


class Failure(BaseModel):
    model_config = ConfigDict(frozen=True)

    category: Category
    message: str
    hint: str
    retryable: bool
    """Whether repeating the same run on the same backend, soon, could succeed."""
    retry_at: datetime | None = None
    """The reset that the provider stated."""

    @classmethod
    def of(
        cls,
        category: Category,
        message: str,
        *,
        hint: str | None = None,
        retryable: bool | None = None,
        retry_at: datetime | None = None,
    ) -> Self:
        """A failure with its category's usual hint and retryability, unless they are given."""
        usually_retryable, usual_hint = _DEFAULTS[category]
        return cls(
            category=category,
            message=message,
            hint=hint or usual_hint,
            retryable=usually_retryable if retryable is None else retryable,
            retry_at=retry_at,
        )
