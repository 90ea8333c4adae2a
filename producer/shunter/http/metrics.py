"""Prometheus metrics. They are read from Redis at each scrape, so every server tells the same about the whole fleet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from shunter.client.aio import AsyncClient
from shunter.errors import ShunterError
from shunter.model.failures import Category
from shunter.model.fleet import ArchiveStatus, BackendStatus, Histogram, Overview, RedisMemory, Totals, WorkerInfo

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_NEVER_ENDS_AN_ATTEMPT = (Category.EXPIRED, Category.DEPENDENCY_FAILED)
_ATTEMPT_OUTCOMES = ["ok"] + [str(category) for category in Category if category not in _NEVER_ENDS_AN_ATTEMPT]


@dataclass(frozen=True)
class _Snapshot(Collector):
    """Metrics that have already been read, in the form that prometheus_client prints."""

    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def scrape(client: AsyncClient) -> bytes:
    """The fleet's metrics in Prometheus's text format.

    Without Redis there is only `shunter_redis_up 0`: a figure that is not known is left out, not given as zero.
    """
    try:
        overview = await client.overview()
        backends = [status for status in await client.backends() if not status.members]  # a pool would count twice
        workers = await client.workers()
    except ShunterError:
        return generate_latest(_Snapshot([_redis_up(False)]))
    families = [
        _redis_up(True),
        *_memory_gauges(overview.memory),
        *_load_gauges(overview, workers),
        *_backend_gauges(backends),
        *_archive_gauges(overview.archive),
        *_totals(overview.totals, backends),
    ]
    return generate_latest(_Snapshot(families))


def _redis_up(is_up: bool) -> Metric:
    return _gauge("redis_up", "Whether this server can read the store.", is_up)


def _memory_gauges(memory: RedisMemory | None) -> Iterator[Metric]:
    if memory is None:
        return
    yield _gauge("redis_memory_used_bytes", "Redis's memory that counts towards its limit.", memory.used_bytes)
    yield _gauge("redis_memory_limit_bytes", "Redis's maxmemory; 0 if it has none.", memory.limit_bytes or 0)
    yield _gauge("redis_evicts_jobs", "1 if its maxmemory-policy would delete jobs.", memory.evicts_jobs)


def _load_gauges(overview: Overview, workers: Sequence[WorkerInfo]) -> Iterator[Metric]:
    jobs_by_state = {str(state): count for state, count in overview.jobs.items()}
    slots = sum(worker.concurrency for worker in workers if not worker.draining)
    depths = _queue_depths(overview, workers)
    yield _labelled_gauge("jobs", "Stored jobs.", "state", jobs_by_state)
    yield _labelled_gauge("queue_depth", "Jobs that wait only for a free worker.", "queue", depths)
    yield _gauge(
        "oldest_queued_seconds", "How long the oldest queued job has been queued.", overview.oldest_queued_seconds
    )
    yield _gauge("workers", "Live workers.", len(workers))
    yield _gauge("workers_sick", "Those that cannot serve some jobs.", sum(worker.sick for worker in workers))
    yield _gauge("worker_slots", "How many agents the workers that are not draining can run at once.", slots)
    yield _gauge("webhooks_pending", "Webhooks that are still to be delivered.", overview.undelivered_webhooks)
    yield _gauge("webhooks_failed", "Stored jobs whose webhook was given up on.", overview.failed_webhooks)
    yield _gauge("schedules_failing", "Schedules whose latest job could not be stored.", overview.failing_schedules)
    yield _gauge("approvals_pending", "Jobs that wait for an operator's approval.", overview.awaiting_approval)
    yield _gauge("publications_pending", "Jobs whose work waits to be published.", overview.pending_publications)
    yield _gauge("publications_failed", "Stored jobs whose work could not be published.", overview.failed_publications)


def _archive_gauges(archive: ArchiveStatus | None) -> Iterator[Metric]:
    """With no archive nothing is behind, so all are zero."""
    archive = archive or ArchiveStatus(url="", backlog=0, lag_seconds=0, to_erase=0)
    yield _gauge("archive_backlog", "Ended jobs that wait to have their bulk moved.", archive.backlog)
    yield _gauge("archive_lag_seconds", "How long the first of them has been due.", archive.lag_seconds)
    yield _gauge("archive_to_erase", "Removed jobs that may still have objects in the archive.", archive.to_erase)
    yield _gauge("archive_failing", "1 while an error holds up moves or erasures.", bool(archive.error))


def _queue_depths(overview: Overview, workers: Sequence[WorkerInfo]) -> dict[str, int]:
    """An empty queue that has a worker is given as zero, so that its series does not come and go."""
    depths = {"default": 0}
    for worker in workers:
        if not worker.private:  # its queue ends with its command, and would leave a series behind each time
            depths.update(dict.fromkeys(worker.queues, 0))
    depths.update(overview.queues)
    return depths


def _backend_gauges(backends: Sequence[BackendStatus]) -> Iterator[Metric]:
    is_open = {backend.name: backend.state == "open" for backend in backends}
    running = {backend.name: backend.running for backend in backends}
    waiting = {backend.name: backend.waiting for backend in backends}
    yield _labelled_gauge("backend_open", "0 while it is closed, being probed or paused.", "backend", is_open)
    yield _labelled_gauge("backend_running", "Attempts that run on it.", "backend", running)
    yield _labelled_gauge("backend_waiting", "Jobs that wait for it to reopen or to have room.", "backend", waiting)


def _totals(totals: Totals, backends: Sequence[BackendStatus]) -> list[Metric]:
    """The counters and histograms.

    Every series starts at zero: `increase()` cannot see the first event of one that appears at 1.
    """
    attempts = CounterMetricFamily("shunter_attempts", "Ended attempts, by outcome.", labels=["backend", "category"])
    fallbacks = CounterMetricFamily("shunter_fallbacks", "Jobs that left it for the next backend.", labels=["backend"])
    tokens = CounterMetricFamily("shunter_tokens", "Tokens that the CLIs reported.", labels=["backend", "direction"])
    cost = CounterMetricFamily("shunter_cost_usd", "Cost, as reported or at the backend's prices.", labels=["backend"])
    run_time = HistogramMetricFamily("shunter_run_seconds", "How long attempts ran.", labels=["backend"])
    queue_wait = HistogramMetricFamily("shunter_queue_wait_seconds", "How long ended attempts had been queued.")

    # A backend that has left the settings keeps its counts.
    names = {status.name for status in backends} | set(totals.attempts) | set(totals.fallbacks)
    no_runs = Histogram(buckets=dict.fromkeys(totals.queue_wait.buckets, 0), sum_seconds=0)
    for backend in sorted(names):
        counts_by_outcome = dict.fromkeys(_ATTEMPT_OUTCOMES, 0) | totals.attempts.get(backend, {})
        for outcome, count in counts_by_outcome.items():
            attempts.add_metric([backend, outcome], count)
        fallbacks.add_metric([backend], totals.fallbacks.get(backend, 0))
        tokens.add_metric([backend, "input"], totals.input_tokens.get(backend, 0))
        tokens.add_metric([backend, "output"], totals.output_tokens.get(backend, 0))
        cost.add_metric([backend], totals.cost_usd.get(backend, 0))
        _add_histogram(run_time, [backend], totals.run_time.get(backend, no_runs))
    _add_histogram(queue_wait, [], totals.queue_wait)
    return [attempts, fallbacks, tokens, cost, run_time, queue_wait]


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"shunter_{name}", meaning, value)


def _labelled_gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"shunter_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family


def _add_histogram(family: HistogramMetricFamily, labels: Sequence[str], histogram: Histogram) -> None:
    """The store counts each bucket by itself, and Prometheus wants it with all those below it."""
    bounds = [floatToGoString(float(bound)) for bound in histogram.buckets]  # type: ignore[no-untyped-call]
    cumulative_counts = accumulate(histogram.buckets.values())
    buckets = list(zip(bounds, cumulative_counts, strict=True))
    family.add_metric(labels, buckets, histogram.sum_seconds)
