"""Routes about the fleet: backends, workers, agents, failures and spending."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import AwareDatetime, BaseModel

from shunter.client.findings import RECENT
from shunter.errors import InvalidInput
from shunter.http import problems
from shunter.http.auth import Operator, require_caller, require_operator
from shunter.http.dependencies import SharedClient, TenantFilter
from shunter.http.problems import Refusal
from shunter.model.fleet import BackendStatus, ErrorGroup, UsageRow, WorkerInfo
from shunter.model.spending import BackendStats, DailyLimit
from shunter.model.triage import FailureGroup
from shunter.team import AgentStatus

router = APIRouter(
    prefix="/v1",
    tags=["fleet"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)


# Each list is wrapped in an object, so that an answer can gain fields without breaking its readers.
class Backends(BaseModel):
    """Every backend, with its health."""

    backends: list[BackendStatus]


class Workers(BaseModel):
    """The live workers."""

    workers: list[WorkerInfo]


class Agents(BaseModel):
    """The agents of one team."""

    agents: list[AgentStatus]


class Errors(BaseModel):
    """Failures, grouped by category and backend."""

    errors: list[ErrorGroup]


class Failures(BaseModel):
    """Failed jobs, grouped by the cause that ended them."""

    failures: list[FailureGroup]


class Spending(BaseModel):
    """Tokens and cost, a row for each group, and how today's stand against the daily limits."""

    usage: list[UsageRow]
    daily_limits: list[DailyLimit]


class Stats(BaseModel):
    """Backends compared, the best success rate first."""

    stats: list[BackendStats]


@router.get("/backends")
async def list_backends(client: SharedClient) -> Backends:
    """Whether each backend is open, and if not, why and until when."""
    return Backends(backends=await client.backends())


@router.post("/backends/{name}/pause", responses=problems.documented(404))
async def pause_backend(name: str, caller: Operator, client: SharedClient) -> BackendStatus:
    """Stops new attempts on a backend; running ones go on. Needs an operator's token."""
    with _unknown_backend_as_404():
        return await client.pause(name, by=caller.name)


@router.post("/backends/{name}/resume", dependencies=[Depends(require_operator)], responses=problems.documented(404))
async def resume_backend(
    name: str,
    client: SharedClient,
    pause_only: Annotated[bool, Query(description="End only a pause, and leave a closure as it is.")] = False,
) -> BackendStatus:
    """Opens a backend now, whether it was paused or closed. Needs an operator's token."""
    with _unknown_backend_as_404():
        return await client.resume(name, pause_only=pause_only)


@router.get("/workers")
async def list_workers(client: SharedClient) -> Workers:
    """The live workers."""
    return Workers(workers=await client.workers())


@router.get("/agents")
async def list_agents(client: SharedClient, team: str = "default") -> Agents:
    """Every agent of the roster, with what it is doing in one team."""
    return Agents(agents=await client.agents(team))


@router.get("/failures", dependencies=[Depends(require_operator)])
async def list_failures(client: SharedClient, since: AwareDatetime | None = None) -> Failures:
    """Unacknowledged failed jobs by cause; by default, of the last 2 days. Needs an operator's token."""
    return Failures(failures=await client.failures(since=since or RECENT))


@router.get("/errors")
async def list_errors(client: SharedClient, since: AwareDatetime | None = None) -> Errors:
    """Failures by category and backend, commonest first; by default, of the last day."""
    return Errors(errors=await client.errors(since=since or timedelta(days=1)))


@router.get("/usage")
async def get_usage(
    client: SharedClient,
    since: AwareDatetime | None = None,
    by: Annotated[list[Literal["backend", "day", "tag", "tenant", "repo"]] | None, Query()] = None,
    tenant: TenantFilter = None,
) -> Spending:
    """Tokens and cost; by default, by backend for the last week."""
    rows = await client.usage(since=since or timedelta(days=7), by=by or ["backend"], tenant=tenant)
    return Spending(usage=rows, daily_limits=await client.daily_limits(tenant=tenant))


@router.get("/stats")
async def get_stats(client: SharedClient, since: AwareDatetime | None = None, tenant: TenantFilter = None) -> Stats:
    """Each backend's success rate, and its time and cost for each success; by default, for the last week."""
    return Stats(stats=await client.stats(since=since or timedelta(days=7), tenant=tenant))


@contextmanager
def _unknown_backend_as_404() -> Iterator[None]:
    """In a body, an unknown backend is bad input. In a path, it is a thing that does not exist."""
    try:
        yield
    except InvalidInput as error:
        if error.code != "unknown_backend":
            raise
        raise Refusal(404, error.code, error.message, error.hint) from None
