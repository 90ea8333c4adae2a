"""What the buttons do."""

from typing import Any

import structlog
from fastapi import Response

from shunter.errors import Conflict
from shunter.http.dashboard.endpoint import PageRequest
from shunter.model.job import State

log = structlog.get_logger()


async def retry(request: PageRequest) -> Response:
    """Runs one job again."""
    job = await request.client.retry(request.path_params["id"], by=request.operator, **chain_options(request))
    chain = " → ".join(job.chain)
    return log_and_return(request, "retry", f"Retried on {chain}.", job_id=job.id)


async def acknowledge(request: PageRequest) -> Response:
    """Takes one failed job out of the findings."""
    job = await request.client.acknowledge(request.path_params["id"], by=request.operator)
    return log_and_return(request, "acknowledge", f"Acknowledged by {job.acknowledged_by}.", job_id=job.id)


async def approve(request: PageRequest) -> Response:
    """Lets one job start, or be published."""
    job = await request.client.approve(request.path_params["id"], by=request.operator)
    return log_and_return(request, "approve", "Approved.", job_id=job.id)


async def cancel(request: PageRequest) -> Response:
    """Cancels one job. It does not wait for a running agent to end, since the job's page shows that live."""
    job = await request.client.cancel(request.path_params["id"], by=request.operator, wait=False)
    if job.state is State.CANCELLED:
        notice = "Cancelled."
    elif job.ended:
        raise Conflict(f"The job had already {job.state}")
    else:
        notice = "Asked its worker to end the agent."
    return log_and_return(request, "cancel", notice, job_id=job.id)


async def pause(request: PageRequest) -> Response:
    """Stops new attempts on a backend."""
    backend = await request.client.pause(request.path_params["name"], by=request.operator)
    return log_and_return(request, "pause", f"Paused {backend.name}. Running attempts go on.", backend=backend.name)


async def resume(request: PageRequest) -> Response:
    """Opens a paused or closed backend."""
    backend = await request.client.resume(request.path_params["name"])
    return log_and_return(request, "resume", f"Resumed {backend.name}.", backend=backend.name)


async def unpause(request: PageRequest) -> Response:
    """Ends a backend's pause, and leaves its closure."""
    backend = await request.client.resume(request.path_params["name"], pause_only=True)
    notice = f"{backend.name} is no longer paused. It is {backend.state}."
    return log_and_return(request, "unpause", notice, backend=backend.name)


def chain_options(request: PageRequest) -> dict[str, Any]:
    """The arguments of a retry, from its form. A blank chain keeps each job's own."""
    chain = request.fields.get("chain", "").strip()
    if not chain:
        return {}
    return {"chain": chain, "chain_dependents": "chain_dependents" in request.fields}


def log_and_return(request: PageRequest, action: str, notice: str, **subject: object) -> Response:
    """Logs who did what, and goes back to the page that the button was on."""
    log.info("dashboard_action", action=action, operator=request.operator, **subject)
    return request.redirect(request.return_path, notice)
