"""A job's page."""

from fastapi import Response

from shunter.client.findings import serving
from shunter.client.story import Surroundings
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job import results
from shunter.http.dashboard.job.attempts import bill_of, marks_by_attempt
from shunter.http.dashboard.job.texts import excerpt
from shunter.http.dashboard.recent_jobs import ShownJob, recent_jobs
from shunter.model.job import State

_LIVE_REFRESH_SECONDS = 1.5
_SLOW_REFRESH_SECONDS = 10


async def page(request: PageRequest) -> Response:
    """One job: its state, result, attempts with their steps, neighbours and history."""
    client = request.client
    shown = await recent_jobs(request.http).read(request.client, request.path_params["id"])
    job = shown.job
    around = await client._surroundings(job)

    backend_names = []
    if job.error:  # the retry form suggests them
        backend_names = [backend.name for backend in await client.backends()]
    unserved = False
    if job.state is State.QUEUED:
        unserved = not serving(job.queue, await client.workers())

    return await request.render(
        "job.html",
        job=job,
        prompt=excerpt("prompt.txt", job.prompt),
        told=excerpt("", shown.given_prompt.text if shown.given_prompt else ""),
        shown=shown,
        around=around,
        marks=marks_by_attempt(job),
        bill=bill_of(job),
        backends=backend_names,
        unserved=unserved,
        refresh_seconds=_refresh_seconds(shown, around),
        **await results.page_values(request, job),
    )


def _refresh_seconds(shown: ShownJob, around: Surroundings) -> float | None:
    """How often the page reloads itself. None if it can no longer change."""
    job = shown.job
    if not job.ended:
        return _LIVE_REFRESH_SECONDS
    if job.webhook and job.webhook.state == "pending":
        return _LIVE_REFRESH_SECONDS
    if job.error:  # someone may retry it
        return _SLOW_REFRESH_SECONDS
    if shown.archive_fault or not around.is_deletable:  # the archive may come back, and a later job end
        return _SLOW_REFRESH_SECONDS
    return None
