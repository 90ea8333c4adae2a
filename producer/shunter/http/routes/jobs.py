"""Routes that submit, read and change jobs."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from shunter.http import bodies, problems
from shunter.http.auth import Anyone, Operator, any_caller
from shunter.http.bodies import Body, RetryRequest, SearchRequest, Submission, TeamRequest, TrackerRequest
from shunter.http.dependencies import Shunter, disconnected, first_of, stopping
from shunter.model.failures import Category
from shunter.model.fleet import LogChunk
from shunter.model.job import Job, Kind, Page, State
from shunter.submission.request import JobRequest
from shunter.team import TeamRun

LONGEST_WAIT_SECONDS = 300

router = APIRouter(
    prefix="/v1", tags=["jobs"], dependencies=[Depends(any_caller)], responses=problems.documented(401, 403, 422, 503)
)
JobId = Annotated[str, Path(alias="id", description="A job's id, or the start of it.")]
SUBMITTING = problems.documented(400, 404, 409, 413, 415)
FINDING = problems.documented(404)


class JobQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter would otherwise match every job

    state: State | None = None
    category: Category | None = Field(default=None, description="The job, or one of its attempts, failed in this way.")
    backend: str | None = Field(default=None, description="The job had an attempt on this backend.")
    tag: list[str] = Field(default=[], max_length=32)
    kind: Kind | None = None
    queue: str | None = None
    team: str | None = None
    agent: str | None = None
    webhook: Literal["failed"] | None = Field(default=None, description="The job's webhook was given up on.")
    since: AwareDatetime | None = None
    before: AwareDatetime | None = None
    limit: int = Field(default=50, description="Jobs a page, from 1 to 1,000.")
    cursor: str | None = Field(default=None, description="The `next_cursor` of the page before.")


class Logs(BaseModel):
    chunks: list[LogChunk]
    next_cursor: str | None = Field(description="Pass it as `after` to get only newer output.")


@router.post("/jobs", status_code=201, responses=SUBMITTING, openapi_extra=bodies.documented(JobRequest))
async def submit_job(body: Submission, client: Shunter, request: Request, response: Response) -> Job:
    """Once this answers 201, the job will run or fail with a reason."""
    JobRequest.parse(body)  # before its keys become Python arguments
    return _created(await client.submit(**body), request, response)


@router.post(
    "/searches",
    status_code=201,
    responses=SUBMITTING,
    openapi_extra=bodies.documented(SearchRequest, with_options=True),
)
async def submit_search(body: Submission, client: Shunter, request: Request, response: Response) -> Job:
    """A web search, by default on gemini. Identical searches in flight share one job."""
    job = await client.search(bodies.parse(SearchRequest, body).query, **bodies.options(body, SearchRequest))
    return _created(job, request, response)


@router.post(
    "/trackers",
    status_code=201,
    responses=SUBMITTING,
    openapi_extra=bodies.documented(TrackerRequest, with_options=True),
)
async def submit_tracker(body: Submission, client: Shunter, request: Request, response: Response) -> Job:
    """The finished job's `result.data` is a valid tracker. No file is read or written."""
    arguments = bodies.parse(TrackerRequest, body).model_dump() | bodies.options(body, TrackerRequest)
    return _created(await client.submit_tracker(**arguments), request, response)


@router.post(
    "/team", status_code=201, responses=SUBMITTING, openapi_extra=bodies.documented(TeamRequest, with_options=True)
)
async def submit_team_line(body: Submission, client: Shunter) -> TeamRun:
    """Stores all of the line's jobs or none, and answers at once. The options apply to every job."""
    return await client.team(bodies.parse(TeamRequest, body).line, **bodies.options(body, TeamRequest))


@router.get("/jobs")
async def list_jobs(query: Annotated[JobQuery, Query()], client: Shunter) -> Page:
    """The jobs that match every filter, newest first."""
    return await client.page(**query.model_dump())


@router.get("/jobs/{id}", responses=FINDING)
async def get_job(
    job_id: JobId,
    client: Shunter,
    request: Request,
    wait: Annotated[
        float, Query(ge=0, description=f"Seconds to wait for the job to end; more counts as {LONGEST_WAIT_SECONDS}.")
    ] = 0,
) -> Job:
    """When the wait is up, the answer is the job as it stands: look at its `state`."""
    job = await client.get(job_id)

    async def follow() -> None:
        nonlocal job
        async for latest in client.watch(job.id):
            job = latest

    if wait and not job.ended:
        time_up = asyncio.sleep(min(wait, LONGEST_WAIT_SECONDS))
        await first_of(follow(), time_up, stopping(request).wait(), disconnected(request))
    return job


@router.get("/jobs/{id}/logs", responses=FINDING)
async def get_logs(job_id: JobId, client: Shunter, after: str | None = None) -> Logs:
    """What the job's agents have printed so far, with secrets redacted."""
    chunks = [chunk async for chunk in client.logs(job_id, after=after)]
    return Logs(chunks=chunks, next_cursor=chunks[-1].cursor if chunks else after)


@router.post("/jobs/{id}/cancel", responses=FINDING)
async def cancel_job(job_id: JobId, caller: Anyone, client: Shunter) -> Job:
    """An ended job stays as it is. A running one is `cancelled` once its agent is gone, which this waits 5 s for."""
    return await client.cancel(job_id, by=caller.name)


@router.post(
    "/jobs/{id}/retry",
    responses=SUBMITTING,
    openapi_extra=bodies.documented(RetryRequest),
)
async def retry_job(job_id: JobId, caller: Operator, body: Body, client: Shunter) -> Job:
    """Runs a failed or cancelled job again under the same id. Needs an operator's token."""
    return await client.retry(job_id, chain=bodies.parse(RetryRequest, body).chain, by=caller.name)


def _created(job: Job, request: Request, response: Response) -> Job:
    request.state.job_id = job.id
    response.headers["Location"] = request.url_for("get_job", id=job.id).path
    return job
