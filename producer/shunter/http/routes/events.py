"""A job as server-sent events: `state` when its history grows, `output` as its agent prints, and one `end`.

FastAPI frames the events, and sends a comment when the stream is silent, so that proxies keep it open.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from shunter.client.aio import AsyncClient
from shunter.errors import InvalidInput, JobNotFound, StoreUnavailable
from shunter.http import problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import JobId, SharedClient, first_of, stopping
from shunter.model.job import Event, Job, State, Waiting
from shunter.model.tolerance import OrUnknown

_OUTPUT_POLL_SECONDS = 0.25
_OUTAGE_POLL_SECONDS = 0.5
_LONGEST_WATCH_SECONDS = 15  # an outage is timed from the last read, so that must never be long ago

# An event's id says how far the stream had come, so that any server can go on from it.
_EVENT_ID = re.compile(r"(?P<history_sent>[0-9]{1,9})-(?P<log_cursor>[0-9]{1,9}:[0-9]{1,15})(?P<end_sent>-end)?")
_ID_OF_START = "0-1:0"

router = APIRouter(prefix="/v1", tags=["jobs"], dependencies=[Depends(require_caller)])


def stream_content(*names: str) -> dict[str, object]:
    """The OpenAPI description of a stream of events with these names."""
    event = {
        "properties": {
            "id": {"type": "string"},
            "event": {"enum": list(names)},
            "data": {"type": "string", "contentMediaType": "application/json"},
        },
    }
    # Tools for OpenAPI 3.1 know only `schema`, and read it as one event. Later ones read that from `itemSchema`, and
    # hold the whole stream against `schema`, which therefore states no type.
    return {"text/event-stream": {"schema": event, "itemSchema": event}}


class StateChange(BaseModel):
    """The data of a `state` event."""

    state: Annotated[State, OrUnknown]
    """The job's state now."""
    waiting: Waiting | None
    """Why the job waits, if it does."""
    history: tuple[Event, ...]
    """The lines that are new since the last event."""


class _JobStream:
    """One caller's events about one job, and how far they have come."""

    def __init__(
        self, client: AsyncClient, job_id: str, stopping: asyncio.Event, history_sent: int, log_cursor: str
    ) -> None:
        self._client = client
        self._job_id = job_id
        self._stopping = stopping
        self._history_sent = history_sent
        self._log_cursor = log_cursor

    async def events(self) -> AsyncIterator[ServerSentEvent]:
        """Goes on through a Redis restart. If it stops without `end`, the caller reconnects."""
        last_read = time.monotonic()
        while not self._stopping.is_set():
            try:
                job = await self._client.get(self._job_id)
                async for event in self._unsent_events(job):
                    yield event
                if job.ended:
                    return
                last_read = time.monotonic()
                await self._wait_for_change(job)
            except JobNotFound:
                return
            except StoreUnavailable:
                if time.monotonic() - last_read > self._client.settings.outage_seconds:
                    return
                await asyncio.sleep(_OUTAGE_POLL_SECONDS)

    async def _unsent_events(self, job: Job) -> AsyncIterator[ServerSentEvent]:
        """A job is said to run before its output comes, and to have ended after it."""
        history_grew = len(job.history) > self._history_sent
        if history_grew and not job.ended:
            yield self._state_event(job)
        async for chunk in self._client.logs(job.id, after=self._log_cursor):
            self._log_cursor = chunk.cursor
            yield self._event("output", chunk)
        if job.ended:
            if history_grew:
                yield self._state_event(job)
            yield self._event("end", job, id_suffix="-end")

    async def _wait_for_change(self, job: Job) -> None:
        if job.state is State.RUNNING:  # the store announces no new output, so it is polled
            await asyncio.sleep(_OUTPUT_POLL_SECONDS)
        else:
            await first_of(self._history_grows(), self._stopping.wait())

    async def _history_grows(self) -> None:
        with suppress(TimeoutError):
            async for job in self._client.watch(self._job_id, _LONGEST_WATCH_SECONDS):
                if len(job.history) > self._history_sent:
                    return

    def _state_event(self, job: Job) -> ServerSentEvent:
        change = StateChange(state=job.state, waiting=job.waiting, history=job.history[self._history_sent :])
        self._history_sent = len(job.history)
        return self._event("state", change)

    def _event(self, name: str, data: BaseModel, id_suffix: str = "") -> ServerSentEvent:
        return ServerSentEvent(
            id=f"{self._history_sent}-{self._log_cursor}{id_suffix}",
            event=name,
            # As ASCII, which FastAPI's own JSON is not: some readers also break lines at Unicode's separators.
            raw_data=data.model_dump_json(ensure_ascii=True),
        )


async def _open_stream(
    job_id: JobId,
    client: SharedClient,
    request: Request,
    response: Response,
    last_id: Annotated[str | None, Header(alias="Last-Event-ID", description="Resumes after that event.")] = None,
) -> _JobStream:
    """A dependency, because by the time the route's own code runs, FastAPI has settled on 200."""
    position = _EVENT_ID.fullmatch(last_id or _ID_OF_START)
    if not position:
        raise InvalidInput("Last-Event-ID is not the id of an event from this route")
    history_sent = int(position["history_sent"])
    job = await client.get(job_id)
    # A longer history means that the job was retried after that `end`.
    if position["end_sent"] and history_sent >= len(job.history):
        raise HTTPException(204)  # which tells an EventSource not to reconnect
    if job.ended:  # its log may be in the archive, and only now can a status say that this cannot be read
        await anext(client.logs(job.id, after=position["log_cursor"]), None)
    response.headers["Cache-Control"] = "no-store"  # FastAPI's `no-cache` still lets a cache keep the job's output
    return _JobStream(client, job.id, stopping(request), history_sent, position["log_cursor"])


@router.get(
    "/jobs/{id}/events",
    response_class=EventSourceResponse,
    responses={
        200: {"description": "The events.", "content": stream_content("state", "output", "end")},
        204: {"description": "The caller has already had the job's `end`."},
        **problems.documented(401, 403, 404, 422, 503),
    },
)
async def follow_job(stream: Annotated[_JobStream, Depends(_open_stream)]) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `state` when the history grows, `output` as the agent prints, and `end` with the job."""
    async for event in stream.events():
        yield event
