"""What the buttons do."""

import functools
from datetime import datetime
from typing import Any

import structlog
from fastapi import Response

from shunter.errors import Conflict, InvalidInput
from shunter.http.dashboard.endpoint import PageRequest, View
from shunter.model.job import State

log = structlog.get_logger()


def refusal_as_notice(action: View) -> View:
    """A job can move on just before its button is pressed. The button's page then says so, and stays live."""

    @functools.wraps(action)
    async def act(request: PageRequest) -> Response:
        try:
            return await action(request)
        except Conflict as refusal:
            return request.redirect(request.return_path, f"Nothing was changed. {refusal.message}.")

    return act


@refusal_as_notice
async def retry(request: PageRequest) -> Response:
    """Runs one job again, unless it has failed anew since the page was shown."""
    job = await request.client._retry_as_of(
        request.path_params["id"], _failure_shown(request), request.operator, **chain_options(request)
    )
    chain = " → ".join(job.chain)
    return log_and_return(request, "retry", f"Retried on {chain}.", job_id=job.id)


@refusal_as_notice
async def acknowledge(request: PageRequest) -> Response:
    """Takes one failed job out of the findings."""
    job = await request.client.acknowledge(request.path_params["id"], by=request.operator)
    return log_and_return(request, "acknowledge", f"Acknowledged by {job.acknowledged_by}.", job_id=job.id)


@refusal_as_notice
async def approve(request: PageRequest) -> Response:
    """Lets one job start, or be published. A form that names its `step` approves no other, however old it is."""
    before = await request.client.summary(request.path_params["id"])
    if request.fields.get("step") == "start" and before.publication:
        raise Conflict("The job has run since the page was shown, so read its work before you let it be published")
    job = await request.client.approve(request.path_params["id"], by=request.operator)
    return log_and_return(request, "approve", "Approved.", job_id=job.id)


@refusal_as_notice
async def cancel(request: PageRequest) -> Response:
    """Cancels one job. It does not wait for a running agent to end, since the job's page shows that live."""
    job = await request.client.cancel(request.path_params["id"], by=request.operator, wait=False)
    if job.state is State.CANCELLED:
        notice = "Cancelled."
    elif job.ended:
        raise Conflict(f"The job had already {job.state}")
    else:
        notice = ""  # the job itself says that it is being cancelled, for as long as that is true
    return log_and_return(request, "cancel", notice, job_id=job.id)


@refusal_as_notice
async def resend_webhook(request: PageRequest) -> Response:
    """Gives a webhook that was given up on a new round of tries."""
    job = await request.client.resend_webhook(request.path_params["id"], by=request.operator)
    return log_and_return(request, "resend_webhook", "Asked for the webhook to be sent again.", job_id=job.id)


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


def _failure_shown(request: PageRequest) -> datetime | None:
    if "as_of" not in request.fields:
        return None
    try:
        return datetime.fromisoformat(request.fields["as_of"])
    except ValueError:
        raise InvalidInput("The form does not say which failure to retry", hint="Open the page again.") from None


def log_action(request: PageRequest, action: str, **subject: object) -> None:
    """Logs who did what."""
    log.info("dashboard_action", action=action, operator=request.operator, **subject)


def log_and_return(request: PageRequest, action: str, notice: str, **subject: object) -> Response:
    """Logs who did what, and goes back to the page that the button was on."""
    log_action(request, action, **subject)
    return request.redirect(request.return_path, notice)
