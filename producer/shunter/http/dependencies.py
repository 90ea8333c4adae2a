"""What routes share: the client, a job's id, and waits that end when the server stops or the caller leaves."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any

from fastapi import Depends, Path, Request

from shunter.client.aio import AsyncClient


async def _client(request: Request) -> AsyncClient:
    client: AsyncClient = request.app.state.client
    return client


SharedClient = Annotated[AsyncClient, Depends(_client)]
"""A route's parameter: the one client that serves every request."""

JobId = Annotated[str, Path(alias="id", description="A job's id, or the start of it.")]
"""A route's parameter: the `{id}` in its path."""


def stopping(request: Request) -> asyncio.Event:
    """Set when the server begins to shut down."""
    event: asyncio.Event = request.app.state.stopping
    return event


async def disconnected(request: Request) -> None:
    """Returns when the caller hangs up. It discards the request's body."""
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            return


async def first_of(*waits: Coroutine[Any, Any, object]) -> None:
    """Returns, or raises, as soon as one of them does, and cancels the rest."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()  # raises what the task raised
