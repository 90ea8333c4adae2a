"""Routes that start and read builds."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import Field, StrictBool

from shunter.building.request import REFUSED_OPTIONS
from shunter.http import bodies, problems
from shunter.http.auth import AnyCaller, require_caller
from shunter.http.dependencies import SharedClient
from shunter.model.bounds import AtMost, BoundedRequest
from shunter.model.build import Build

router = APIRouter(
    prefix="/v1",
    tags=["builds"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)


class BuildRequest(BoundedRequest):
    """A tracker to carry out. The option `repo` is required."""

    tracker: Annotated[dict[str, Any], AtMost(100)] = Field(description="The content of a tracker's file.")
    dry_run: StrictBool = Field(default=False, description="Only give the plan.")


@router.post(
    "/builds",
    responses=problems.documented(400, 409, 413, 415),
    openapi_extra=bodies.documented(BuildRequest, with_options=True, without=REFUSED_OPTIONS),
)
async def start_build(
    body: bodies.Body, caller: AnyCaller, client: SharedClient, request: Request, response: Response
) -> Build:
    """Stores the build's jobs, and answers at once. A repeat attaches to the same build, and retries what failed."""
    asked = bodies.parse(BuildRequest, body)
    options = bodies.options(body, BuildRequest)
    repo = options.pop("repo", "")
    build = await client.build(asked.tracker, repo, dry_run=asked.dry_run, wait=False, by=caller.name, **options)
    if build.job_id:
        response.headers["Location"] = request.url_for("get_build", id=build.id).path
    return build


@router.get("/builds/{id}", responses=problems.documented(404))
async def get_build(
    build_id: Annotated[str, Path(alias="id", description="A build's id, or the start of it.")], client: SharedClient
) -> Build:
    """To wait for its end, use `GET /v1/batches/{id}?wait=`, with the same id."""
    return await client.get_build(build_id)
