"""A job's page, and its parts as files."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from fastapi import Response

from shunter.client.findings import serving
from shunter.errors import JobNotFound
from shunter.http.dashboard.endpoint import Visit
from shunter.http.dashboard.formats import patch_lines
from shunter.model.fleet import LogChunk
from shunter.model.job import Job, State
from shunter.text import preview, strip_escapes

_SHOWN_CHARS = 60_000
_SHOWN_LINES = 2000


@dataclass(frozen=True)
class Excerpt:
    """As much of a downloadable part as a page can hold."""

    name: str
    text: str
    total_chars: int

    @property
    def cut(self) -> bool:
        return len(self.text) < self.total_chars


@dataclass(frozen=True)
class Passage:
    """Consecutive output of one stream in one attempt."""

    attempt: int
    stream: str
    text: str
    omitted_bytes: int


async def find(visit: Visit) -> Response:
    if not (job_id := visit.fields.get("id")):
        return visit.redirect("/#jobs")
    return visit.redirect(f"/jobs/{(await visit.client.get(job_id)).id}")


async def page(visit: Visit) -> Response:
    job = await visit.client.get(visit.request.path_params["id"])
    output, output_cut = _tail(await _passages(visit, job))
    parts = {name: _excerpt(name, text) for name, text in (await asyncio.to_thread(_parts, job)).items()}
    return await visit.page(
        "job.html",
        job=job,
        parts=parts,
        output=output,
        output_cut=output_cut,
        backends=[backend.name for backend in await visit.client.backends()] if job.error else [],
        unserved=job.state is State.QUEUED and not serving(job.queue, await visit.client.workers()),
        lines=patch_lines,
    )


async def download(visit: Visit) -> Response:
    job, name = await visit.client.get(visit.request.path_params["id"]), visit.request.path_params["part"]
    text: str | None
    if name == "output.txt":
        text = "".join(map(_with_heading, await _passages(visit, job)))
    elif name == "job.json":
        text = await asyncio.to_thread(job.model_dump_json, indent=2)
    else:
        text = (await asyncio.to_thread(_parts, job)).get(name)
    if text is None:
        raise JobNotFound(f"Job {job.id} has no '{preview(name, 40)}'")
    attachment = {"Content-Disposition": f'attachment; filename="{job.id[:8]}-{name}"'}
    return Response(text.encode(errors="replace"), headers=attachment, media_type="text/plain")


def _parts(job: Job) -> dict[str, str]:
    parts = {"prompt.txt": job.prompt} | {f"attempt-{a.number}.patch": a.patch for a in job.attempts}
    if job.result:
        parts |= {"answer.txt": job.result.text, "changes.patch": job.result.patch}
        if job.result.data is not None:
            parts["answer.json"] = json.dumps(job.result.data, indent=2, ensure_ascii=False)
    return {name: text for name, text in parts.items() if text}


def _excerpt(name: str, text: str) -> Excerpt:
    return Excerpt(name, "\n".join(text[:_SHOWN_CHARS].split("\n")[:_SHOWN_LINES]), len(text))


async def _passages(visit: Visit, job: Job) -> list[Passage]:
    runs: list[list[LogChunk]] = []
    chunks = [chunk async for chunk in visit.client.logs(job.id)]
    for _, same_stream in groupby(chunks, key=lambda chunk: (chunk.attempt, chunk.stream)):
        for place, chunk in enumerate(same_stream):
            if place == 0 or chunk.omitted_bytes:
                runs.append([])
            runs[-1].append(chunk)
    return [Passage(run[0].attempt, run[0].stream, "".join(c.text for c in run), run[0].omitted_bytes) for run in runs]


def _tail(passages: Sequence[Passage]) -> tuple[list[Passage], bool]:
    """The end of the output, and whether there is more before it."""
    shown: list[Passage] = []
    room = _SHOWN_CHARS
    for passage in reversed(passages[-_SHOWN_LINES:]):
        if room > 0:
            shown.append(replace(passage, text=strip_escapes(passage.text[-room:])))
        room -= len(passage.text)
    return shown[::-1], room < 0 or len(shown) < len(passages)


def _with_heading(passage: Passage) -> str:
    gap = f", after {passage.omitted_bytes:,} bytes that were not kept" if passage.omitted_bytes else ""
    return f"--- attempt {passage.attempt}, {passage.stream}{gap} ---\n" + passage.text.removesuffix("\n") + "\n"
