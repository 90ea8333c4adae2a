"""The fields of the counter hashes: what an attempt adds to them, and how they are read back.

The parts of a field's name are joined by "|". A MEASURE is input_tokens, output_tokens, tokens or cost_usd.

    stats        attempts|BACKEND|OUTCOME    OUTCOME is a failure category, or "ok"
                 fallbacks|BACKEND           how often a job left it for another
                 MEASURE|BACKEND
                 wait||BOUND                 a histogram of waits for a worker; BOUND is a bucket's, or "sum"
                 run|BACKEND|BOUND           a histogram of run times
    usage:DAY    attempts|BACKEND|TAG        the empty tag counts every job
                 MEASURE|BACKEND|TAG
                 DOUBT|BACKEND|TAG           DOUBT is unpriced_attempts or estimated_attempts
    breakdown:DAY
                 BACKEND|ROLE|TENANT|REPO    a JSON object with the same numbers, and for an author `seconds`,
                                             `succeeded`, `failed`, `failed:CAUSE` and `excluded:CAUSE`
    errors:HOUR  count|CATEGORY|BACKEND      BACKEND is empty for a failure of the job as a whole
                 example|CATEGORY|BACKEND    the latest, as JOB_ID|FAILURE

Readers pass over any other field: it is a later release's.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from shunter.model.attempt import Attempt, Usage
from shunter.model.failures import naming_backend
from shunter.model.fleet import ErrorGroup, Histogram, Totals
from shunter.model.job import Job
from shunter.model.spending import OBJECTED, is_unpriced, why_excluded
from shunter.settings.backends import BackendSettings
from shunter.store.records import Fields, to_failure

Periods = Mapping[datetime, Fields]
"""The hashes of several hours, by when each began, oldest first."""

# Part of the stored format: a field names the upper bound of its bucket.
_BUCKET_SECONDS = (0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400, float("inf"))
_TOTALS_BY_BACKEND = ("fallbacks", "input_tokens", "output_tokens", "cost_usd")


def stats(attempt: Attempt, queued_at: datetime) -> dict[str, float]:
    """What an attempt adds to `stats`."""
    outcome = attempt.error.category if attempt.error else "ok"
    added: dict[str, float] = {f"attempts|{attempt.backend}|{outcome}": 1}
    added |= _observation("wait|", queued_at, attempt.started_at)
    if attempt.ended_at:
        added |= _observation(f"run|{attempt.backend}", attempt.started_at, attempt.ended_at)
    for measure, amount in _spent(attempt).items():
        added[f"{measure}|{attempt.backend}"] = amount
    return added


def usage(attempt: Attempt, tags: Sequence[str]) -> dict[str, float]:
    """What an attempt adds to `usage:DAY`."""
    added = {}
    for measure, amount in _used(attempt).items():
        for tag in ("", *tags):
            added[f"{measure}|{attempt.backend}|{tag}"] = amount
    return added


def breakdown(job: Job, attempt: Attempt, *, awaits_review: bool = False) -> dict[str, dict[str, float]]:
    """What an attempt adds to `breakdown:DAY`. Work that `awaits_review` gets its outcome with the verdict."""
    owner = f"{job.tenant or ''}|{job.repo_name or job.repo or ''}"
    amounts = _used(attempt)
    added = {f"{attempt.backend}|{attempt.role}|{owner}": amounts}
    if attempt.verdict:
        author = job.authors_attempts[-1].backend
        added[f"{author}|author|{owner}"] = _outcome(None if attempt.verdict.approved else OBJECTED)
    if attempt.role != "author":
        return added

    if attempt.ended_at and not attempt.without_agent:
        amounts["seconds"] = round(max(0.0, (attempt.ended_at - attempt.started_at).total_seconds()), 3)
    excluded_as = why_excluded(attempt)
    if excluded_as:
        amounts[f"excluded:{excluded_as}"] = 1
    elif attempt.error:
        amounts |= _outcome(attempt.error.category)
    elif not awaits_review:
        amounts |= _outcome(None)
    return added


def _outcome(failed_as: str | None) -> dict[str, float]:
    if failed_as:
        return {"failed": 1, f"failed:{failed_as}": 1}
    return {"succeeded": 1}


def batch_usage(attempt: Attempt) -> dict[str, float]:
    """What an ended attempt adds to its batch's hash."""
    measures: dict[str, float] = {}
    if attempt.usage:
        measures = attempt.usage.model_dump(include=set(Usage.model_fields), exclude_none=True)
    if is_unpriced(attempt):
        measures["unpriced_attempts"] = 1
    return {measure: float(amount) for measure, amount in measures.items()}


def caps(name: str, backend: BackendSettings | None) -> dict[str, Any]:
    """The fields of `usage:DAY` that close the backend when they reach an amount."""
    if backend is None:
        return {}
    limits = {"tokens": backend.daily_tokens, "cost_usd": backend.daily_cost_usd}
    return {
        f"{measure}|{name}|": {"amount": amount, "message": f"It reached daily_{measure} = {amount}"}
        for measure, amount in limits.items()
        if amount
    }


def _used(attempt: Attempt) -> dict[str, float]:
    used = {"attempts": 1, **_spent(attempt)}
    if is_unpriced(attempt):
        used["unpriced_attempts"] = 1
    if attempt.usage and attempt.usage.estimated:
        used["estimated_attempts"] = 1
    return used


def _spent(attempt: Attempt) -> dict[str, float]:
    if attempt.usage is None:
        return {}
    spent: dict[str, float] = {
        "input_tokens": attempt.usage.input_tokens,
        "output_tokens": attempt.usage.output_tokens,
        "tokens": attempt.usage.total_tokens,
    }
    if attempt.usage.cost_usd is not None:
        spent["cost_usd"] = attempt.usage.cost_usd
    return spent


def _observation(histogram: str, start: datetime, end: datetime) -> dict[str, float]:
    """What one duration adds to a histogram."""
    seconds = max(0.0, (end - start).total_seconds())  # the two times may come from different clocks
    bound = _BUCKET_SECONDS[bisect_left(_BUCKET_SECONDS, seconds)]
    return {f"{histogram}|{bound}": 1, f"{histogram}|sum": round(seconds, 6)}


def read_totals(fields: Fields) -> Totals:
    """The `stats` hash, as a record."""
    by_backend: dict[str, dict[str, float]] = {name: {} for name in _TOTALS_BY_BACKEND}
    attempts: dict[str, dict[str, int]] = defaultdict(dict)
    waits: dict[str, float] = {}
    runs: dict[str, dict[str, float]] = defaultdict(dict)
    for field, amount in fields.items():
        match field.split("|"):
            case [name, backend] if name in by_backend:
                by_backend[name][backend] = float(amount)
            case ["attempts", backend, outcome]:
                attempts[backend][outcome] = int(float(amount))
            case ["wait", "", bound]:
                waits[bound] = float(amount)
            case ["run", backend, bound]:
                runs[backend][bound] = float(amount)
    run_time = {backend: _histogram(counts) for backend, counts in runs.items()}
    return Totals(attempts=attempts, queue_wait=_histogram(waits), run_time=run_time, **by_backend)


def _histogram(counts: Mapping[str, float]) -> Histogram:
    buckets = {str(bound): int(counts.get(str(bound), 0)) for bound in _BUCKET_SECONDS}
    return Histogram(buckets=buckets, sum_seconds=counts.get("sum", 0))


def read_errors(hours: Periods) -> list[ErrorGroup]:
    """The `errors:HOUR` hashes, summed by category and backend, commonest first."""
    hourly: dict[tuple[str, str], dict[datetime, int]] = defaultdict(dict)
    examples: dict[tuple[str, str], str] = {}
    for hour, fields in hours.items():
        for field, value in fields.items():
            match field.split("|"):
                case ["count", category, backend]:
                    hourly[category, backend][hour] = int(value)
                case ["example", category, backend]:
                    examples[category, backend] = value

    groups = []
    for (category, backend), counts in hourly.items():
        job_id, _, stored_failure = examples[category, backend].partition("|")
        failure = to_failure(stored_failure)
        group = ErrorGroup(
            category=category,
            backend=backend or None,
            count=sum(counts.values()),
            hourly=counts,
            example=failure.message,
            example_job=job_id,
            hint=naming_backend(failure.hint, backend),
        )
        groups.append(group)
    return sorted(groups, key=lambda group: (-group.count, group.category, group.backend or ""))
