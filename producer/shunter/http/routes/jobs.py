"""Routes that submit, read and change jobs."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from shunter.client.filters import MOST_FILTER_VALUES
from shunter.http import bodies, problems
from shunter.http.auth import AnyCaller, Operator, require_caller
from shunter.http.bodies import (
    Body,
    FollowUpRequest,
    RetryRequest,
    SearchRequest,
    Submission,
    TeamRequest,
    TrackerRequest,
)
from shunter.http.dependencies import JobId, SharedClient, disconnected, first_of, stopping
from shunter.http.job_list import page_response
from shunter.model.bounds import BoundedRequest, ShortText
from shunter.model.failures import Category
from shunter.model.fleet import LogChunk
from shunter.model.job import Job, Page, State
from shunter.model.kinds import KindName
from shunter.model.summary import JobSummary, SummaryPage
from shunter.model.triage import JobCount
from shunter.submission.follow_up import REFUSED_OPTIONS, check_option_names
from shunter.submission.request import JobRequest
from shunter.team import TeamRun

LONGEST_WAIT_SECONDS = 300
"""How long a request may wait for something to end."""

router = APIRouter(
    prefix="/v1",
    tags=["jobs"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)
_SUBMIT_PROBLEMS = problems.documented(400, 404, 409, 413, 415)
_LOOKUP_PROBLEMS = problems.documented(404)


class JobFilters(BoundedRequest):
    """The client's filters."""

    model_config = ConfigDict(extra="forbid")  # a misspelt filter would otherwise match every job

    state: State | None = Field(default=None, description="The job is in this state.")
    category: Category | None = Field(default=None, description="The job, or one of its attempts, failed in this way.")
    failed_as: Category | None = Field(default=None, description="The job ended with an error of this category.")
    acknowledged: bool | None = Field(default=None, description="Its failure was acknowledged. False gives the rest.")
    text: ShortText | None = Field(
        default=None, description="Each word is in the job's prompt, error, tags or repository, or is its id."
    )
    repo: ShortText | None = Field(default=None, description="The job works on this repository.")
    backend: ShortText | None = Field(default=None, description="The job had an attempt on this backend.")
    tag: Annotated[list[ShortText], Field(max_length=MOST_FILTER_VALUES, fail_fast=True)] = Field(
        default=[], description="The job has every one of these tags."
    )
    kind: KindName | None = Field(default=None, description="The job is of this kind.")
    queue: ShortText | None = Field(default=None, description="The job was submitted to this queue.")
    team: ShortText | None = Field(default=None, description="The job belongs to this team.")
    agent: ShortText | None = Field(default=None, description="The job was given to this agent of a team.")
    tenant: ShortText | None = Field(default=None, description="The job is this tenant's.")
    batch: ShortText | None = Field(default=None, description="The job belongs to this batch.")
    schedule: ShortText | None = Field(default=None, description="The job was made by the schedule of this name.")
    webhook: Literal["failed"] | None = Field(default=None, description="The job's webhook was given up on.")
    waiting: Literal["approval", "publication"] | None = Field(default=None, description="The job waits for this.")
    publication: Literal["failed"] | None = Field(default=None, description="The job's work could not be published.")
    since: AwareDatetime | None = Field(default=None, description="The job was submitted since this time.")
    before: AwareDatetime | None = Field(default=None, description="The job was submitted before this time.")
    ended_since: AwareDatetime | None = Field(default=None, description="The job has ended since this time.")


class JobQuery(JobFilters):
    """The parameters of the job list: the filters, and which page to give."""

    limit: int = Field(default=50, description="Jobs a page, from 1 to 1,000.")
    cursor: ShortText | None = Field(default=None, description="The `next_cursor` of the page before.")


class Logs(BaseModel):
    """What a job's agents have printed."""

    chunks: list[LogChunk] = Field(description="The output, oldest first.")
    next_cursor: str | None = Field(description="Pass it as `after` to get only newer output.")


@router.post("/jobs", status_code=201, responses=_SUBMIT_PROBLEMS, openapi_extra=bodies.documented(JobRequest))
async def submit_job(body: Submission, client: SharedClient, request: Request, response: Response) -> Job:
    """Once this answers 201, the job will run or fail with a reason."""
    JobRequest.parse(body)  # before its keys become Python arguments
    job = await client.submit(**body)
    return created(job, request, response)


@router.post(
    "/searches",
    status_code=201,
    responses=_SUBMIT_PROBLEMS,
    openapi_extra=bodies.documented(SearchRequest, with_options=True),
)
async def submit_search(body: Submission, client: SharedClient, request: Request, response: Response) -> Job:
    """A web search, by default on gemini. Identical searches in flight share one job."""
    search = bodies.parse(SearchRequest, body)
    job = await client.search(search.query, **bodies.options(body, SearchRequest))
    return created(job, request, response)


@router.post(
    "/trackers",
    status_code=201,
    responses=_SUBMIT_PROBLEMS,
    openapi_extra=bodies.documented(TrackerRequest, with_options=True),
)
async def submit_tracker(body: Submission, client: SharedClient, request: Request, response: Response) -> Job:
    """The finished job's `result.data` is a valid tracker. No file is read or written."""
    arguments = bodies.parse(TrackerRequest, body).model_dump() | bodies.options(body, TrackerRequest)
    job = await client.submit_tracker(**arguments)
    return created(job, request, response)


@router.post(
    "/team",
    status_code=201,
    responses=_SUBMIT_PROBLEMS,
    openapi_extra=bodies.documented(TeamRequest, with_options=True),
)
async def submit_team_line(body: Submission, client: SharedClient) -> TeamRun:
    """Stores all of the line's jobs or none, and answers at once. The options apply to every job."""
    team_request = bodies.parse(TeamRequest, body)
    return await client.team(team_request.line, **bodies.options(body, TeamRequest))


@router.get("/jobs", response_model=Page)
async def list_jobs(query: Annotated[JobQuery, Query()], client: SharedClient) -> Response:
    """The jobs that match every filter, newest first and whole. `/v1/summaries` is far lighter."""
    return await page_response(client, await client.summary_page(**query.model_dump()))


@router.get("/summaries")
async def list_summaries(query: Annotated[JobQuery, Query()], client: SharedClient) -> SummaryPage:
    """The same list without prompts, results or patches. It never needs the archive."""
    return await client.summary_page(**query.model_dump())


@router.get("/count")
async def count_jobs(filters: Annotated[JobFilters, Query()], client: SharedClient) -> JobCount:
    """How many jobs match every filter."""
    return await client.count(**filters.model_dump())


@router.get("/jobs/{id}", responses=_LOOKUP_PROBLEMS)
async def get_job(
    job_id: JobId,
    client: SharedClient,
    request: Request,
    wait: Annotated[
        float, Query(ge=0, description=f"Seconds to wait for the job to end; more counts as {LONGEST_WAIT_SECONDS}.")
    ] = 0,
) -> Job:
    """When the wait is up, the answer is the job as it stands: look at its `state`."""
    job = await client.get(job_id)

    async def follow_to_end() -> None:
        nonlocal job
        async for latest in client.watch(job.id):
            job = latest

    if wait and not job.ended:
        time_up = asyncio.sleep(min(wait, LONGEST_WAIT_SECONDS))
        await first_of(follow_to_end(), time_up, stopping(request).wait(), disconnected(request))
    return job


@router.get("/jobs/{id}/logs", responses=_LOOKUP_PROBLEMS)
async def get_logs(job_id: JobId, client: SharedClient, after: str | None = None) -> Logs:
    """What the job's agents have printed so far, with secrets redacted."""
    chunks = [chunk async for chunk in client.logs(job_id, after=after)]
    if not chunks:
        return Logs(chunks=[], next_cursor=after)
    return Logs(chunks=chunks, next_cursor=chunks[-1].cursor)


@router.post(
    "/jobs/{id}/follow-up",
    status_code=201,
    responses=_SUBMIT_PROBLEMS,
    openapi_extra=bodies.documented(FollowUpRequest, with_options=True, without=REFUSED_OPTIONS),
)
async def follow_up(job_id: JobId, body: Submission, client: SharedClient, request: Request, response: Response) -> Job:
    """A new job that continues an ended one's conversation and files. It inherits the options that are not given."""
    prompt = bodies.parse(FollowUpRequest, body).prompt
    options = {name: value for name, value in body.items() if name != "prompt"}
    check_option_names(options)  # before they become Python arguments
    job = await client.follow_up(job_id, prompt, **options)
    return created(job, request, response)


@router.post("/jobs/{id}/approve", responses=problems.documented(404, 409))
async def approve_job(job_id: JobId, caller: Operator, client: SharedClient) -> Job:
    """Lets a job start, or be published: whichever it waits for. Needs an operator's token."""
    return await client.approve(job_id, by=caller.name)


@router.post("/jobs/{id}/acknowledge", responses=problems.documented(404, 409))
async def acknowledge_job(job_id: JobId, caller: Operator, client: SharedClient) -> JobSummary:
    """A failed job stays failed, and leaves the findings until it fails again. Needs an operator's token."""
    return await client.acknowledge(job_id, by=caller.name)


@router.post("/jobs/{id}/cancel", responses=_LOOKUP_PROBLEMS)
async def cancel_job(job_id: JobId, caller: AnyCaller, client: SharedClient) -> Job:
    """An ended job stays as it is. A running one is `cancelled` once its agent is gone, which this waits 5 s for."""
    return await client.cancel(job_id, by=caller.name)


@router.post(
    "/jobs/{id}/retry",
    responses=_SUBMIT_PROBLEMS,
    openapi_extra=bodies.documented(RetryRequest),
)
async def retry_job(job_id: JobId, caller: Operator, body: Body, client: SharedClient) -> Job:
    """Runs a failed or cancelled job again under the same id. Needs an operator's token."""
    retry = bodies.parse(RetryRequest, body)
    return await client.retry(job_id, chain=retry.chain, chain_dependents=retry.chain_dependents, by=caller.name)


@router.post("/jobs/{id}/webhook/resend", responses=problems.documented(404, 409))
async def resend_webhook(job_id: JobId, caller: AnyCaller, client: SharedClient) -> JobSummary:
    """Has a worker send a webhook again that was given up on, with the same `webhook-id`. No job runs again."""
    return await client.resend_webhook(job_id, by=caller.name)


def created(job: Job, request: Request, response: Response) -> Job:
    """Points the answer at the new job, and names the job in the request log."""
    request.state.job_id = job.id
    response.headers["Location"] = request.url_for("get_job", id=job.id).path
    return job
