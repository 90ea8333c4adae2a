"""What routes share: the client, a job's id, and waits that end when the server stops or the caller leaves."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request

from shunter.client.aio import AsyncClient
from shunter.http.auth import AnyCaller
from shunter.settings.values import Name


async def _client(request: Request, caller: AnyCaller) -> AsyncClient:
    client: AsyncClient = request.app.state.client
    return client._for_tenant(caller.tenant)


SharedClient = Annotated[AsyncClient, Depends(_client)]
"""A route's parameter: the one client that serves every request, narrowed to the caller's tenant if there is one."""

TenantFilter = Annotated[Name | None, Query(description="Count only this tenant's jobs.")]
"""A route's parameter: the tenant whose figures are asked for."""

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
