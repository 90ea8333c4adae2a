"""Routes that read batches."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from pydantic import BaseModel, Field

from shunter.client.batches import MOST_BATCHES
from shunter.http import problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import SharedClient, disconnected, first_of, stopping
from shunter.http.routes.jobs import LONGEST_WAIT_SECONDS
from shunter.model.batch import Batch, BatchSummary

router = APIRouter(
    prefix="/v1",
    tags=["batches"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)


class BatchList(BaseModel):
    """Recent batches."""

    batches: list[BatchSummary] = Field(description="Newest first.")


@router.get("/batches")
async def list_batches(
    client: SharedClient, limit: Annotated[int, Query(description=f"From 1 to {MOST_BATCHES}.")] = 20
) -> BatchList:
    """The newest batches, without their jobs' ids."""
    return BatchList(batches=await client.batches(limit=limit))


@router.get("/batches/{id}", responses=problems.documented(404))
async def get_batch(
    batch_id: Annotated[str, Path(alias="id", description="A batch's id, or the start of it.")],
    client: SharedClient,
    request: Request,
    wait: Annotated[
        float, Query(ge=0, description=f"Seconds to wait for its jobs to end; more counts as {LONGEST_WAIT_SECONDS}.")
    ] = 0,
) -> Batch:
    """When the wait is up, the answer is the batch as it stands: look at `ended`."""
    if wait:
        time_up = asyncio.sleep(min(wait, LONGEST_WAIT_SECONDS))
        await first_of(client.wait_batch(batch_id), time_up, stopping(request).wait(), disconnected(request))
    return await client.batch(batch_id)
