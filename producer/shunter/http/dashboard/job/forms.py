"""The two things done to a job that have a page of their own: following it up, and deleting it."""

import secrets
from typing import Any

from fastapi import Response

from shunter.errors import Conflict, InvalidInput, ShunterError
from shunter.http.dashboard.actions import log_action, refusal_as_notice
from shunter.http.dashboard.endpoint import PageRequest


async def follow_up_form(request: PageRequest, refusal: ShunterError | None = None) -> Response:
    """Asks what the agent is to do next. After a `refusal`, the form still has what was typed."""
    job = await request.client.get(request.path_params["id"])
    return await request.render(
        "job/follow_up.html",
        status=400 if refusal else 200,
        job=job,
        backends=await request.client.backends(),
        key=f"dashboard-{secrets.token_hex(8)}",  # so that a form which is sent twice makes one job
        refusal=refusal,
    )


async def follow_up(request: PageRequest) -> Response:
    """Stores the follow-up, and goes to its page."""
    prompt = request.fields.get("prompt", "").replace("\r\n", "\n")
    options: dict[str, Any] = {
        "chain": request.fields.get("chain", "").strip() or None,
        "idempotency_key": request.fields.get("key"),
    }
    if "read_only" in request.fields:
        options["access"] = "read-only"
    try:
        job = await request.client.follow_up(request.path_params["id"], prompt, **options)
    except (Conflict, InvalidInput) as refusal:
        return await follow_up_form(request, refusal)
    log_action(request, "follow_up", job_id=job.id, follows=job.follows)
    return request.redirect(f"/jobs/{job.id}", "Submitted the follow-up.")


async def confirm_delete(request: PageRequest) -> Response:
    """Asks first. It needs only the job's summary, and so works while the archive is down."""
    job = await request.client.summary(request.path_params["id"])
    refusal = None
    try:
        await request.client.delete(job.id, dry_run=True)
    except Conflict as conflict:
        refusal = conflict
    return await request.render("job/delete.html", job=job, refusal=refusal)


@refusal_as_notice
async def delete(request: PageRequest) -> Response:
    """Removes the job for good, and goes to the list."""
    job = await request.client.delete(request.path_params["id"])
    log_action(request, "delete", job_id=job.id)
    return request.redirect("/jobs", f"Deleted job {job.id[:8]}.")
