"""The page of schedules, and its buttons."""

import json

from fastapi import Response

from shunter.http.dashboard.actions import log_and_return
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.parameters import asked_number

_SCHEDULES_PER_PAGE = 100


async def page(request: PageRequest) -> Response:
    """Each schedule, by name, with its next and last runs."""
    number = asked_number(request) or 1
    schedules, total = await request.client._schedule_page((number - 1) * _SCHEDULES_PER_PAGE, _SCHEDULES_PER_PAGE)
    overview = await request.client.overview()
    return await request.render(
        "schedules.html",
        schedules=schedules,
        total=total,
        number=number,
        per_page=_SCHEDULES_PER_PAGE,
        failing=overview.failing_schedules,
    )


async def pause(request: PageRequest) -> Response:
    """Stops a schedule's ticks."""
    schedule = await request.client.pause_schedule(request.path_params["name"], by=request.operator)
    notice = f"Paused {schedule.name}. The jobs that it has made go on."
    return log_and_return(request, "pause_schedule", notice, schedule=schedule.name)


async def resume(request: PageRequest) -> Response:
    """Goes on with a schedule's next tick."""
    schedule = await request.client.resume_schedule(request.path_params["name"])
    return log_and_return(request, "resume_schedule", f"Resumed {schedule.name}.", schedule=schedule.name)


async def run(request: PageRequest) -> Response:
    """Submits a schedule's job now."""
    name = request.path_params["name"]
    job = await request.client.run_schedule(name, by=request.operator)
    notice = f"Submitted job {job.id[:8]} for {name}."
    return log_and_return(request, "run_schedule", notice, schedule=name, job_id=job.id)


async def confirm_remove(request: PageRequest) -> Response:
    """Asks first, and shows what would be lost, since a schedule's job is kept nowhere else."""
    schedule = await request.client.get_schedule(request.path_params["name"])
    job = json.dumps(schedule.request, indent=2, ensure_ascii=False)
    return await request.render("remove_schedule.html", schedule=schedule, job=job)


async def remove(request: PageRequest) -> Response:
    """Removes a schedule."""
    schedule = await request.client.unschedule(request.path_params["name"])
    notice = f"Removed {schedule.name}. The jobs that it has made go on."
    return log_and_return(request, "remove_schedule", notice, schedule=schedule.name)
