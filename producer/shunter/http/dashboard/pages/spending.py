"""The pages about what was spent, and about which backend was worth it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from fastapi import Response

from shunter.http.dashboard.drawing import spending_chart
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import JobFilter
from shunter.http.dashboard.parameters import asked_choice
from shunter.model.failures import Category
from shunter.model.fleet import UsageRow
from shunter.model.spending import DailyLimit, total_usage, usage_by


class Window(NamedTuple):
    """A period that the pages can show: so many UTC days, of which today is the last."""

    label: str
    days: int

    def since(self, now: datetime) -> datetime:
        """A moment in its first day."""
        return now - timedelta(days=self.days - 1)


WINDOWS = {
    "1d": Window("Today", 1),
    "7d": Window("7 days", 7),
    "30d": Window("30 days", 30),
    "90d": Window("90 days", 90),
}
"""By the value that `window` takes in an address. Each is also an age that the job list takes."""


@dataclass(frozen=True)
class Spender:
    """A row of one of the tables."""

    name: str | None
    """None for jobs that have no tenant or no repository, and for what is unattributed."""
    usage: UsageRow
    limit: DailyLimit | None


async def page(request: PageRequest) -> Response:
    """Spending by day, backend, tenant and repository."""
    window_name = asked_choice(request, "window", WINDOWS, "7d")
    window = WINDOWS[window_name]
    client = request.client
    now = await client.now()
    since = window.since(now)
    daily, tenants, repos, limits = await asyncio.gather(
        client.usage(since=since, by=["day", "backend"]),
        client.usage(since=since, by=["tenant"]),
        client.usage(since=since, by=["repo"]),
        client.daily_limits(),
    )
    total = total_usage(daily)
    measure = asked_choice(request, "measure", spending_chart.MEASURES, "cost" if total.cost_usd else "tokens")
    return await request.render(
        "spending.html",
        total=total,
        days=usage_by("day", daily)[::-1],
        tables={
            "backend": _spenders("backend", usage_by("backend", daily), limits),
            "tenant": _spenders("tenant", tenants, limits),
            "repo": _spenders("repo", repos, limits),
        },
        chart=spending_chart.draw(daily, measure, since.date(), window.days),
        measure=measure,
        measures=spending_chart.MEASURES,
        **_window_values(window_name),
    )


async def compare_backends(request: PageRequest) -> Response:
    """Backends by success, and by time and cost for each success."""
    window_name = asked_choice(request, "window", WINDOWS, "7d")
    compared = await request.client.stats(since=WINDOWS[window_name].since(await request.client.now()))
    return await request.render(
        "stats.html", compared=compared, categories=set(Category), **_window_values(window_name)
    )


def _window_values(name: str) -> dict[str, Any]:
    return {"window": name, "windows": WINDOWS, "job_filter": JobFilter({"ended_since": name}, path="/jobs")}


def _spenders(dimension: str, rows: Sequence[UsageRow], limits: Sequence[DailyLimit]) -> list[Spender]:
    """The dearest first. One that has a limit is listed even if it has spent nothing."""
    limit_of = {limit.name: limit for limit in limits if limit.scope == dimension}
    names = {getattr(row, dimension) for row in rows}
    idle = [limit.today for name, limit in limit_of.items() if name not in names]
    spenders = []
    for row in sorted([*rows, *idle], key=lambda row: (row.cost_usd or 0, row.total_tokens), reverse=True):
        name = getattr(row, dimension)
        spenders.append(Spender(name, row, limit_of.get(name)))
    return spenders
