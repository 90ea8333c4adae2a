"""What the fleet reports about itself."""

from datetime import date, datetime
from typing import Literal

from shunter.model.failures import Category
from shunter.model.job import Access, Record, State


class AgentInfo(Record):
    """A team agent, as far as producers need to know it."""

    chain: tuple[str, ...] | None = None
    model: str | None = None
    aliases: tuple[str, ...] = ()


class KnownNames(Record):
    """The names that a job may use."""

    backends: tuple[str, ...]
    chain: tuple[str, ...]
    repos: tuple[str, ...] = ()
    agents: dict[str, AgentInfo]
    default_agent: str | None = None
    webhook_hosts: tuple[str, ...] = ()


class WorkerInfo(Record):
    name: str
    queues: tuple[str, ...]
    concurrency: int
    running: int = 0
    draining: bool = False
    private: bool = False
    """It belongs to one command, such as `shunter run`, and ends with it."""
    max_access: Access
    started_at: datetime
    catalog: KnownNames


class BackendStatus(Record):
    name: str
    state: Literal["open", "closed", "probing", "paused"] = "open"
    reason: str | None = None
    """A failure category, `daily_cap` or `paused`."""
    message: str | None = None
    reopens_at: datetime | None = None
    probe_at: datetime | None = None
    """When one job next tries it. Earlier than `reopens_at` if that is far off."""
    running: int = 0
    waiting: int = 0
    max_concurrency: int | None = None


class ErrorGroup(Record):
    category: Category
    backend: str | None
    """Null for a failure of the job as a whole, such as `expired`."""
    count: int
    hourly: dict[datetime, int]
    example: str
    example_job: str
    hint: str


class UsageRow(Record):
    """Null in `day`, `backend` or `tag` means that the row sums over it."""

    day: date | None = None
    backend: str | None = None
    tag: str | None = None
    attempts: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class Histogram(Record):
    buckets: dict[str, int]
    """How many fell in each bucket (not cumulative), by its upper bound in seconds. The last is `inf`."""
    sum_seconds: float


class Totals(Record):
    """Counts since the store was created, by backend."""

    attempts: dict[str, dict[str, int]]
    """Then by failure category, or `ok`."""
    fallbacks: dict[str, int]
    """By the backend that was left."""
    input_tokens: dict[str, int]
    output_tokens: dict[str, int]
    cost_usd: dict[str, float]
    queue_wait: Histogram
    run_time: dict[str, Histogram]


class Overview(Record):
    jobs: dict[State, int]
    queues: dict[str, int]
    oldest_queued_seconds: float
    undelivered_webhooks: int
    failed_webhooks: int
    totals: Totals


class LogChunk(Record):
    attempt: int
    stream: str
    """`stdout`, `stderr`, or `verify` for the repository's verify command."""
    text: str
    omitted_bytes: int = 0
    """How much output before this piece was not kept."""
    cursor: str
    """Pass it as `after` to read on from here."""
