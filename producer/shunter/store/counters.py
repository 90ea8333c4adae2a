"""The fields of the counter hashes: what an attempt adds to them, and how they are read back."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from shunter.model.fleet import Histogram, Totals
from shunter.model.job import Attempt
from shunter.settings.sections import BackendSettings

# Part of the stored format: a field names the upper bound of its bucket.
_BUCKET_SECONDS = (0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400, float("inf"))


def stats(attempt: Attempt, queued_at: datetime) -> dict[str, float]:
    """Additions to `stats`."""
    outcome = attempt.error.category if attempt.error else "ok"
    added: dict[str, float] = {f"attempts|{attempt.backend}|{outcome}": 1}
    added |= _observed("wait|", (attempt.started_at - queued_at).total_seconds())
    if attempt.ended_at:
        added |= _observed(f"run|{attempt.backend}", (attempt.ended_at - attempt.started_at).total_seconds())
    return added | {f"{name}|{attempt.backend}": amount for name, amount in _spent(attempt).items()}


def usage(attempt: Attempt, tags: Sequence[str]) -> dict[str, float]:
    """Additions to `usage:DAY`, as MEASURE|BACKEND|TAG. The empty tag counts every job."""
    measures = {"attempts": 1, **_spent(attempt)}
    return {f"{name}|{attempt.backend}|{tag}": amount for name, amount in measures.items() for tag in ("", *tags)}


def caps(name: str, backend: BackendSettings | None) -> dict[str, Any]:
    """The fields of `usage:DAY` that close the backend when they reach an amount."""
    limits = {"tokens": backend.daily_tokens, "cost_usd": backend.daily_cost_usd} if backend else {}
    return {
        f"{measure}|{name}|": {"amount": amount, "message": f"It reached daily_{measure} = {amount}"}
        for measure, amount in limits.items()
        if amount
    }


def _spent(attempt: Attempt) -> dict[str, float]:
    if not (spent := attempt.usage):
        return {}
    tokens = {"input_tokens": spent.input_tokens, "output_tokens": spent.output_tokens, "tokens": spent.total_tokens}
    return {**tokens} if spent.cost_usd is None else {**tokens, "cost_usd": spent.cost_usd}


def _observed(name: str, seconds: float) -> dict[str, float]:
    seconds = max(0.0, seconds)
    return {f"{name}|{_BUCKET_SECONDS[bisect_left(_BUCKET_SECONDS, seconds)]}": 1, f"{name}|sum": round(seconds, 6)}


def read_totals(fields: Mapping[str, str]) -> Totals:
    nested: dict[str, dict[str, Any]] = {}
    for field, amount in fields.items():
        name, backend, *detail = field.split("|")
        if detail:
            nested.setdefault(name, {}).setdefault(backend, {})[detail[0]] = float(amount)
        else:
            nested.setdefault(name, {})[backend] = float(amount)
    return Totals(
        **{
            name: nested.get(name, {})
            for name in ("attempts", "fallbacks", "input_tokens", "output_tokens", "cost_usd")
        },
        queue_wait=_histogram(nested.get("wait", {}).get("", {})),
        run_time={backend: _histogram(counts) for backend, counts in nested.get("run", {}).items()},
    )


def _histogram(counts: Mapping[str, float]) -> Histogram:
    buckets = {str(bound): int(counts.get(str(bound), 0)) for bound in _BUCKET_SECONDS}
    return Histogram(buckets=buckets, sum_seconds=counts.get("sum", 0))
