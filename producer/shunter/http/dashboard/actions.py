"""What the buttons do."""

import structlog
from fastapi import Response

from shunter.errors import Conflict, InvalidInput, JobNotFound, StoreUnavailable
from shunter.http.dashboard.endpoint import Visit
from shunter.http.dashboard.query import AGES, Query
from shunter.model.job import State
from shunter.text import counted

_MOST_AT_ONCE = 2000
_EXAMPLES = 8
_log = structlog.get_logger()


async def retry(visit: Visit) -> Response:
    job = await visit.client.retry(visit.request.path_params["id"], chain=_chain(visit), by=visit.operator)
    return _done(visit, "retry", f"Retried on {' → '.join(job.chain)}.", job_id=job.id)


async def cancel(visit: Visit) -> Response:
    job = await visit.client.cancel(visit.request.path_params["id"], by=visit.operator, wait=False)
    if job.ended and job.state is not State.CANCELLED:
        raise Conflict(f"The job had already {job.state}")
    return _done(visit, "cancel", "Cancelled." if job.ended else "Asked its worker to end the agent.", job_id=job.id)


async def pause(visit: Visit) -> Response:
    backend = await visit.client.pause(visit.request.path_params["name"], by=visit.operator)
    return _done(visit, "pause", f"Paused {backend.name}. Running attempts go on.", backend=backend.name)


async def resume(visit: Visit) -> Response:
    backend = await visit.client.resume(visit.request.path_params["name"])
    return _done(visit, "resume", f"Resumed {backend.name}.", backend=backend.name)


async def confirm_retry_many(visit: Visit) -> Response:
    """The form carries the ids, so what is retried, and paid for, is exactly what was counted."""
    if not (query := Query.of(visit.fields).retryable):
        raise InvalidInput("Only failed or cancelled jobs can be retried")
    matching = await visit.client.ids(**query.filters)
    ids = matching[::-1][:_MOST_AT_ONCE]  # oldest first, which resumes the jobs after them
    return await visit.page(
        "retry.html",
        query=query,
        ages=AGES,
        ids=ids,
        matching=len(matching),
        examples=[await visit.client.get(job_id) for job_id in ids[:_EXAMPLES]],
        backends=await visit.client.backends(),
    )


async def retry_many(visit: Visit) -> Response:
    ids = list(dict.fromkeys(visit.fields.get("ids", "").split()))
    if len(ids) > _MOST_AT_ONCE:
        raise InvalidInput(f"At most {_MOST_AT_ONCE:,} jobs can be retried at once here", hint="Use `shunter retry`.")
    retried, skipped = 0, []
    for job_id in ids:
        try:
            await visit.client.retry(job_id, chain=_chain(visit), by=visit.operator)
            retried += 1
        except (Conflict, JobNotFound) as error:  # it moved on since it was counted
            skipped.append(error.message)
        except (InvalidInput, StoreUnavailable) as error:
            message = f"{error.message}. {retried:,} of {counted(len(ids), 'job')} had been retried."
            raise type(error)(message, hint=error.hint, code=error.code) from None
    notice = f"Retried {counted(retried, 'job')}."
    notice += f" Skipped {len(skipped):,}, such as: {skipped[0]}" if skipped else ""
    return _done(visit, "retry", notice, jobs=retried)


def _chain(visit: Visit) -> str | None:
    return visit.fields.get("chain", "").strip() or None


def _done(visit: Visit, action: str, notice: str, **subject: object) -> Response:
    _log.info("dashboard_action", action=action, operator=visit.operator, **subject)
    return visit.redirect(visit.here, notice)
