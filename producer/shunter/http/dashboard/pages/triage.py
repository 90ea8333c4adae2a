"""Retrying, acknowledging and cancelling many jobs. The form holds the ids and the moment at which they were counted,
so it applies to exactly those jobs, and to each failure once, however often and however late it is sent."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from fastapi import Response

from shunter.client.bulk import BulkOutcome
from shunter.errors import InvalidInput, JobNotFound
from shunter.http.dashboard import sessions
from shunter.http.dashboard.actions import chain_options, log_and_return
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import JobFilter
from shunter.model.job import State
from shunter.text import counted

Action = Literal["retry", "acknowledge", "cancel"]

_MOST_AT_ONCE = 2000  # their ids travel in one form, and the browser waits until all are done
_EXAMPLES_SHOWN = 8


async def confirm_retry(request: PageRequest) -> Response:
    """Asks before a bulk retry."""
    job_filter = JobFilter.from_fields(request.fields).retryable
    if job_filter is None:
        raise InvalidInput("Only failed or cancelled jobs can be retried")
    ids = await request.client.retryable_ids(**job_filter.filters)
    ids = await _within_graph(request, ids)
    return await _ask(request, "retry", job_filter, ids, await request.client.now())


async def confirm_acknowledge(request: PageRequest) -> Response:
    """Asks before many failures are acknowledged."""
    job_filter = JobFilter.from_fields(request.fields).acknowledgeable
    if job_filter is None:
        raise InvalidInput("Only failed jobs can be acknowledged, and each failure only once")
    ids = await request.client.acknowledgeable_ids(**job_filter.filters)
    return await _ask(request, "acknowledge", job_filter, ids, await request.client.now())


async def confirm_cancel(request: PageRequest) -> Response:
    """Asks before many jobs are cancelled."""
    job_filter = JobFilter.from_fields(request.fields)
    ids = await _within_graph(request, await request.client.cancellable_ids(**job_filter.filters))
    return await _ask(request, "cancel", job_filter, ids, await request.client.now())


async def _within_graph(request: PageRequest, ids: list[str]) -> list[str]:
    """Those that are in the pipeline or the build's run that the address names, for which there is no filter."""
    if "pipeline" in request.fields:
        members = set(await request.client._pipeline_ids(request.fields["pipeline"]))
    elif "build" in request.fields:
        members = set(await request.client._build_ids(request.fields["build"]))
    else:
        return ids
    return [job_id for job_id in ids if job_id in members]


async def retry(request: PageRequest) -> Response:
    """Retries the failures that `confirm_retry` counted. If that is refused, it asks again about the same ones."""
    ids, as_of = _counted(request)
    try:
        outcome = await request.client.retry_many(ids, by=request.operator, as_of=as_of, **chain_options(request))
    except InvalidInput as error:
        return await _ask(request, "retry", JobFilter.from_fields(request.fields), ids, as_of, refusal=error)
    return log_and_return(request, "retry", _notice("Retried", outcome), jobs=len(outcome.jobs))


async def acknowledge(request: PageRequest) -> Response:
    """Acknowledges the failures that `confirm_acknowledge` counted."""
    ids, as_of = _counted(request)
    outcome = await request.client.acknowledge_many(ids, by=request.operator, as_of=as_of)
    return log_and_return(request, "acknowledge", _notice("Acknowledged", outcome), jobs=len(outcome.jobs))


async def cancel(request: PageRequest) -> Response:
    """Cancels the jobs that `confirm_cancel` counted. It does not wait for their agents to end."""
    ids, as_of = _counted(request)
    started = await request.client.now()
    outcome = await request.client._cancel_as_of(ids, as_of, request.operator)
    stopping = sum(not job.ended for job in outcome.jobs)
    cancelled = sum(job.state is State.CANCELLED and (job.ended_at or started) >= started for job in outcome.jobs)
    notice = f"Cancelled {counted(cancelled + stopping, 'job')}."
    if stopping:
        notice += f" Workers are ending {counted(stopping, 'agent')}."
    too_late = len(outcome.jobs) - cancelled - stopping
    if too_late:
        notice += f" Skipped {too_late:,} that had already ended."
    notice += _skipped(outcome)
    return log_and_return(request, "cancel", notice, jobs=cancelled + stopping)


async def _ask(
    request: PageRequest,
    action: Action,
    job_filter: JobFilter,
    ids: Sequence[str],
    as_of: datetime,
    refusal: InvalidInput | None = None,
) -> Response:
    examples = []
    for job_id in ids[:_EXAMPLES_SHOWN]:
        try:
            examples.append(await request.client.summary(job_id))
        except JobNotFound:  # it has been deleted since it was counted
            continue
    return await request.render(
        "confirm.html",
        status=400 if refusal else 200,
        action=action,
        job_filter=job_filter,
        ids=ids[:_MOST_AT_ONCE],
        matching=len(ids),
        as_of=as_of,
        examples=examples,
        backends=await request.client.backends(),
        refusal=refusal,
        came_from=sessions.local_path(request.fields.get("next") or f"{job_filter.url()}#jobs"),
    )


def _counted(request: PageRequest) -> tuple[list[str], datetime]:
    ids = request.fields.get("ids", "").split()
    if len(set(ids)) > _MOST_AT_ONCE:
        raise InvalidInput(f"This page takes at most {_MOST_AT_ONCE:,} jobs at once", hint="Use the `shunter` command.")
    try:
        return ids, datetime.fromisoformat(request.fields.get("as_of", ""))
    except ValueError:
        raise InvalidInput("The form does not say when its jobs were counted", hint="Open the page again.") from None


def _notice(done: str, outcome: BulkOutcome) -> str:
    notice = f"{done} {counted(len(outcome.jobs), 'job')}."
    if outcome.resumed:
        notice += f" That also resumed {counted(len(outcome.resumed), 'later job')}."
    return notice + _skipped(outcome)


def _skipped(outcome: BulkOutcome) -> str:
    reasons = list(outcome.skipped.values())
    if not reasons:
        return ""
    return f" Skipped {len(reasons):,}, such as: {reasons[0]}"
