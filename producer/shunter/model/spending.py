"""Backends compared, daily limits, and the rules for how an attempt counts in them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from shunter.model.attempt import Attempt
from shunter.model.failures import Category
from shunter.model.fleet import UsageRow
from shunter.model.record import Record
from shunter.model.tolerance import OrUnknown

OBJECTED = "objected"
"""The cause of failure of work that a reviewer did not approve."""
SICK_HOST = "sick_host"
"""Why an attempt is excluded whose host was at fault."""
NO_AGENT = "no_agent"
"""Why an attempt is excluded that only merged a build's features."""
USAGE_COUNTS = ("attempts", "input_tokens", "output_tokens", "unpriced_attempts", "estimated_attempts")
"""The whole numbers of a `UsageRow`."""

_NOT_THE_BACKENDS = (Category.CANCELLED, Category.INTERRUPTED, Category.WORKER_LOST, Category.WORKSPACE)
# Before the agent has started, these are the worker's own refusals and faults.
_THE_WORKERS_AT_FIRST = (Category.CONFIG, Category.LIMIT, Category.UNKNOWN)
_TURNED_AWAY = (
    Category.RATE_LIMIT,
    Category.OVERLOADED,
    Category.NETWORK,
    Category.QUOTA,
    Category.AUTH,
    Category.CONFIG,
)


class BackendStats(Record):
    """How one backend did at the work that it was given. Its reviews of other work are counted apart."""

    backend: str
    """Its name."""
    attempts: int = 0
    """How many of its attempts at a task ended, in any way."""
    succeeded: int = 0
    """How many of them did the job. With `review`, one counts when its work is approved."""
    failed: int = 0
    """How many failed in a way that counts against it."""
    success_rate: float | None = None
    """`succeeded` out of `succeeded` and `failed`, from 0 to 1. Null if there were neither."""
    failures: dict[str, int] = {}
    """`failed` by cause, commonest first: a failure category, or `objected` for work that a review rejected."""
    excluded: dict[str, int] = {}
    """The attempts that say nothing about the backend, by cause: a failure category, `sick_host` or `no_agent`."""
    seconds_per_success: float | None = None
    """The time of all of `attempts`, divided by `succeeded`. Null if none succeeded."""
    tokens_per_success: int | None = None
    """The same for their input and output tokens."""
    cost_per_success_usd: float | None = None
    """The same for `cost_usd`. Null too if that is."""
    cost_usd: float | None = None
    """What all of `attempts` cost, as far as is known. Null if none has a cost."""
    unpriced_attempts: int = 0
    """How many of them may have called a model and have no cost, so that the true cost is higher."""
    estimated_attempts: int = 0
    """How many of them were cut off, so that their usage is an estimate."""
    reviews: int = 0
    """How many attempts it made as a reviewer. `Client.usage` includes what they cost."""
    unattributed_attempts: int = 0
    """How many attempts release 7963fd4 recorded, which kept no outcomes by day. They are in no other field."""


class DailyLimit(Record):
    """What a backend or a tenant may spend in a UTC day, and what it has spent today."""

    scope: Annotated[Literal["backend", "tenant"], OrUnknown]
    """What kind of thing has the limit."""
    name: str
    """The backend's or the tenant's name."""
    daily_cost_usd: float | None = None
    """The lowest that a worker sets; null for no limit."""
    daily_tokens: int | None = None
    """The same for input and output tokens together."""
    today: UsageRow
    """What counts against them."""


def why_excluded(attempt: Attempt) -> str | None:
    """Why an ended attempt counts neither for nor against its backend. None if it does count."""
    failure = attempt.error
    if attempt.without_agent:
        return NO_AGENT
    if failure is None:
        return None
    # A bad login that no other worker can get past is the account's fault, as a spent quota is.
    if failure.excused or failure.host_fault in ("host", "repo"):
        return SICK_HOST
    if failure.category in _NOT_THE_BACKENDS:
        return failure.category
    has_started = attempt.exit_code is not None or attempt.usage is not None
    if failure.category in _THE_WORKERS_AT_FIRST and not has_started:
        return failure.category
    return None


def is_unpriced(attempt: Attempt) -> bool:
    """Whether an ended attempt may have called a model, and has no cost."""
    usage = attempt.usage
    if attempt.without_agent or (usage and usage.cost_usd is not None):
        return False
    if attempt.error is None or (usage and usage.total_tokens):
        return True
    if attempt.error.category in _TURNED_AWAY:
        return False
    return attempt.exit_code is not None or attempt.error.category is Category.WORKER_LOST


def total_usage(rows: Sequence[UsageRow]) -> UsageRow:
    """The rows added up."""
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    counts = {name: sum(getattr(row, name) for row in rows) for name in USAGE_COUNTS}
    return UsageRow.model_validate({**counts, "cost_usd": sum(costs) if costs else None})


def usage_by(dimension: str, rows: Sequence[UsageRow]) -> list[UsageRow]:
    """The rows added up by one of the fields that they are grouped by, in order of first mention."""
    groups: dict[Any, list[UsageRow]] = defaultdict(list)
    for row in rows:
        groups[getattr(row, dimension)].append(row)
    return [total_usage(group).model_copy(update={dimension: value}) for value, group in groups.items()]


def cost_doubts(figures: UsageRow | BackendStats) -> str:
    """Such as `3 unpriced, 1 estimated`, which count attempts. Empty if the cost is exact."""
    counts = {"unpriced": figures.unpriced_attempts, "estimated": figures.estimated_attempts}
    return ", ".join(f"{count:,} {doubt}" for doubt, count in counts.items() if count)


def qualified_cost(amount: str | None, figures: UsageRow | BackendStats) -> str | None:
    """An amount that comes from the figures' cost, with a word on how far it can be believed."""
    if figures.unpriced_attempts and not figures.cost_usd:
        return "unpriced"
    if amount and figures.unpriced_attempts:
        return f"at least {amount}"
    if amount and figures.estimated_attempts:
        return f"about {amount}"
    return amount
