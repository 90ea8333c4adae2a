"""A job as server-sent events: `state` when its history grows, `output` as its agent prints, and one `end`."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from shunter.client.aio import AsyncClient
from shunter.errors import InvalidInput, JobNotFound, StoreUnavailable
from shunter.http import problems
from shunter.http.auth import any_caller
from shunter.http.dependencies import Shunter, first_of, stopping
from shunter.http.routes.jobs import JobId
from shunter.model.job import Event, Job, State, Waiting

_MEDIA_TYPE = "text/event-stream"
_OUTPUT_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15  # proxies close a connection that stays silent
# How much history was sent, then the log's cursor, then whether `end` was sent.
_EVENT_ID = re.compile(r"([0-9]{1,9})-([0-9]{1,9}:[0-9]{1,15})(-end)?")
_EVENT_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "event": {"enum": ["state", "output", "end"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}

router = APIRouter(prefix="/v1", tags=["jobs"], dependencies=[Depends(any_caller)])


class StateChange(BaseModel):
    state: State
    waiting: Waiting | None
    history: tuple[Event, ...]
    """The lines that are new since the last event."""


@router.get(
    "/jobs/{id}/events",
    response_class=StreamingResponse,
    responses={
        200: {"description": "The events.", "content": {_MEDIA_TYPE: {"schema": _EVENT_SCHEMA}}},
        204: {"description": "The caller has already had the job's `end`."},
        **problems.documented(401, 403, 404, 422, 503),
    },
)
async def follow_job(
    job_id: JobId,
    client: Shunter,
    request: Request,
    last_id: Annotated[str | None, Header(alias="Last-Event-ID", description="Resumes after that event.")] = None,
) -> Response:
    """Server-sent events: `state` when the history grows, `output` as the agent prints, and `end` with the job."""
    if not (position := _EVENT_ID.fullmatch(last_id or "0-1:0")):
        raise InvalidInput("Last-Event-ID is not the id of an event from this route")
    job = await client.get(job_id)
    if position[3] and int(position[1]) >= len(job.history):
        return Response(status_code=204)  # which tells an EventSource not to reconnect
    feed = _Feed(client, job.id, stopping(request), int(position[1]), position[2])
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(feed.events(), media_type=_MEDIA_TYPE, headers=headers)


class _Feed:
    def __init__(self, client: AsyncClient, job_id: str, stop: asyncio.Event, history_sent: int, cursor: str) -> None:
        self._client = client
        self._job_id = job_id
        self._stop = stop
        self._history_sent = history_sent
        self._cursor = cursor

    async def events(self) -> AsyncIterator[str]:
        """Rides out a Redis restart. If it stops without `end`, the caller reconnects."""
        read_at = spoke_at = time.monotonic()
        while not self._stop.is_set():
            try:
                job = await self._client.get(self._job_id)
                async for event in self._news(job):
                    spoke_at = time.monotonic()
                    yield event
                if job.ended:
                    return
                read_at = time.monotonic()
                await self._pause(job)
            except JobNotFound:
                return
            except StoreUnavailable:
                if time.monotonic() - read_at > self._client.settings.outage_seconds:
                    return
                await asyncio.sleep(0.5)
            if time.monotonic() - spoke_at >= _KEEP_ALIVE_SECONDS:
                spoke_at = time.monotonic()
                yield ": keep-alive\n\n"

    async def _news(self, job: Job) -> AsyncIterator[str]:
        """A job is said to run before its output comes, and to have ended after it."""
        changed = len(job.history) > self._history_sent
        if changed and not job.ended:
            yield self._state(job)
        async for chunk in self._client.logs(job.id, after=self._cursor):
            self._cursor = chunk.cursor
            yield self._event("output", chunk)
        if changed and job.ended:
            yield self._state(job)
        if job.ended:
            yield self._event("end", job, "-end")

    async def _pause(self, job: Job) -> None:
        if job.state is State.RUNNING:  # new output wakes nobody
            await asyncio.sleep(_OUTPUT_SECONDS)
        else:
            await first_of(self._history_grows(), self._stop.wait())

    async def _history_grows(self) -> None:
        with suppress(TimeoutError):
            async for job in self._client.watch(self._job_id, _KEEP_ALIVE_SECONDS):
                if len(job.history) > self._history_sent:
                    return

    def _state(self, job: Job) -> str:
        change = StateChange(state=job.state, waiting=job.waiting, history=job.history[self._history_sent :])
        self._history_sent = len(job.history)
        return self._event("state", change)

    def _event(self, name: str, data: BaseModel, mark: str = "") -> str:
        # As ASCII, since some readers also break lines at Unicode's separators.
        text = data.model_dump_json(ensure_ascii=True)
        return f"id: {self._history_sent}-{self._cursor}{mark}\nevent: {name}\ndata: {text}\n\n"
