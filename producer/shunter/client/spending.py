"""`Client`'s methods that say what was spent, and which backend was worth it."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from shunter.client.filters import Moment, to_time
from shunter.client.fleet import FleetMethods
from shunter.errors import InvalidInput, unknown_name
from shunter.model.failures import Category
from shunter.model.fleet import UsageRow
from shunter.model.spending import NO_AGENT, OBJECTED, SICK_HOST, USAGE_COUNTS, BackendStats, DailyLimit
from shunter.store.spending import DIMENSIONS, UNKNOWN, Amounts, Spending
from shunter.submission.request import JobRequest

_GROUPINGS = ("day", "backend", "tenant", "repo", "tag")
_USAGE_MEASURES = (*USAGE_COUNTS, "cost_usd")
_STATS_MEASURES = (
    *_USAGE_MEASURES,
    "seconds",
    "succeeded",
    "failed",
    *(f"failed:{cause}" for cause in (*Category, OBJECTED)),
    *(f"excluded:{cause}" for cause in (*Category, SICK_HOST, NO_AGENT)),
)
_EPOCH = date(1970, 1, 1)
_DECIMALS = 6


class SpendingMethods(FleetMethods):
    """They read counters that are kept as attempts end, so a job that has been removed still counts."""

    def usage(
        self, *, since: Moment = timedelta(days=7), by: Sequence[str] = ("backend",), tenant: str | None = None
    ) -> list[UsageRow]:
        """Tokens and cost, summed by any of `day`, `backend`, `tenant`, `repo` and `tag`.

        `since` is rounded down to the UTC day. With `tenant`, only that tenant's jobs count. Every grouping adds up to
        the same total, except by `tag`: that leaves out untagged jobs, and counts a job once under each of its tags.
        """
        groupings = _checked_groupings(by)
        dimensions = [name for name in DIMENSIONS if name in groupings]
        sums = self._spending_of(tenant).sums(_start(since), dimensions, _USAGE_MEASURES)
        rows = [_usage_row(dict(zip(dimensions, values, strict=True)), amounts) for values, amounts in sums.items()]
        return sorted(rows, key=lambda row: [*(str(getattr(row, name) or "") for name in groupings), row.unattributed])

    def stats(self, *, since: Moment = timedelta(days=7), tenant: str | None = None) -> list[BackendStats]:
        """Backends compared by success, and by time and cost for each success. The best rate comes first.

        `since` and `tenant` are as for `usage`.
        """
        sums = self._spending_of(tenant).sums(_start(since), ("backend", "role"), _STATS_MEASURES)
        compared = []
        for backend in {backend for backend, _role in sums}:
            work, reviews, unattributed = (sums.get((backend, role), {}) for role in ("author", "reviewer", UNKNOWN))
            compared.append(_backend_stats(backend, work, reviews, unattributed))
        return sorted(compared, key=lambda each: (each.success_rate is None, -(each.success_rate or 0), each.backend))

    def daily_limits(self, *, tenant: str | None = None) -> list[DailyLimit]:
        """The backends and the tenants that have a daily limit, with what each has spent today.

        With `tenant`, only that tenant's own.
        """
        daily_limits = []
        for scope, by_name in self._spending_of(tenant).limits().items():
            limited = {name: each for name, each in by_name.items() if each.keys() & {"daily_cost_usd", "daily_tokens"}}
            if not limited:
                continue
            today = {getattr(row, scope): row for row in self.usage(since=self.now(), by=[scope], tenant=tenant)}
            for name, limits in sorted(limited.items()):
                fields = {"scope": scope, "name": name, "today": today.get(name, {scope: name})}
                daily_limits.append(DailyLimit.model_validate(limits | fields))
        return daily_limits

    def _spending_of(self, tenant: str | None) -> Spending:
        JobRequest.parse({"prompt": "", "tenant": tenant})  # checks the name
        return self._for_tenant(tenant)._store.spending


def _start(since: Moment) -> datetime:
    return to_time(since) or datetime.now(UTC)


def _checked_groupings(by: Sequence[str]) -> Sequence[str]:
    if isinstance(by, str):
        by = [by]
    for name in by:
        if name not in _GROUPINGS:
            raise unknown_name("grouping", name, _GROUPINGS)
    if "tag" in by and ("tenant" in by or "repo" in by):
        raise InvalidInput(
            "Usage by tag cannot also be grouped by tenant or repo",
            hint="Ask for them apart. The tenant filter does work with tags.",
        )
    return by


def _usage_row(place: dict[str, str], amounts: Amounts) -> UsageRow:
    fields: dict[str, Any] = {name: value or None for name, value in place.items()}
    if "day" in place:
        fields["day"] = _EPOCH + timedelta(days=int(place["day"]))
    if UNKNOWN in (place.get("tenant"), place.get("repo")):
        fields |= {"tenant": None, "repo": None, "unattributed": True}
    counts = {name: round(amounts.get(name, 0)) for name in USAGE_COUNTS}
    return UsageRow.model_validate({**fields, **counts, "cost_usd": _rounded(amounts.get("cost_usd"))})


def _backend_stats(backend: str, work: Amounts, reviews: Amounts, unattributed: Amounts) -> BackendStats:
    """Whatever the backend's work took is set against its successes, including the attempts that led to none."""
    succeeded = work.get("succeeded", 0)
    failed = work.get("failed", 0)
    tokens = work.get("input_tokens", 0) + work.get("output_tokens", 0)
    return BackendStats(
        backend=backend,
        attempts=work.get("attempts", 0),
        succeeded=succeeded,
        failed=failed,
        success_rate=_ratio(succeeded, succeeded + failed),
        failures=_by_cause(work, "failed:"),
        excluded=_by_cause(work, "excluded:"),
        seconds_per_success=_ratio(work.get("seconds"), succeeded),
        tokens_per_success=round(tokens / succeeded) if tokens and succeeded else None,
        cost_per_success_usd=_ratio(work.get("cost_usd"), succeeded),
        cost_usd=_rounded(work.get("cost_usd")),
        unpriced_attempts=work.get("unpriced_attempts", 0),
        estimated_attempts=work.get("estimated_attempts", 0),
        reviews=reviews.get("attempts", 0),
        unattributed_attempts=unattributed.get("attempts", 0),
    )


def _by_cause(amounts: Amounts, prefix: str) -> dict[str, int]:
    """Commonest first."""
    counts = [(name.removeprefix(prefix), int(count)) for name, count in amounts.items() if name.startswith(prefix)]
    return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))


def _ratio(amount: float | None, count: float) -> float | None:
    if amount is None or not count:
        return None
    return round(amount / count, _DECIMALS)


def _rounded(amount: float | None) -> float | None:
    if amount is None:
        return None
    return round(amount, _DECIMALS)
