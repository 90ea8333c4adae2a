"""Routes that submit and read batches."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from shunter.client.batches import MOST_BATCHES
from shunter.errors import InvalidInput
from shunter.http import bodies, problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import SharedClient, disconnected, first_of, stopping
from shunter.http.routes.jobs import LONGEST_WAIT_SECONDS
from shunter.model.batch import Batch, BatchSummary
from shunter.model.bounds import BoundedRequest, ShortText

router = APIRouter(
    prefix="/v1",
    tags=["batches"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)


class BatchRequest(BoundedRequest):
    """Many jobs. Each option beside them is a default for every one."""

    # The client checks each, and names its place. Pydantic would first build an error for every bad one.
    jobs: list[Any] = Field(min_length=1, description="Each is a prompt, or a body as for `POST /v1/jobs`.")
    batch_name: ShortText | None = Field(default=None, description="What lists of batches call it.")


class SubmittedBatch(BaseModel):
    """Where to find the jobs that were submitted together."""

    batch: str | None = Field(description="Its id. Null if each job repeats one that was submitted by itself.")
    job_ids: list[str] = Field(description="One for each job of the request, in its order.")


class BatchList(BaseModel):
    """Recent batches."""

    batches: list[BatchSummary] = Field(description="Newest first.")


@router.post(
    "/batches",
    status_code=201,
    responses=problems.documented(400, 404, 409, 413, 415),
    openapi_extra=bodies.documented(BatchRequest, with_options=True, without=["idempotency_key"]),
)
async def submit_batch(body: bodies.Body, client: SharedClient, request: Request, response: Response) -> SubmittedBatch:
    """Checks every job before it stores any. If each has an `idempotency_key`, a repeat completes the same batch."""
    if "idempotency_key" in body or "Idempotency-Key" in request.headers:
        raise InvalidInput("A batch has no idempotency key of its own", hint="Give each job an idempotency_key.")
    asked = bodies.parse(BatchRequest, body)
    jobs = await client.submit_many(asked.jobs, batch_name=asked.batch_name, **bodies.options(body, BatchRequest))
    batch_id = next((job.batch for job in jobs if job.batch), None)
    if batch_id:
        response.headers["Location"] = request.url_for("get_batch", id=batch_id).path
    return SubmittedBatch(batch=batch_id, job_ids=[job.id for job in jobs])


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
