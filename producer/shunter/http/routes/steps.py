"""What a job's agents were told, and their steps, a page at a time or as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from shunter.client.aio import AsyncClient
from shunter.client.reading import LOG_POLL_SECONDS, STEPS_PER_READ
from shunter.errors import JobNotFound, StoreUnavailable
from shunter.http import problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import JobId, SharedClient, stopping
from shunter.http.routes.events import stream_content
from shunter.model.given_prompt import GivenPrompt
from shunter.model.steps import Step

After = Annotated[str | None, Query(description="The `cursor` of the last step that the caller has.")]

_END_SUFFIX = "-end"
_START = "1:0"

router = APIRouter(
    prefix="/v1",
    tags=["jobs"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 404, 422, 503),
)


class StepPage(BaseModel):
    """Some of a job's steps."""

    steps: list[Step] = Field(description="Oldest first. It is empty only if there are no more yet.")
    next_cursor: str | None = Field(description="Pass it as `after` to get the steps that follow.")


@router.get("/jobs/{id}/prompt", responses=problems.documented(409))
async def get_given_prompt(
    job_id: JobId,
    client: SharedClient,
    attempt: Annotated[
        int | None, Query(ge=1, description="By default, the latest attempt that was told the whole task.")
    ] = None,
) -> GivenPrompt:
    """What an attempt's agent was told: the job's prompt, with whatever was added to it."""
    return await client.given_prompt(job_id, attempt)


@router.get("/jobs/{id}/steps")
async def get_steps(
    job_id: JobId,
    client: SharedClient,
    after: After = None,
    limit: Annotated[int, Query(ge=1, le=STEPS_PER_READ, description="The most steps to give.")] = STEPS_PER_READ,
) -> StepPage:
    """What the job's agents have said and done so far, with secrets redacted."""
    steps = await client.step_page(job_id, after=after, limit=limit)
    if not steps:
        return StepPage(steps=[], next_cursor=after)
    return StepPage(steps=steps, next_cursor=steps[-1].cursor)


@dataclass
class _StepStream:
    """One caller's stream of one job's steps, and how far it has come."""

    client: AsyncClient
    job_id: str
    stopping: asyncio.Event
    cursor: str

    async def events(self) -> AsyncIterator[ServerSentEvent]:
        """Goes on through a Redis restart. If it stops without `end`, the caller reconnects."""
        last_read = time.monotonic()
        while not self.stopping.is_set():
            try:
                job = await self.client.summary(self.job_id)
                async for step in self.client.steps(job.id, after=self.cursor):
                    self.cursor = step.cursor
                    yield _event("step", self.cursor, step)
                    if self.stopping.is_set():  # an agent can make steps faster than the caller takes them
                        return
                if job.ended:
                    yield _event("end", self.cursor + _END_SUFFIX, job)
                    return
                last_read = time.monotonic()
            except JobNotFound:
                return
            except StoreUnavailable:
                if time.monotonic() - last_read > self.client.settings.outage_seconds:
                    return
            await asyncio.sleep(LOG_POLL_SECONDS)


def _event(name: str, event_id: str, data: BaseModel) -> ServerSentEvent:
    """As ASCII, since some readers also break lines at Unicode's separators."""
    return ServerSentEvent(id=event_id, event=name, raw_data=data.model_dump_json(ensure_ascii=True))


async def _open_stream(
    job_id: JobId,
    client: SharedClient,
    request: Request,
    response: Response,
    after: After = None,
    last_id: Annotated[str | None, Header(alias="Last-Event-ID", description="Resumes after that event.")] = None,
) -> _StepStream:
    """A dependency, because by the time the route's own code runs, FastAPI has settled on 200."""
    place = last_id or after or _START
    cursor = place.removesuffix(_END_SUFFIX)
    job = await client.summary(job_id)
    unsent = await client.step_page(job.id, after=cursor, limit=1)
    if place != cursor and job.ended and not unsent:
        raise HTTPException(204)  # which tells an EventSource not to reconnect
    response.headers["Cache-Control"] = "no-store"
    return _StepStream(client, job.id, stopping(request), cursor)


@router.get(
    "/jobs/{id}/steps/events",
    response_class=EventSourceResponse,
    responses={
        200: {"description": "The events.", "content": stream_content("step", "end")},
        204: {"description": "The caller has already had the job's `end`."},
    },
)
async def follow_steps(stream: Annotated[_StepStream, Depends(_open_stream)]) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: a `step` for each step as it happens, and `end` with the job's summary."""
    async for event in stream.events():
        yield event
