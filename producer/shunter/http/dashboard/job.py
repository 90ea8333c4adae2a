"""A job's page, and its parts as files."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fastapi import Response

from shunter.client.findings import serving
from shunter.errors import JobNotFound
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.recent_jobs import recent_jobs
from shunter.model.fleet import LogChunk
from shunter.model.job import Job, State
from shunter.text import preview, strip_escapes

# A page shows at most this much of any one text, so that it stays quick to draw and to refresh.
_SHOWN_CHARS = 60_000
_SHOWN_LINES = 2000

_LIVE_REFRESH_SECONDS = 1.5
_SLOW_REFRESH_SECONDS = 10


@dataclass(frozen=True)
class Excerpt:
    """As much of a downloadable part as a page can hold."""

    name: str
    """The part's file name, such as `answer.txt`."""
    text: str
    """The start of the part."""
    total_chars: int
    """The length of the whole part."""

    @property
    def cut(self) -> bool:
        """Whether the download has more than the page."""
        return len(self.text) < self.total_chars


@dataclass(frozen=True)
class Passage:
    """Consecutive output of one stream in one attempt."""

    attempt: int
    stream: str
    text: str
    omitted_bytes: int
    """How much output before this passage was not kept."""


async def page(request: PageRequest) -> Response:
    """One job: its state, result, attempts, output and history."""
    client = request.client
    shown = await recent_jobs(request.http).read(request.client, request.path_params["id"])
    job = shown.job
    output, output_cut = _end_of_output(_passages(shown.log_end))
    texts = await asyncio.to_thread(_texts_by_file_name, job)

    backend_names = []
    if job.error:  # the retry form suggests them
        backend_names = [backend.name for backend in await client.backends()]
    unserved = False
    if job.state is State.QUEUED:
        unserved = not serving(job.queue, await client.workers())

    return await request.render(
        "job.html",
        job=job,
        parts={name: _excerpt(name, text) for name, text in texts.items()},
        output=output,
        output_cut=output_cut,
        backends=backend_names,
        unserved=unserved,
        refresh_seconds=_refresh_seconds(job),
    )


async def download(request: PageRequest) -> Response:
    """One part of a job, whole, as a file that a browser saves and never shows."""
    job = await request.client.get(request.path_params["id"])
    name = request.path_params["part"]
    text = await _read_part(request, job, name)
    headers = {"Content-Disposition": f'attachment; filename="{job.id[:8]}-{name}"'}
    return Response(text.encode(errors="replace"), headers=headers, media_type="text/plain")


def _refresh_seconds(job: Job) -> float | None:
    """How often the page reloads itself. None if it can no longer change."""
    if not job.ended:
        return _LIVE_REFRESH_SECONDS
    if job.webhook and job.webhook.state == "pending":
        return _LIVE_REFRESH_SECONDS
    if job.error:  # someone may retry it
        return _SLOW_REFRESH_SECONDS
    return None


async def _read_part(request: PageRequest, job: Job, name: str) -> str:
    if name == "output.txt":
        passages = await _read_output(request, job)
        return "".join(_with_heading(passage) for passage in passages)
    if name == "job.json":
        return await asyncio.to_thread(job.model_dump_json, indent=2)
    texts = await asyncio.to_thread(_texts_by_file_name, job)
    if name not in texts:
        raise JobNotFound(f"Job {job.id} has no '{preview(name, 40)}'")
    return texts[name]


def _texts_by_file_name(job: Job) -> dict[str, str]:
    """The job's prompt, answer and patches, without those that are empty."""
    texts: dict[str, str | None] = {"prompt.txt": job.prompt}
    for attempt in job.attempts:
        texts[f"attempt-{attempt.number}.patch"] = attempt.patch
    if job.result:
        texts["answer.txt"] = job.result.text
        texts["changes.patch"] = job.result.patch
        if job.result.data is not None:
            texts["answer.json"] = json.dumps(job.result.data, indent=2, ensure_ascii=False)
    return {name: text for name, text in texts.items() if text}


def _excerpt(name: str, text: str) -> Excerpt:
    lines = text[:_SHOWN_CHARS].split("\n")
    return Excerpt(name, "\n".join(lines[:_SHOWN_LINES]), total_chars=len(text))


async def _read_output(request: PageRequest, job: Job) -> list[Passage]:
    """The job's whole log, with the chunks that follow on from each other joined."""
    return _passages([chunk async for chunk in request.client.logs(job.id)])


def _passages(chunks: Sequence[LogChunk]) -> list[Passage]:
    groups: list[list[LogChunk]] = []
    for chunk in chunks:
        if groups and _follows_on(chunk, groups[-1][-1]):
            groups[-1].append(chunk)
        else:
            groups.append([chunk])
    return [_joined(chunks) for chunks in groups]


def _follows_on(chunk: LogChunk, previous: LogChunk) -> bool:
    return chunk.attempt == previous.attempt and chunk.stream == previous.stream and not chunk.omitted_bytes


def _joined(chunks: Sequence[LogChunk]) -> Passage:
    first = chunks[0]
    text = "".join(chunk.text for chunk in chunks)
    return Passage(first.attempt, first.stream, text, first.omitted_bytes)


def _end_of_output(passages: Sequence[Passage]) -> tuple[list[Passage], bool]:
    """As much of the end of the output as a page holds, and whether there is more before it."""
    shown: list[Passage] = []
    chars_left = _SHOWN_CHARS
    for passage in reversed(passages[-_SHOWN_LINES:]):
        if chars_left <= 0:
            break
        text = strip_escapes(passage.text[-chars_left:])
        shown.append(replace(passage, text=text))
        chars_left -= len(passage.text)
    shown.reverse()
    is_cut = chars_left < 0 or len(shown) < len(passages)
    return shown, is_cut


def _with_heading(passage: Passage) -> str:
    heading = f"attempt {passage.attempt}, {passage.stream}"
    if passage.omitted_bytes:
        heading += f", after {passage.omitted_bytes:,} bytes that were not kept"
    text = passage.text.removesuffix("\n")
    return f"--- {heading} ---\n{text}\n"
