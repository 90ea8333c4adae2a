"""A patch on a page of its own, and a kept file as a download."""

import asyncio

from fastapi import Response

from shunter.errors import JobNotFound
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.parameters import asked_number
from shunter.http.dashboard.recent_jobs import recent_jobs
from shunter.http.dashboard.results import diffs
from shunter.http.dashboard.results.work import patch_of, patches_by_attempt
from shunter.http.routes.artifacts import as_download
from shunter.text import counted


async def diff(request: PageRequest) -> Response:
    """One `page` of the files in the job's patch or an `attempt`'s, or of the lines of one `file`."""
    attempt_number = asked_number(request, "attempt")
    file_number = asked_number(request, "file")
    page = asked_number(request, "page") or 1
    recent = await recent_jobs(request.http).read(request.client, request.path_params["id"])
    job = recent.job
    patch = patches_by_attempt(job).get(attempt_number) if attempt_number else patch_of(job)
    if patch is None:
        whose = f"Attempt {attempt_number} of job {job.id}" if attempt_number else f"Job {job.id}"
        raise JobNotFound(f"{whose} has no patch")

    if file_number:
        shown = await asyncio.to_thread(diffs.page_of_lines, patch.text, file_number, page)
    else:
        shown = await asyncio.to_thread(diffs.page_of_files, patch.text, page)
    if file_number and not shown.files:
        raise JobNotFound(f"There is no file {file_number}: the patch has {counted(shown.file_count, 'file')}")
    if page > max(1, shown.page_count):
        raise JobNotFound(f"There is no page {page}: the last is {shown.page_count}")
    return await request.render("results/diff.html", job=job, patch=patch, shown=shown, file=file_number, page=page)


async def artifact(request: PageRequest) -> Response:
    """One of the files that the job kept."""
    path = request.path_params["path"]
    return as_download(path, await request.client.artifact(request.path_params["id"], path))
