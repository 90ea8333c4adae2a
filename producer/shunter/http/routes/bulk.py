"""Routes that delete jobs, or act on many at once. All need an operator's token."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from shunter.client.bulk import BulkOutcome
from shunter.errors import InvalidInput
from shunter.http import bodies, problems
from shunter.http.auth import Operator, require_caller
from shunter.http.bodies import Body
from shunter.http.dependencies import JobId, SharedClient
from shunter.http.routes.jobs import JobFilters
from shunter.model.bounds import ShortText
from shunter.model.summary import JobSummary
from shunter.settings.values import Chain

_MOST_IDS = 10_000

router = APIRouter(
    prefix="/v1",
    tags=["jobs"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)
_BODY_PROBLEMS = problems.documented(400, 404, 413, 415)


class Choice(JobFilters):
    """Which jobs to act on: either `ids`, or filters, or `all`."""

    model_config = ConfigDict(extra="forbid")

    ids: list[ShortText] | None = Field(default=None, max_length=_MOST_IDS, description="The jobs, by id.")
    all: bool = Field(default=False, description="Every job that the action can apply to.")
    dry_run: bool = Field(default=False, description="Only say which jobs it would act on.")

    def filters(self) -> dict[str, Any]:
        """The filters that were given. An empty body, or an empty filter, must not act on every job."""
        filters = self.model_dump(include=set(JobFilters.model_fields), exclude_unset=True)
        if any(value in ("", []) for value in filters.values()):
            raise InvalidInput("A filter is empty, so nothing was done")
        if (self.ids is not None) == (bool(filters) or self.all):
            raise InvalidInput("Give either ids, or filters such as state, or all")
        return filters


class FailureChoice(Choice):
    """Which failures to act on."""

    as_of: AwareDatetime | None = Field(
        default=None, description="The `as_of` of a dry run. A job that has failed since then is skipped."
    )


class RetryChoice(FailureChoice):
    """Which jobs to run again, and how."""

    chain: Chain | None = Field(default=None, description="Other backends to run them on.")
    chain_dependents: bool = Field(default=False, description="The jobs that come after them take that chain too.")


class PurgeChoice(Choice):
    """Which jobs to delete for good."""

    confirm: bool = Field(default=False, description="Must be true, unless it is a dry run.")


class BulkResult(BaseModel):
    """What an action on many jobs did, or would do."""

    jobs: tuple[JobSummary, ...] = Field(description="The jobs that were acted on.")
    skipped: dict[str, str] = Field(description="By id, why each of the others was left alone.")
    resumed: tuple[str, ...] = Field(default=(), description="Further jobs that run again, as they come after those.")
    as_of: datetime | None = Field(default=None, description="For a dry run: when the jobs were counted.")


@router.delete("/jobs/{id}", responses=problems.documented(404, 409))
async def delete_job(
    job_id: JobId,
    _: Operator,
    client: SharedClient,
    dry_run: Annotated[bool, Query(description="Only check that it could be deleted.")] = False,
) -> JobSummary:
    """Removes an ended job from Redis, the archive and the agent CLIs' homes. Needs an operator's token."""
    return await client.delete(job_id, dry_run=dry_run)


@router.post("/bulk/purge", responses=_BODY_PROBLEMS, openapi_extra=bodies.documented(PurgeChoice))
async def purge_jobs(_: Operator, body: Body, client: SharedClient) -> BulkResult:
    """Deletes many jobs, and skips those that are unfinished or needed. Needs an operator's token."""
    choice = bodies.parse(PurgeChoice, body)
    filters = choice.filters()
    if not (choice.confirm or choice.dry_run):
        raise InvalidInput("Not confirmed, so nothing was deleted", hint='Send "confirm": true, or "dry_run": true.')
    return _result(await client.purge(choice.ids, dry_run=choice.dry_run, **filters))


@router.post("/bulk/retry", responses=_BODY_PROBLEMS, openapi_extra=bodies.documented(RetryChoice))
async def retry_jobs(caller: Operator, body: Body, client: SharedClient) -> BulkResult:
    """Runs many failed jobs again. Cancelled ones need their ids, or `state`. Needs an operator's token."""
    choice = bodies.parse(RetryChoice, body)
    action = partial(
        client.retry_many,
        chain=choice.chain,
        chain_dependents=choice.chain_dependents,
        by=caller.name,
        as_of=choice.as_of,
    )
    return await _carry_out(client, choice, client.retryable_ids, action)


@router.post("/bulk/acknowledge", responses=_BODY_PROBLEMS, openapi_extra=bodies.documented(FailureChoice))
async def acknowledge_jobs(caller: Operator, body: Body, client: SharedClient) -> BulkResult:
    """Takes many failed jobs out of the findings. They stay failed. Needs an operator's token."""
    choice = bodies.parse(FailureChoice, body)
    action = partial(client.acknowledge_many, by=caller.name, as_of=choice.as_of)
    return await _carry_out(client, choice, client.acknowledgeable_ids, action)


@router.post("/bulk/cancel", responses=_BODY_PROBLEMS, openapi_extra=bodies.documented(Choice))
async def cancel_jobs(caller: Operator, body: Body, client: SharedClient) -> BulkResult:
    """Cancels many jobs, and waits a few seconds for their agents to be gone. Needs an operator's token."""
    choice = bodies.parse(Choice, body)
    action = partial(client.cancel_many, by=caller.name)
    return await _carry_out(client, choice, client.cancellable_ids, action)


@router.post("/bulk/resend", responses=_BODY_PROBLEMS, openapi_extra=bodies.documented(Choice))
async def resend_webhooks(caller: Operator, body: Body, client: SharedClient) -> BulkResult:
    """Sends many webhooks again that were given up on. Needs an operator's token."""
    choice = bodies.parse(Choice, body)
    action = partial(client.resend_webhooks, by=caller.name)
    return await _carry_out(client, choice, client.resendable_ids, action)


async def _carry_out(
    client: SharedClient,
    choice: Choice,
    matching: Callable[..., Awaitable[list[str]]],
    action: Callable[[list[str]], Awaitable[BulkOutcome]],
) -> BulkResult:
    """Acts on the chosen jobs, or lists them. `matching` takes the filters, and finds those that `action` suits."""
    filters = choice.filters()
    ids = choice.ids
    if ids is None:
        ids = await matching(**filters)
    if not choice.dry_run:
        return _result(await action(ids))
    as_of = await client.now()
    return BulkResult(jobs=tuple([await client.summary(job_id) for job_id in ids]), skipped={}, as_of=as_of)


def _result(outcome: BulkOutcome) -> BulkResult:
    return BulkResult(jobs=outcome.jobs, skipped=outcome.skipped, resumed=outcome.resumed)
