"""A job's parts as files."""

import asyncio

from fastapi import Response

from shunter.errors import JobNotFound
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job.output import passages_of, with_heading
from shunter.http.dashboard.job.texts import texts_by_file_name
from shunter.model.job import Job
from shunter.text import preview


async def download(request: PageRequest) -> Response:
    """One part of a job, whole, as a file that a browser saves and never shows."""
    job = await request.client.get(request.path_params["id"])
    name = request.path_params["part"]
    text = await _read_part(request, job, name)
    headers = {"Content-Disposition": f'attachment; filename="{job.id[:8]}-{name}"'}
    return Response(text.encode(errors="replace"), headers=headers, media_type="text/plain")


async def _read_part(request: PageRequest, job: Job, name: str) -> str:
    if name == "output.txt":
        passages = passages_of([chunk async for chunk in request.client.logs(job.id)])
        return "".join(with_heading(passage) for passage in passages)
    if name == "job.json":
        return await asyncio.to_thread(job.model_dump_json, indent=2)
    texts = await asyncio.to_thread(texts_by_file_name, job)
    if name not in texts:
        raise JobNotFound(f"Job {job.id} has no '{preview(name, 40)}'")
    return texts[name]
