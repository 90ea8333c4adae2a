"""The front page."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from shunter.client.findings import page_of, queue_rows
from shunter.http.dashboard.drawing import chart
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import JobFilter
from shunter.http.dashboard.pages import job_list
from shunter.http.dashboard.parameters import asked_choice


async def page(request: PageRequest) -> Response:
    """What needs attention, the state of the fleet, recent errors, and the list of jobs."""
    fleet = await _fleet_values(request)  # first and alone, so that an outage costs one timeout
    job_filter = JobFilter.from_fields(request.fields)
    errors, jobs = await asyncio.gather(_error_values(request), job_list.list_values(request, job_filter))
    return await request.render("overview.html", **fleet, **errors, **jobs)


async def _fleet_values(request: PageRequest) -> dict[str, Any]:
    """What overview.html and overview/fleet.html show."""
    client = request.client
    overview = await client.overview()
    workers, backends, usage_today = await asyncio.gather(
        client.workers(),
        client.backends(),
        client.usage(since=0),  # usage is kept by the day, so this is all of today's
    )
    return {
        "overview": overview,
        "findings": await client._findings_in(overview, workers, backends),
        "page_of": page_of,
        "workers": workers,
        "backends": backends,
        "usage": {row.backend: row for row in usage_today},
        "queues": queue_rows(overview, workers),
    }


async def _error_values(request: PageRequest) -> dict[str, Any]:
    """What overview/errors.html shows."""
    window = chart.WINDOWS[asked_choice(request, "window", chart.WINDOWS, "1d")]
    now = datetime.now(UTC)
    groups = await request.client.errors(since=window.bar_starts(now)[0])
    return {"groups": groups, "chart": chart.draw(groups, window, now), "window": window, "windows": chart.WINDOWS}
