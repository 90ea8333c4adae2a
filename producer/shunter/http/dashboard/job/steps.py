"""One attempt at full length: its steps a piece at a time, its raw log, and what its agent was told."""

import asyncio

from fastapi import Response

from shunter.errors import InvalidInput
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job.output import passages_of, with_heading
from shunter.model.attempt import check_attempt
from shunter.model.step_runs import StepRun
from shunter.model.summary import JobSummary
from shunter.text import preview, printable, strip_escapes

_STEPS_PER_PAGE = 250


async def steps_page(request: PageRequest) -> Response:
    """The steps `up_to` a cursor, those `after` one, or the latest. A job's page also takes earlier steps from it."""
    job, attempt = await _chosen_attempt(request)
    up_to, after = request.fields.get("up_to"), request.fields.get("after")
    if after:
        run, has_later = await _steps_after(request, job, attempt, after)
    else:
        run = await request.client._steps_up_to(job.id, attempt, up_to, _STEPS_PER_PAGE)
        has_later = up_to is not None
    return await request.render("job/steps_page.html", job=job, number=attempt, run=run, has_later=has_later)


async def raw_log(request: PageRequest) -> Response:
    """All that was kept of an attempt's output."""
    job, attempt = await _chosen_attempt(request)
    chunks = [chunk async for chunk in request.client.logs(job.id, after=f"{attempt}:0") if chunk.attempt == attempt]
    text = "".join(with_heading(passage) for passage in passages_of(chunks))
    return await _plain_text(text or f"Attempt {attempt} has printed nothing.\n")


async def given_prompt(request: PageRequest) -> Response:
    """All that an attempt's agent was told."""
    job, attempt = await _chosen_attempt(request)
    given = await request.client.given_prompt(job.id, attempt)
    if not given.instructions:
        return await _plain_text(given.text)
    return await _plain_text(
        f"--- added to the system prompt ---\n{given.instructions}\n\n--- prompt ---\n{given.text}"
    )


async def _chosen_attempt(request: PageRequest) -> tuple[JobSummary, int]:
    """The latest, unless the address names one."""
    job = await request.client.summary(request.path_params["id"])
    asked = request.fields.get("attempt", str(job.attempt_count or 1))
    try:
        attempt = int(asked)
    except ValueError:
        raise InvalidInput(f"Not an attempt's number: '{preview(asked, 40)}'") from None
    check_attempt(job.id, attempt, job.attempt_count)
    return job, attempt


async def _steps_after(request: PageRequest, job: JobSummary, attempt: int, cursor: str) -> tuple[StepRun, bool]:
    """Also whether the attempt may have later ones."""
    if not cursor.startswith(f"{attempt}:"):
        raise InvalidInput(f"Not a cursor of attempt {attempt}: '{preview(cursor, 40)}'")
    page = await request.client.step_page(job.id, after=cursor, limit=_STEPS_PER_PAGE)
    own = [step for step in page if step.attempt == attempt]
    later = await request.client.step_page(job.id, after=own[-1].cursor, limit=2) if own else []
    run = StepRun(earlier=None if cursor == f"{attempt}:0" else cursor).followed_by(own)
    return run, any(step.attempt == attempt and step.type != "usage" for step in later)


async def _plain_text(text: str) -> Response:
    """A browser shows it and runs nothing of it. Colour codes go, and other control characters are spelled out."""
    readable = await asyncio.to_thread(lambda: printable(strip_escapes(text)))
    return Response(readable, media_type="text/plain")
