"""What the buttons do."""

import structlog
from fastapi import Response

from shunter.errors import Conflict, InvalidInput
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import AGES, JobFilter
from shunter.model.job import State
from shunter.text import counted

log = structlog.get_logger()

_MOST_RETRIES_AT_ONCE = 2000  # their ids travel in one form, and the browser waits until all are done
_EXAMPLES_SHOWN = 8


async def retry(request: PageRequest) -> Response:
    """Runs one job again."""
    job = await request.client.retry(request.path_params["id"], chain=_chosen_chain(request), by=request.operator)
    chain = " → ".join(job.chain)
    return _log_and_return(request, "retry", f"Retried on {chain}.", job_id=job.id)


async def approve(request: PageRequest) -> Response:
    """Lets one job start, or be published."""
    job = await request.client.approve(request.path_params["id"], by=request.operator)
    return _log_and_return(request, "approve", "Approved.", job_id=job.id)


async def cancel(request: PageRequest) -> Response:
    """Cancels one job. It does not wait for a running agent to end, since the job's page shows that live."""
    job = await request.client.cancel(request.path_params["id"], by=request.operator, wait=False)
    if job.state is State.CANCELLED:
        notice = "Cancelled."
    elif job.ended:
        raise Conflict(f"The job had already {job.state}")
    else:
        notice = "Asked its worker to end the agent."
    return _log_and_return(request, "cancel", notice, job_id=job.id)


async def pause(request: PageRequest) -> Response:
    """Stops new attempts on a backend."""
    backend = await request.client.pause(request.path_params["name"], by=request.operator)
    return _log_and_return(request, "pause", f"Paused {backend.name}. Running attempts go on.", backend=backend.name)


async def resume(request: PageRequest) -> Response:
    """Opens a paused or closed backend."""
    backend = await request.client.resume(request.path_params["name"])
    return _log_and_return(request, "resume", f"Resumed {backend.name}.", backend=backend.name)


async def confirm_retry_many(request: PageRequest) -> Response:
    """Asks before a bulk retry. The form carries the ids, so what is paid for is exactly what was counted."""
    job_filter = JobFilter.from_fields(request.fields).retryable
    if job_filter is None:
        raise InvalidInput("Only failed or cancelled jobs can be retried")
    matching_ids = await request.client.retryable_ids(**job_filter.filters)
    ids = matching_ids[:_MOST_RETRIES_AT_ONCE]
    examples = [await request.client.summary(job_id) for job_id in ids[:_EXAMPLES_SHOWN]]
    backends = await request.client.backends()
    return await request.render(
        "retry.html",
        job_filter=job_filter,
        ages=AGES,
        ids=ids,
        matching=len(matching_ids),
        examples=examples,
        backends=backends,
    )


async def retry_many(request: PageRequest) -> Response:
    """Retries the jobs that `confirm_retry_many` counted."""
    ids = request.fields.get("ids", "").split()
    if len(set(ids)) > _MOST_RETRIES_AT_ONCE:
        message = f"At most {_MOST_RETRIES_AT_ONCE:,} jobs can be retried at once here"
        raise InvalidInput(message, hint="Use `shunter retry`.")
    outcome = await request.client.retry_many(ids, chain=_chosen_chain(request), by=request.operator)
    notice = f"Retried {counted(len(outcome.jobs), 'job')}."
    if outcome.skipped:
        reasons = list(outcome.skipped.values())
        notice += f" Skipped {len(reasons):,}, such as: {reasons[0]}"
    return _log_and_return(request, "retry", notice, jobs=len(outcome.jobs))


def _chosen_chain(request: PageRequest) -> str | None:
    """None, which keeps each job's own chain, if the form's field is blank."""
    return request.fields.get("chain", "").strip() or None


def _log_and_return(request: PageRequest, action: str, notice: str, **subject: object) -> Response:
    """Logs who did what, and goes back to the page that the button was on."""
    log.info("dashboard_action", action=action, operator=request.operator, **subject)
    return request.redirect(request.return_path, notice)
