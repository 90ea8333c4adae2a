"""What follows a failed attempt. Pure: the same inputs always give the same verdict.

The verdict's route may hold closed backends. The store skips those when the job is next claimed, in the same atomic
step that takes a slot, and makes the job wait if all are closed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from shunter.model.failures import Category, Failure
from shunter.model.job import Attempt, Job
from shunter.model.verdicts import Closure, Verdict
from shunter.settings.sections import Backoff, Settings

LONGEST_COUNTDOWN_SECONDS = 60
"""A longer backoff is kept in the store, and a longer stated wait moves the job to its next backend."""
MOST_LOST_WORKERS = 3
_JITTER = 0.25
_STALE_RESET_SECONDS = 60


@dataclass(frozen=True)
class Row:
    retry: Literal["backoff", "again", "none"] = "none"
    then: Literal["next", "stop"] = "next"
    close_seconds: float | None = None
    """Without a stated reset. None closes the backend only for a stated one, and 0 never does."""
    close_after: int = 1


_BACKOFF = Row("backoff", close_seconds=0)
_OUTAGE = Row("backoff", close_seconds=30, close_after=5)
_AGAIN = Row("again", close_seconds=0)
_NEXT = Row(close_seconds=0)
_STOP = Row(then="stop", close_seconds=0)

TABLE: dict[Category, Row] = {
    Category.RATE_LIMIT: Row("backoff"),
    Category.OVERLOADED: _OUTAGE,
    Category.NETWORK: _OUTAGE,
    Category.CRASHED: _BACKOFF,
    Category.EMPTY_OUTPUT: _BACKOFF,
    Category.UNKNOWN: _BACKOFF,
    Category.TIMEOUT: _BACKOFF,
    Category.INVALID_OUTPUT: _AGAIN,
    Category.TRUNCATED_OUTPUT: _AGAIN,
    Category.VERIFY_FAILED: _AGAIN,
    Category.QUOTA: Row(close_seconds=900),
    Category.AUTH: Row(close_seconds=300),
    Category.CONFIG: _NEXT,
    Category.CONTEXT_OVERFLOW: _NEXT,
    Category.REFUSED: _STOP,
    Category.LIMIT: _STOP,
    Category.WORKSPACE: Row("backoff", "stop", 0),
    Category.WORKER_LOST: Row("again", "stop", 0),
    Category.INTERRUPTED: Row("again", "stop", 0),
    Category.CANCELLED: _STOP,
    Category.EXPIRED: _STOP,
    Category.DEPENDENCY_FAILED: _STOP,
}

_WORKER_FAULTS = {Category.WORKER_LOST, Category.INTERRUPTED}
_NOT_COUNTED = {*_WORKER_FAULTS, Category.QUOTA}
# The model answered, so the backend is serving, whatever was wrong with the answer.
_SERVED = {
    Category.EMPTY_OUTPUT,
    Category.INVALID_OUTPUT,
    Category.TRUNCATED_OUTPUT,
    Category.VERIFY_FAILED,
    Category.CONTEXT_OVERFLOW,
    Category.REFUSED,
    Category.LIMIT,
}


def decide(
    job: Job, history: Sequence[Attempt], route: Sequence[str], settings: Settings, now: datetime, chance: float
) -> Verdict:
    """`history` is this round's attempts, the one that just ended last. `chance` is a random number in [0, 1)."""
    if (failure := history[-1].error) is None:
        return Verdict("succeed", healthy=True)
    override = settings.policy.get(failure.category)
    row = replace(TABLE[failure.category], **override.model_dump(exclude_none=True) if override else {})
    if not failure.retryable and not (override and override.retry):
        row = replace(row, retry="none")
    stated_seconds = (failure.retry_at - now).total_seconds() if failure.retry_at else None
    closure = _closure(failure, row, stated_seconds, settings.probe_seconds)

    backoff = settings.retry.for_kind(job.kind)
    verdict = _next_step(failure.category, history, route, row, backoff, stated_seconds or 0, bool(closure), chance)
    said = _what_each_said(history)
    if verdict.action == "fail":
        verdict = replace(verdict, error=failure.model_copy(update={"message": said}))
    elif overspent := over_budget(job, history):
        verdict = Verdict("fail", error=Failure.of(Category.LIMIT, f"{overspent}. {said}"))
    return replace(verdict, errors_so_far=said, closure=closure, healthy=failure.category in _SERVED)


def _next_step(
    category: Category,
    history: Sequence[Attempt],
    route: Sequence[str],
    row: Row,
    backoff: Backoff,
    stated_seconds: float,
    closes: bool,
    chance: float,
) -> Verdict:
    backend = history[-1].backend
    others = tuple(name for name in route if name != backend)
    tries, allowed = _tries(category, history, row, backoff)
    may_repeat = row.retry != "none" and tries < allowed

    if may_repeat and category in _WORKER_FAULTS:
        return Verdict("resend", "handed to another worker", (backend, *others))
    if may_repeat and not (closes and row.close_after == 1 and stated_seconds > LONGEST_COUNTDOWN_SECONDS):
        delay = max(
            _backoff_seconds(backoff, tries, chance) if row.retry == "backoff" else 0, min(stated_seconds, 86400)
        )
        detail = f"retrying {backend}" + (f" in {delay:.1f} s" if delay else "")
        return Verdict("later" if delay > LONGEST_COUNTDOWN_SECONDS else "retry", detail, (backend, *others), delay)

    comes_back = closes and row.close_after == 1 and (may_repeat or category is Category.QUOTA)
    remaining = (*others, backend) if comes_back else others
    if row.then == "stop" or not remaining:
        return Verdict("fail")
    return Verdict("resend", f"falling back to {others[0]}" if others else f"{backend} is closed", remaining)


def _tries(category: Category, history: Sequence[Attempt], row: Row, backoff: Backoff) -> tuple[int, int]:
    """How many attempts count against the one that just failed, and how many are allowed."""
    failures = [(attempt.backend, attempt.error.category) for attempt in history if attempt.error]
    if category is Category.INTERRUPTED:
        return 0, 1
    if category is Category.WORKER_LOST:
        return sum(kind is category for _, kind in failures), MOST_LOST_WORKERS
    here = [kind for backend, kind in failures if backend == history[-1].backend]
    return sum(kind is category or kind not in _NOT_COUNTED for kind in here), backoff.attempts


def _backoff_seconds(backoff: Backoff, tries: int, chance: float) -> float:
    """Jitter only lengthens a wait, so each is longer than the one before."""
    seconds = min(backoff.backoff_seconds * 2.0 ** (tries - 1), backoff.max_backoff_seconds)
    return seconds * (1 + _JITTER * chance) if backoff.jitter else seconds


def _closure(failure: Failure, row: Row, stated_seconds: float | None, probe_seconds: float) -> Closure | None:
    if row.close_seconds == 0:
        return None
    if stated_seconds is not None and stated_seconds > 0:
        seconds = max(stated_seconds, 1)
    elif row.close_seconds is None:
        return None
    else:  # a reset that has just passed is rounded, or our clocks differ: look again soon
        seconds = row.close_seconds if stated_seconds is None else min(row.close_seconds, _STALE_RESET_SECONDS)
    return Closure(failure.category, failure.message, seconds, min(seconds, probe_seconds), row.close_after)


def _what_each_said(history: Sequence[Attempt]) -> str:
    latest = {attempt.backend: attempt.error for attempt in history if attempt.error}
    return "; ".join(f"{backend} ({error.category}): {error.message}" for backend, error in latest.items())


def spent(history: Sequence[Attempt]) -> tuple[int, float]:
    """Tokens and dollars."""
    usages = [attempt.usage for attempt in history if attempt.usage]
    return sum(usage.total_tokens for usage in usages), sum(usage.cost_usd or 0 for usage in usages)


def over_budget(job: Job, history: Sequence[Attempt]) -> str | None:
    tokens, dollars = spent(history)
    if job.max_tokens and tokens >= job.max_tokens:
        return f"The job used {tokens} tokens, and its max_tokens is {job.max_tokens}"
    if job.max_cost_usd and dollars >= job.max_cost_usd:
        return f"The job cost ${dollars:.4f}, and its max_cost_usd is {job.max_cost_usd:g}"
    return None
