"""What the fleet reports about itself."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from shunter.model.failures import Category
from shunter.model.job import Access, State
from shunter.model.record import Record, StoredRecord
from shunter.model.tenants import TenantInfo
from shunter.model.tolerance import OrUnknown


class AgentInfo(StoredRecord):
    """A team agent, as far as producers need to know it."""

    chain: tuple[str, ...] | None = None
    """The backends that its jobs try; null for the default chain."""
    model: str | None = None
    """Its model on the first backend of that chain."""
    aliases: tuple[str, ...] = ()
    """Other names that it answers to."""


class BackendLimits(StoredRecord):
    """What a backend may spend in a day. Each field means what it does under `[backends.NAME]`."""

    daily_cost_usd: float | None = None
    daily_tokens: int | None = None


class KnownNames(StoredRecord):
    """The names that a job may use."""

    backends: tuple[str, ...]
    """Every backend and pool that a chain may name."""
    pools: dict[str, tuple[str, ...]] = Field(default={})
    """The members of those that are pools."""
    chain: tuple[str, ...]
    """The chain of a job that names none."""
    repos: tuple[str, ...] = ()
    """The repositories that a job may work on."""
    publishes: dict[str, tuple[str, ...]] = Field(default={})
    """For each repository that allows publishing, the values that `publish` may have."""
    agents: dict[str, AgentInfo]
    """The team's roster, by name."""
    default_agent: str | None = None
    """Who takes a team line that names nobody."""
    webhook_hosts: tuple[str, ...] = ()
    """The hosts that a job's webhook may go to."""
    tenants: dict[str, TenantInfo] = Field(default={})
    """The tenants that have settings. A job may name any other, which has weight 1 and no limits."""
    backend_limits: dict[str, BackendLimits] = Field(default={})
    """The backends that have a daily limit."""


class Withheld(StoredRecord):
    """Something that a worker cannot serve. The jobs that need it go to other workers, if any can serve them."""

    scope: Annotated[Literal["host", "backend", "repo", "agent"], OrUnknown]
    """What kind of thing it is. `host` stands for every job."""
    name: str | None = None
    """The name of the backend, repository or team agent."""
    message: str
    """Why the worker cannot serve it."""
    since: datetime | None = None
    """When an attempt first failed for want of it. Null if the worker's own checks found it."""
    retry_at: datetime | None = None
    """When one job next tries it. Null if the worker's own checks will notice its return."""
    in_use: bool = True
    """False for a backend that no worker of its queues has installed, which does not make the worker sick."""

    def describe(self) -> str:
        """One line, such as `backend codex: codex is not installed`."""
        subject = f"{self.scope} {self.name}" if self.name else self.scope
        return f"{subject}: {self.message}"


class WorkerInfo(StoredRecord):
    """What a worker last published about itself."""

    name: str
    """Unique in the fleet; `Attempt.worker` holds it."""
    queues: tuple[str, ...]
    """The queues that it takes jobs from."""
    concurrency: int
    """How many attempts it can run at once."""
    running: int = 0
    """How many it is running."""
    draining: bool = False
    """It is stopping, and takes no new jobs."""
    private: bool = False
    """It belongs to one command, such as `shunter run`, and ends with it."""
    max_access: Annotated[Access, OrUnknown]
    """It refuses a job that asks for more access than this."""
    started_at: datetime
    """When it started."""
    catalog: KnownNames
    """The names that its settings define, against which producers check jobs."""
    features: tuple[str, ...] | None = None
    """The job options newer than release 7963fd4 that it supports. Null for a worker of that release."""
    fires_schedules: bool = False
    """False for a private worker, and for one of release 7963fd4."""
    withheld: tuple[Withheld, ...] = ()
    """What it cannot serve, and why."""
    sick: bool = False
    """Its host has a fault, or it lacks something that another worker of its queues has."""


class BackendClosure(Record):
    """What would keep a paused backend closed if only its pause ended."""

    reason: str
    """A failure category, or `daily_cap`."""
    message: str | None = None
    """The error that closed it."""
    reopens_at: datetime | None = None
    """When it is expected to serve again."""


class BackendStatus(Record):
    """A backend's health, which the whole fleet shares."""

    name: str
    """Its name in the workers' settings."""
    state: Annotated[Literal["open", "closed", "probing", "paused"], OrUnknown] = "open"
    """Failures close it and an operator pauses it. While it is `probing`, one job is finding out if it is back."""
    reason: str | None = None
    """A failure category, `daily_cap` or `paused`."""
    message: str | None = None
    """The error that closed it, or who paused it."""
    reopens_at: datetime | None = None
    """When it is expected to serve again."""
    probe_at: datetime | None = None
    """When one job next tries it. Earlier than `reopens_at` if that is far off."""
    closure: BackendClosure | None = None
    """Set if it is paused, and closed as well."""
    running: int = 0
    """How many attempts are running on it."""
    waiting: int = 0
    """How many jobs wait for it to open or to free a slot."""
    max_concurrency: int | None = None
    """The most attempts that it may run at once, across the fleet; null for no limit."""
    members: tuple[str, ...] = ()
    """For a pool, its backends. It is open while any of them is, and counts what they count."""


class ErrorGroup(Record):
    """The failures of one category on one backend."""

    category: Annotated[Category, OrUnknown]
    """Their category."""
    backend: str | None
    """Null for a failure of the job as a whole, such as `expired`."""
    count: int
    """How many there were in the period asked for."""
    hourly: dict[datetime, int]
    """How many there were in each hour that had any, by the start of the hour."""
    example: str
    """The message of the latest one."""
    example_job: str
    """The id of the job that `example` is from; empty if that job has been deleted."""
    hint: str
    """What an operator can do about the latest one."""


class UsageRow(Record):
    """What a group of attempts spent. A field that the rows are not grouped by is null."""

    day: date | None = None
    """The UTC day on which the attempts ended."""
    backend: str | None = None
    """The backend that they ran on."""
    tag: str | None = None
    """A tag of their jobs. A job with several tags counts under each."""
    attempts: int = 0
    """How many attempts ended, failed ones included."""
    input_tokens: int = 0
    """Everything sent to the model, cached tokens included."""
    output_tokens: int = 0
    """Everything that the model wrote."""
    cost_usd: float | None = None
    """Null if no attempt reported a cost."""
    tenant: str | None = None
    """The tenant of their jobs; null too for jobs that have none."""
    repo: str | None = None
    """The repository of their jobs; null too for jobs that have none."""
    unattributed: bool = False
    """By tenant or repository: release 7963fd4 counted these attempts, and recorded neither."""
    unpriced_attempts: int = 0
    """How many attempts may have called a model and have no cost, so that the true cost is higher."""
    estimated_attempts: int = 0
    """How many were cut off, so that their usage is an estimate."""

    @property
    def total_tokens(self) -> int:
        """Input and output together, which is what `daily_tokens` limits."""
        return self.input_tokens + self.output_tokens


class Histogram(Record):
    """How a set of durations is spread."""

    buckets: dict[str, int]
    """How many fell in each bucket (not cumulative), by its upper bound in seconds. The last is `inf`."""
    sum_seconds: float
    """All of the durations added up."""


class Totals(Record):
    """Counts since the store was created, by backend."""

    attempts: dict[str, dict[str, int]]
    """Then by failure category, or `ok`."""
    fallbacks: dict[str, int]
    """By the backend that was left."""
    input_tokens: dict[str, int]
    """Everything sent to the model, cached tokens included."""
    output_tokens: dict[str, int]
    """Everything that the model wrote."""
    cost_usd: dict[str, float]
    """Only for backends that report a cost."""
    queue_wait: Histogram
    """How long attempts waited for a worker, over all backends."""
    run_time: dict[str, Histogram]
    """How long attempts took."""


class ArchiveStatus(Record):
    """How the archive is keeping up."""

    url: str
    """Where workers last moved bulk to."""
    backlog: int
    """How many ended jobs are waiting to have their bulk moved."""
    lag_seconds: float
    """For how long the first of them has been due."""
    to_erase: int
    """How many removed jobs may still have objects in it."""
    error: str | None = None
    """Why the latest move or erasure failed, while that holds something up."""


class RedisMemory(Record):
    """How full Redis is."""

    used_bytes: int
    """The memory that counts towards the limit."""
    limit_bytes: int | None
    """Its `maxmemory`, at which new jobs are refused; null if it has none."""
    headroom_bytes: int | None
    """What is left below the limit: 0 when Redis is full, and null if it has no limit."""
    eviction_policy: str
    """Its `maxmemory-policy`."""

    @property
    def evicts_jobs(self) -> bool:
        """Whether a full Redis would delete jobs. The `volatile` policies spare them, as no job's key expires."""
        return self.eviction_policy.startswith("allkeys")


class Overview(Record):
    """The fleet's figures at one moment."""

    jobs: dict[State, int]
    """How many stored jobs are in each state."""
    queues: dict[str, int]
    """How many jobs are queued, for each queue that has any."""
    oldest_queued_seconds: float
    """The longest wait among the jobs that are next in line; 0 if none is queued."""
    undelivered_webhooks: int
    """How many webhooks are still to be tried."""
    failed_webhooks: int
    """How many were given up on."""
    awaiting_approval: int = 0
    """How many jobs wait for an operator."""
    pending_publications: int = 0
    """How many jobs have their work done, and wait to be published."""
    failed_publications: int = 0
    """How many failed at that step."""
    totals: Totals
    """The counters that only grow."""
    archive: ArchiveStatus | None = None
    """Null if no worker has used an archive."""
    memory: RedisMemory | None = None
    """Null if Redis does not tell, as when INFO is forbidden."""
    active_schedules: int = 0
    """How many schedules are not paused."""
    failing_schedules: int = 0
    """How many of them could not store their latest job."""


class LogChunk(Record):
    """A piece of an attempt's output."""

    attempt: int
    """The attempt's number."""
    stream: str
    """`stdout`, `stderr`, or `verify` for the repository's verify command."""
    text: str
    """The output, with secrets masked. It need not end at the end of a line."""
    omitted_bytes: int = 0
    """How much output before this piece was not kept."""
    cursor: str
    """Pass it as `after` to read on from here."""
