"""Routes for schedules. Whoever may submit and cancel jobs may use them all."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, Field

from shunter.http import bodies, problems
from shunter.http.auth import AnyCaller, require_caller
from shunter.http.bodies import Body
from shunter.http.dependencies import SharedClient
from shunter.http.routes.jobs import created
from shunter.model.job import Job
from shunter.model.schedule import Schedule
from shunter.scheduling.request import REFUSED_OPTIONS, ScheduleRequest, parse_schedule

router = APIRouter(
    prefix="/v1/schedules",
    tags=["schedules"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)
_LOOKUP_PROBLEMS = problems.documented(404)

ScheduleName = Annotated[
    str, Path(description="Up to 64 letters, digits, `.`, `_` and `-`; or `TENANT:NAME` for one that a tenant saved.")
]


class Schedules(BaseModel):
    """The stored schedules."""

    schedules: list[Schedule] = Field(description="By name.")


@router.get("")
async def list_schedules(client: SharedClient) -> Schedules:
    """Every schedule, by name, with its next and last runs."""
    return Schedules(schedules=await client.schedules())


@router.put(
    "/{name}",
    responses=problems.documented(400, 404, 409, 413, 415),
    openapi_extra=bodies.documented(ScheduleRequest, with_options=True, without=REFUSED_OPTIONS),
)
async def save_schedule(name: ScheduleName, body: Body, client: SharedClient) -> Schedule:
    """Stores a schedule, or replaces it. Its ticks move only if the timing differs, and it stays paused if it was."""
    parse_schedule(body)  # before its keys become Python arguments
    return await client.schedule(name, **body)


@router.get("/{name}", responses=_LOOKUP_PROBLEMS)
async def get_schedule(name: ScheduleName, client: SharedClient) -> Schedule:
    """One schedule, with the whole `request` of its jobs."""
    return await client.get_schedule(name)


@router.delete("/{name}", responses=_LOOKUP_PROBLEMS)
async def remove_schedule(name: ScheduleName, client: SharedClient) -> Schedule:
    """Answers with what it was. The jobs that it has made go on."""
    return await client.unschedule(name)


@router.post("/{name}/pause", responses=_LOOKUP_PROBLEMS)
async def pause_schedule(name: ScheduleName, caller: AnyCaller, client: SharedClient) -> Schedule:
    """Stops its ticks. The jobs that it has made go on."""
    return await client.pause_schedule(name, by=caller.name)


@router.post("/{name}/resume", responses=_LOOKUP_PROBLEMS)
async def resume_schedule(name: ScheduleName, client: SharedClient) -> Schedule:
    """Goes on with its next tick. The ticks of the pause are not made up for."""
    return await client.resume_schedule(name)


@router.post("/{name}/run", status_code=201, responses=problems.documented(404, 413))
async def run_schedule(
    name: ScheduleName, caller: AnyCaller, client: SharedClient, request: Request, response: Response
) -> Job:
    """Submits its job now, even if it is paused or an earlier run is unfinished. Its ticks do not move."""
    return created(await client.run_schedule(name, by=caller.name), request, response)
