"""The page of workers."""

import asyncio
from collections import defaultdict

from fastapi import Response

from shunter.client.findings import about_unserved_queues
from shunter.client.hosts import options_lacking
from shunter.client.workload import RunningJob
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job_filter import JobFilter
from shunter.model.job import State


async def page(request: PageRequest) -> Response:
    """What no worker can serve, and then each worker with what it runs and what it cannot serve."""
    client = request.client
    workers = await client.workers()  # first and alone, so that an outage costs one timeout
    overview, unmet, running = await asyncio.gather(
        client.overview(), client._unmet_needs(workers), client._running_jobs()
    )
    by_worker: dict[str, list[RunningJob]] = defaultdict(list)
    for job in running:
        by_worker[job.attempt.worker].append(job)
    names = {worker.name for worker in workers}
    return await request.render(
        "workers.html",
        workers=sorted(workers, key=lambda worker: not (worker.sick or worker.draining)),
        findings=[*about_unserved_queues(overview, workers), *unmet],
        running=by_worker,
        unheld=[job for job in running if job.attempt.worker not in names],
        not_listed=overview.jobs[State.RUNNING] - len(running),
        options_lacking=options_lacking,
        job_filter=JobFilter({}, "/jobs"),
    )
