"""A job's page."""

from fastapi import Response

from shunter.client.findings import serving
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job import results
from shunter.http.dashboard.job.output import end_of_output, passages_of
from shunter.http.dashboard.job.texts import excerpt
from shunter.http.dashboard.recent_jobs import recent_jobs
from shunter.model.job import Job, State

_LIVE_REFRESH_SECONDS = 1.5
_SLOW_REFRESH_SECONDS = 10


async def page(request: PageRequest) -> Response:
    """One job: its state, result, attempts, output and history."""
    client = request.client
    shown = await recent_jobs(request.http).read(request.client, request.path_params["id"])
    job = shown.job
    output, output_cut = end_of_output(passages_of(shown.log_end))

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
        output=output,
        output_cut=output_cut,
        backends=backend_names,
        unserved=unserved,
        refresh_seconds=_refresh_seconds(job),
        **await results.page_values(request, job),
    )


def _refresh_seconds(job: Job) -> float | None:
    """How often the page reloads itself. None if it can no longer change."""
    if not job.ended:
        return _LIVE_REFRESH_SECONDS
    if job.webhook and job.webhook.state == "pending":
        return _LIVE_REFRESH_SECONDS
    if job.error:  # someone may retry it
        return _SLOW_REFRESH_SECONDS
    return None
