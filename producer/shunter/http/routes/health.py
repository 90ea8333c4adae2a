"""Routes for load balancers, orchestrators and Prometheus."""

from typing import Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from shunter.errors import ShunterError
from shunter.http import metrics, problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import SharedClient, TenantFilter
from shunter.http.problems import Refusal

router = APIRouter(tags=["monitoring"])


class Health(BaseModel):
    """The answer of a health check that passed."""

    status: Literal["ok"] = "ok"


@router.get("/healthz", responses=problems.documented(503))
async def check_ready(request: Request) -> Health:
    """Whether this server can reach Redis. Needs no token."""
    try:
        await request.app.state.client.workers()
    except ShunterError as error:
        # The error's own message names Redis's address, and anyone may ask here.
        raise Refusal(503, error.code, "The store cannot be read", "A route that takes a token says why.") from None
    return Health()


@router.get("/livez")
async def check_alive() -> Health:
    """Answers whatever the state of Redis, which restarting this server would not mend. Needs no token."""
    return Health()


@router.get(
    "/metrics",
    dependencies=[Depends(require_caller)],
    response_class=PlainTextResponse,
    responses=problems.documented(401, 403, 422),
)
async def get_metrics(client: SharedClient, tenant: TenantFilter = None) -> PlainTextResponse:
    """Prometheus metrics for the whole fleet, or for one tenant. Any token will do; a tenant's gets its own."""
    return PlainTextResponse(await metrics.scrape(client._for_tenant(tenant)), media_type=metrics.MEDIA_TYPE)
