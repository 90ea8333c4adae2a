"""The list of batches, and the page that draws a batch, a build or a pipeline."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastapi import Response

from shunter.client.findings import serving
from shunter.http.dashboard.drawing.graph_layout import lay_out
from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.parameters import asked_number
from shunter.model.build import PlannedFeature
from shunter.model.graph import NODES_PER_PAGE, Graph
from shunter.model.job import State

_BATCHES_PER_PAGE = 25
_LIVE_REFRESH_SECONDS = 4
_SLOW_REFRESH_SECONDS = 15
_MOST_REREAD = 1000  # a pipeline has no index, so each refresh reads all of its jobs and links


async def list_page(request: PageRequest) -> Response:
    """The newest batches, each with its progress and cost."""
    start = (asked_number(request, "start") or 1) - 1
    page, first_prompts = await request.client._batch_page(start, _BATCHES_PER_PAGE)
    return await request.render("batches.html", page=page, first_prompts=first_prompts, start=start)


async def batch_page(request: PageRequest) -> Response:
    """A batch's jobs. `job` in the address opens the page that holds that job."""
    marked = request.fields.get("job", "")
    found = await request.client._batch_graph(request.path_params["id"], asked_number(request), marked)
    features = found.build.features if found.build else ()
    values = await _graph_values(request, found.graph, features)
    if not found.batch.ended:  # more jobs may be on their way
        values["refresh_seconds"] = _LIVE_REFRESH_SECONDS
    return await request.render("batch.html", batch=found.batch, build=found.build, marked=marked, **values)


async def pipeline_page(request: PageRequest) -> Response:
    """A job, and every job that is joined to it."""
    job = await request.client.summary(request.path_params["id"])
    pipeline, graph = await request.client._pipeline_graph(job.id, asked_number(request))
    values = await _graph_values(request, graph)
    too_large = len(pipeline.states) + pipeline.links > _MOST_REREAD
    if too_large:
        values["refresh_seconds"] = None
    return await request.render(
        "pipeline.html", job=job, marked=job.id, too_large=too_large, cut_short=pipeline.cut_short, **values
    )


async def _graph_values(request: PageRequest, graph: Graph, features: Sequence[PlannedFeature] = ()) -> dict[str, Any]:
    """What graph.html shows."""
    unserved_queues = {node.job.queue for node in graph.nodes if node.job.state is State.QUEUED}
    if unserved_queues:
        workers = await request.client.workers()
        unserved_queues = {queue for queue in unserved_queues if not serving(queue, workers)}
    unfinished = sum(graph.counts.get(state, 0) for state in State if not state.ended)
    return {
        "graph": graph,
        "layout": lay_out(graph.nodes),
        "per_page": NODES_PER_PAGE,
        "jobs": {job.id: job for job in (*graph.to_retry, *(node.job for node in graph.nodes))},
        "features": {feature.job_id: feature for feature in features},
        "stopped_by": Counter(node.to_retry for node in graph.nodes if node.to_retry != node.job.id),
        "unserved_queues": unserved_queues,
        "unfinished": unfinished,
        "refresh_seconds": _refresh_seconds(graph, unfinished),
    }


def _refresh_seconds(graph: Graph, unfinished: int) -> int | None:
    if unfinished:
        return _LIVE_REFRESH_SECONDS
    if graph.counts.get(State.SUCCEEDED) == graph.total:
        return None
    return _SLOW_REFRESH_SECONDS  # someone may retry a job
