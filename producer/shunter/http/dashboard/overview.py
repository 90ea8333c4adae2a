"""The front page."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from shunter.client.findings import RECENT_FAILED_WEBHOOKS, RECENT_FAILURES, findings, queue_rows
from shunter.errors import unknown_name
from shunter.http.dashboard import chart
from shunter.http.dashboard.endpoint import Visit
from shunter.http.dashboard.query import AGES, Query
from shunter.model.failures import Category
from shunter.model.job import State

_PAGE_JOBS = 25


async def page(visit: Visit) -> Response:
    fleet = await _fleet(visit)  # first and alone, so that an outage costs one timeout
    errors, jobs = await asyncio.gather(_errors(visit), _jobs(visit))
    return await visit.page("overview.html", **fleet, **errors, **jobs)


async def _fleet(visit: Visit) -> dict[str, Any]:
    client = visit.client
    overview = await client.overview()
    workers, backends, usage, failed, untold = await asyncio.gather(
        client.workers(),
        client.backends(),
        client.usage(since=0),
        client.ids(**RECENT_FAILURES.filters),
        client.ids(**RECENT_FAILED_WEBHOOKS.filters),
    )
    newest_failed = await client.get(failed[0]) if failed else None
    return {
        "overview": overview,
        "workers": workers,
        "backends": backends,
        "usage": {row.backend: row for row in usage},
        "queues": queue_rows(overview, workers),
        "findings": findings(overview, workers, backends, len(failed), newest_failed, len(untold)),
    }


async def _errors(visit: Visit) -> dict[str, Any]:
    name, now = visit.fields.get("window", "1d"), datetime.now(UTC)
    if not (window := chart.WINDOWS.get(name)):
        raise unknown_name("window", name, chart.WINDOWS)
    groups = await visit.client.errors(since=window.starts(now)[0])
    return {"groups": groups, "chart": chart.draw(groups, window, now), "window": window, "windows": chart.WINDOWS}


async def _jobs(visit: Visit) -> dict[str, Any]:
    query = Query.of(visit.fields)
    page = await visit.client.page(limit=_PAGE_JOBS, cursor=visit.fields.get("cursor"), **query.filters)
    return {
        "query": query,
        "page": page,
        "can_retry": bool(query.retryable and await visit.client.ids(limit=1, **query.retryable.filters)),
        "states": list(State),
        "categories": sorted(Category),
        "ages": AGES,
    }
