"""What follows an attempt: success, a retry on the same backend, a fallback to the next one, or failure.

`TABLE` has a row for each category of failure, and `[policy.CATEGORY]` in settings changes a row. That is what
"policy" means here; a job's own `policy=` option is something else, a preset for its chain of backends.

A failure that is `excused` was its host's fault, and the job goes to another worker as it came. After any other,
`decide` asks three things:

1. Should the backend close, so that other jobs stay away from it for a while? (`_closure`)
2. May this job try the same backend again? (`_next_move`)
3. If not, is another backend left, and does the row allow a fallback? (`_leave_backend`)

A job that has used up its budget fails whatever the answers are. Everything here is pure: the time and the random
number are arguments, so the same inputs always give the same verdict, and the store carries it out.

With `review`, an attempt that did not fail passes the job between its author and its reviewer (`_after_good_work`).
Each such turn has its own route and its own tries.

The verdict's route may hold closed backends. The store skips those when the job is next claimed, in the same atomic
step that takes a slot, and makes the job wait if all are closed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from shunter.model.attempt import Attempt
from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter.model.pools import backends_of
from shunter.model.verdicts import Closure, Verdict
from shunter.settings.retry import Backoff
from shunter.settings.sections import Settings

LONGEST_COUNTDOWN_SECONDS = 60
"""A longer backoff is kept in the store, and a longer stated wait moves the job to its next backend."""
MOST_LOST_WORKERS = 3
"""A job fails once it has lost this many workers, since it may be what kills them."""
_OBJECTED_HINT = "The patch is kept: see `shunter show ID --patch`. `shunter follow-up` goes on from it."
_JITTER = 0.25
_STALE_RESET_SECONDS = 60
_LONGEST_STATED_WAIT_SECONDS = 86400


@dataclass(frozen=True)
class Row:
    """What to do about one category of failure."""

    retry: Literal["backoff", "again", "none"] = "none"
    """Whether to try the same backend again: after a growing wait, at once, or not at all."""
    then: Literal["next", "stop"] = "next"
    """When no retry is left: fall back to the next backend, or fail the job."""
    close_seconds: float | None = 0
    """How long the backend closes if the provider states no reset. None closes it only for a stated one; 0 never."""
    close_after: int = 1
    """How many such failures in a row, of any jobs, close the backend."""


_BACKOFF = Row(retry="backoff")
_OUTAGE = Row(retry="backoff", close_seconds=30, close_after=5)
_AGAIN = Row(retry="again")
_NEXT = Row(then="next")
_STOP = Row(then="stop")

TABLE: dict[Category, Row] = {
    Category.RATE_LIMIT: Row(retry="backoff", close_seconds=None),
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
    Category.WORKSPACE: Row(retry="backoff", then="stop"),
    Category.WORKER_LOST: Row(retry="again", then="stop"),
    Category.INTERRUPTED: Row(retry="again", then="stop"),
    Category.CANCELLED: _STOP,
    Category.EXPIRED: _STOP,
    Category.DEPENDENCY_FAILED: _STOP,
}

_WORKER_FAULTS = {Category.WORKER_LOST, Category.INTERRUPTED}
# These say nothing about the job, so they do not use up its tries on a backend.
_NOT_COUNTED = {*_WORKER_FAULTS, Category.QUOTA}
# The session works, and the job has had as many answers from it as `retry.attempts` allows: no fresh start is owed.
_REJECTED_ANSWERS = {Category.INVALID_OUTPUT, Category.TRUNCATED_OUTPUT, Category.VERIFY_FAILED}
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
    job: Job,
    history: Sequence[Attempt],
    route: Sequence[str],
    settings: Settings,
    now: datetime,
    chance: float,
    *,
    may_close: bool = True,
    session_is_spent: bool = False,
) -> Verdict:
    """What follows the last attempt in `history`.

    `history` holds the attempts since the job was submitted, or last retried by an operator. `route` holds the backends
    that the job may still use, in order. `chance` is a random number in [0, 1), for jitter. `may_close` is false
    if the failure is the job's own, whatever its category says. `session_is_spent` is true if the attempt went on with
    a session that is now given up. The backend is then owed a fresh start, even if that takes one try more.
    """
    failure = history[-1].error
    was_called = not history[-1].without_agent
    if failure is None:
        return replace(_after_good_work(job, history, settings), healthy=was_called)
    if failure.excused:
        return _hand_on(job, history, route)

    row = row_for(failure, settings)
    if failure.category is Category.CONTEXT_OVERFLOW and history[-1].resumed_from is not None:
        row = replace(row, retry="again")  # the next attempt starts without the history that overflowed
    backoff = settings.retry.for_kind(job.kind)
    if session_is_spent and failure.category not in _REJECTED_ANSWERS:
        backoff = backoff.model_copy(update={"attempts": backoff.attempts + 1})
    stated_seconds = None
    if failure.retry_at:
        stated_seconds = (failure.retry_at - now).total_seconds()
    closure = None
    if may_close:
        closure = _closure(failure, row, stated_seconds, settings.probe_seconds)
    verdict = _next_move(
        failure.category,
        current_turn(history),
        route,
        row,
        backoff=backoff,
        stated_seconds=stated_seconds or 0,
        closes_now=closure is not None and closure.after == 1,
        chance=chance,
    )

    errors_so_far = _latest_error_of_each_backend(history)
    overspent = over_budget(job, history)
    if verdict.action == "fail":
        verdict = replace(verdict, error=failure.model_copy(update={"message": errors_so_far}))
    elif overspent:
        verdict = Verdict("fail", error=Failure.of(Category.LIMIT, f"{overspent}. {errors_so_far}"))
    if verdict.error and history[-1].role == "reviewer":
        verdict = replace(verdict, error=_unreviewed(verdict.error))
    healthy = was_called and failure.category in _SERVED and not failure.host_fault
    return replace(verdict, errors_so_far=errors_so_far, closure=closure, healthy=healthy)


def current_turn(history: Sequence[Attempt]) -> Sequence[Attempt]:
    """The attempts since the job last passed between its author and its reviewer. Without a review, all of them."""
    start = 0
    for place, attempt in enumerate(history, 1):
        if attempt.error is None:
            start = place
    return history[start:]


def _after_good_work(job: Job, history: Sequence[Attempt], settings: Settings) -> Verdict:
    latest = history[-1]
    if latest.without_agent:  # there is nothing new to review
        return Verdict("succeed")
    if job.review is None or (latest.verdict and latest.verdict.approved):
        return Verdict("succeed")
    overspent = over_budget(job, history)
    author = latest.backend if latest.verdict is None else job.authors_attempts[-1].backend
    authors = tuple(name for name in job.chain if author in backends_of([name], settings.pool_members))
    others = tuple(name for name in job.chain if name not in authors)

    if latest.verdict is None:
        # Another model is likelier to see what the author's missed, so that one is the last resort.
        reviewers = job.review.chain or (*others, *authors)
        if overspent:
            return Verdict("fail", error=_unreviewed(Failure.of(Category.LIMIT, overspent)), reviewers=reviewers)
        return Verdict("resend", "handed to a reviewer", reviewers, reviewers=reviewers)

    objections = f"The reviewer ({latest.backend}) objects: {'; '.join(latest.verdict.objections)}"
    if latest.verdict.round >= job.review.rounds:
        return Verdict("fail", error=Failure.of(Category.VERIFY_FAILED, objections, hint=_OBJECTED_HINT))
    if overspent:
        return Verdict("fail", error=Failure.of(Category.LIMIT, f"{overspent}. {objections}"))
    return Verdict("resend", "handed back to the author", (*authors, *others), errors_so_far=objections)


def _unreviewed(failure: Failure) -> Failure:
    hint = f"{failure.hint} The author's work is kept, and a retry only reviews it."
    return failure.model_copy(update={"message": f"The patch was not reviewed. {failure.message}", "hint": hint})


def is_excused(attempt: Attempt) -> bool:
    """Whether the attempt failed by its host's fault, and so does not count."""
    return attempt.error is not None and attempt.error.excused


def _hand_on(job: Job, history: Sequence[Attempt], route: Sequence[str]) -> Verdict:
    """Money that was spent stays spent, whoever's fault it was, so the job's caps on it still hold."""
    errors_so_far = _latest_error_of_each_backend(history)
    overspent = over_budget(job, history)
    if overspent:
        return Verdict("fail", error=Failure.of(Category.LIMIT, f"{overspent}. {errors_so_far}"))
    return Verdict("resend", "handed to another worker", tuple(route), errors_so_far=errors_so_far)


def row_for(failure: Failure, settings: Settings) -> Row:
    """The table's row, then what this failure says of itself, then the operator's settings."""
    row = TABLE[failure.category]
    if not failure.retryable:
        row = replace(row, retry="none")
    override = settings.policy.get(failure.category)
    if override:
        row = replace(row, **override.model_dump(exclude_none=True))
    return row


def _closure(failure: Failure, row: Row, stated_seconds: float | None, probe_seconds: float) -> Closure | None:
    """For how long the backend should close, if at all. `stated_seconds` is the time to the provider's own reset."""
    if row.close_seconds == 0:
        return None
    if stated_seconds is not None and stated_seconds > 0:
        seconds = max(stated_seconds, 1)
    elif row.close_seconds is None:
        return None
    elif stated_seconds is None:
        seconds = row.close_seconds
    else:  # a reset that has just passed was rounded, or our clocks differ: look again soon
        seconds = min(row.close_seconds, _STALE_RESET_SECONDS)
    return Closure(failure.category, failure.message, seconds, min(seconds, probe_seconds), row.close_after)


def _next_move(
    category: Category,
    history: Sequence[Attempt],
    route: Sequence[str],
    row: Row,
    *,
    backoff: Backoff,
    stated_seconds: float,
    closes_now: bool,
    chance: float,
) -> Verdict:
    backend = history[-1].backend
    others = tuple(name for name in route if name != backend)
    tries, allowed = _tries(category, history, backoff)
    may_retry = row.retry != "none" and tries < allowed

    if may_retry and category in _WORKER_FAULTS:
        return Verdict("resend", "handed to another worker", (backend, *others))

    closes_for_long = closes_now and stated_seconds > LONGEST_COUNTDOWN_SECONDS
    if may_retry and not closes_for_long:
        own_seconds = _backoff_seconds(backoff, tries, chance) if row.retry == "backoff" else 0
        delay_seconds = max(own_seconds, min(stated_seconds, _LONGEST_STATED_WAIT_SECONDS))
        return _retry(backend, others, delay_seconds)

    # A backend that is only closed for now stays on the route, as the last resort.
    comes_back = closes_now and (may_retry or category is Category.QUOTA)
    return _leave_backend(backend, others, row, comes_back=comes_back)


def _retry(backend: str, others: tuple[str, ...], delay_seconds: float) -> Verdict:
    detail = f"retrying {backend}"
    if delay_seconds:
        detail += f" in {delay_seconds:.1f} s"
    if delay_seconds > LONGEST_COUNTDOWN_SECONDS:
        return Verdict("later", detail, (backend, *others), delay_seconds)
    return Verdict("retry", detail, (backend, *others), delay_seconds)


def _leave_backend(backend: str, others: tuple[str, ...], row: Row, *, comes_back: bool) -> Verdict:
    route = (*others, backend) if comes_back else others
    if row.then == "stop" or not route:
        return Verdict("fail")
    if others:
        return Verdict("resend", f"falling back to {others[0]}", route)
    return Verdict("resend", f"{backend} is closed", route)


def _tries(category: Category, history: Sequence[Attempt], backoff: Backoff) -> tuple[int, int]:
    """How many attempts count against the one that just failed, and how many are allowed.

    An earlier failure whose category only a later release knows counts like any other.
    """
    if category is Category.INTERRUPTED:
        return 0, 1  # a job may be handed back any number of times
    if category is Category.WORKER_LOST:
        return _categories(history).count(Category.WORKER_LOST), MOST_LOST_WORKERS
    on_this_backend = [attempt for attempt in history if attempt.backend == history[-1].backend]
    counted = [other for other in _categories(on_this_backend) if other is category or other not in _NOT_COUNTED]
    return len(counted), backoff.attempts


def _categories(attempts: Sequence[Attempt]) -> list[Category]:
    return [attempt.error.category for attempt in attempts if attempt.error and not attempt.error.excused]


def _backoff_seconds(backoff: Backoff, tries: int, chance: float) -> float:
    """Jitter only lengthens a wait, so each is longer than the one before."""
    seconds = min(backoff.backoff_seconds * 2.0 ** (tries - 1), backoff.max_backoff_seconds)
    if backoff.jitter:
        seconds *= 1 + _JITTER * chance
    return seconds


def _latest_error_of_each_backend(history: Sequence[Attempt]) -> str:
    latest = {attempt.backend: attempt.error for attempt in current_turn(history) if attempt.error}
    return "; ".join(f"{backend} ({error.category}): {error.message}" for backend, error in latest.items())


def budget_left(job: Job, history: Sequence[Attempt]) -> tuple[int | None, float | None]:
    """The tokens and the dollars that the job may still spend. None means that it has no such cap."""
    tokens, dollars = _spent(history)
    tokens_left = job.max_tokens - tokens if job.max_tokens else None
    dollars_left = job.max_cost_usd - dollars if job.max_cost_usd else None
    return tokens_left, dollars_left


def over_budget(job: Job, history: Sequence[Attempt]) -> str | None:
    """A sentence that names the cap which these attempts have reached, if they have reached one."""
    tokens, dollars = _spent(history)
    if job.max_tokens and tokens >= job.max_tokens:
        return f"The job used {tokens} tokens, and its max_tokens is {job.max_tokens}"
    if job.max_cost_usd and dollars >= job.max_cost_usd:
        return f"The job cost ${dollars:.4f}, and its max_cost_usd is {job.max_cost_usd:g}"
    return None


def _spent(history: Sequence[Attempt]) -> tuple[int, float]:
    usages = [attempt.usage for attempt in history if attempt.usage]
    tokens = sum(usage.total_tokens for usage in usages)
    dollars = sum(usage.cost_usd or 0 for usage in usages)
    return tokens, dollars
