"""The list of jobs, which the overview ends with, and which is a page of its own for a search."""

import asyncio
from contextlib import suppress
from typing import Any

from fastapi import Response

from shunter.errors import InvalidInput, JobNotFound
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import AGES, JobFilter
from shunter.model.failures import Category
from shunter.model.job import State
from shunter.model.job_ids import id_in

_JOBS_PER_PAGE = 25


async def page(request: PageRequest) -> Response:
    """The jobs that match. A search for nothing but a job's id, or a Celery task's, goes to that job."""
    typed_id = request.fields.get("id")
    if typed_id:
        job = await request.client.summary(id_in(typed_id) or typed_id)
        return request.redirect(f"/jobs/{job.id}")

    job_filter = JobFilter.from_fields(request.fields, path="/jobs")
    words = job_filter.values.get("text", "") if len(job_filter.values) == 1 else ""
    found = await _job_page(request, id_in(words))
    if found:
        return found
    values = await list_values(request, job_filter)
    if not values["count"].jobs:  # a very short start of an id may as well be a word, so words go first
        found = await _job_page(request, words)
    if found:
        return found
    backends, workers = await asyncio.gather(request.client.backends(), request.client.workers())
    return await request.render("job_list.html", backends=backends, workers=workers, **values)


async def _job_page(request: PageRequest, id_start: str | None) -> Response | None:
    if id_start:
        with suppress(JobNotFound, InvalidInput):
            job = await request.client.summary(id_start)
            return request.redirect(f"/jobs/{job.id}")
    return None


async def list_values(request: PageRequest, job_filter: JobFilter) -> dict[str, Any]:
    """What jobs.html shows, besides `backends` and `workers`."""
    client = request.client
    count = await client.count(**job_filter.filters)
    jobs = None
    cursor = request.fields.get("cursor")
    if count.jobs or count.cut_short or cursor:  # otherwise a search would read every job again, and find none
        jobs = await client.summary_page(limit=_JOBS_PER_PAGE, cursor=cursor, **job_filter.filters)
    return {
        "job_filter": job_filter,
        "count": count,
        "page": jobs,
        "can_retry": bool(jobs) and await _has_jobs(request, job_filter.retryable),
        "can_acknowledge": bool(jobs) and await _has_jobs(request, job_filter.acknowledgeable),
        "states": list(State),
        "categories": sorted(Category),
        "ages": AGES,
    }


async def _has_jobs(request: PageRequest, job_filter: JobFilter | None) -> bool:
    if job_filter is None:
        return False
    return bool(await request.client.ids(limit=1, **job_filter.filters))
