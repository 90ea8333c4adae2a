"""What routes share: the client, and a way to wait that ends early when the server stops or the caller leaves."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request

from shunter.client.aio import AsyncClient


async def _client(request: Request) -> AsyncClient:
    client: AsyncClient = request.app.state.client
    return client


Shunter = Annotated[AsyncClient, Depends(_client)]


def stopping(request: Request) -> asyncio.Event:
    """Set when the server begins to shut down."""
    event: asyncio.Event = request.app.state.stopping
    return event


async def disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def first_of(*waits: Coroutine[Any, Any, object]) -> None:
    """Returns, or raises, as soon as one of them does, and cancels the rest."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
