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
from shunter.model.fleet import BackendStatus, Histogram, Overview, Totals, WorkerInfo

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OUTCOMES = ("ok", *(str(c) for c in Category if c not in (Category.EXPIRED, Category.DEPENDENCY_FAILED)))


@dataclass(frozen=True)
class _Scrape(Collector):
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def scrape(client: AsyncClient) -> bytes:
    """Without Redis there is only `shunter_redis_up 0`: a figure that is not known is left out, not given as zero."""
    try:
        overview, backends, workers = await client.overview(), await client.backends(), await client.workers()
    except ShunterError:
        families = []
    else:
        families = [*_load(overview, workers), *_health(backends), *_totals(overview.totals, backends)]
    up = GaugeMetricFamily("shunter_redis_up", "Whether this server can read the store.", bool(families))
    return generate_latest(_Scrape([up, *families]))


def _load(overview: Overview, workers: Sequence[WorkerInfo]) -> Iterator[Metric]:
    served = ["default", *(queue for worker in workers if not worker.private for queue in worker.queues)]
    depths = dict.fromkeys(served, 0) | overview.queues
    slots = sum(worker.concurrency for worker in workers if not worker.draining)
    yield _gauge("jobs", "Stored jobs.", "state", {str(state): count for state, count in overview.jobs.items()})
    yield _gauge("queue_depth", "Jobs that wait only for a free worker.", "queue", depths)
    for name, meaning, value in (
        ("oldest_queued_seconds", "How long the oldest queued job has been queued.", overview.oldest_queued_seconds),
        ("workers", "Live workers.", len(workers)),
        ("worker_slots", "How many agents the workers that are not draining can run at once.", slots),
        ("webhooks_pending", "Webhooks that are still to be delivered.", overview.undelivered_webhooks),
        ("webhooks_failed", "Stored jobs whose webhook was given up on.", overview.failed_webhooks),
    ):
        yield GaugeMetricFamily(f"shunter_{name}", meaning, value)


def _health(backends: Sequence[BackendStatus]) -> Iterator[Metric]:
    for name, meaning, values in (
        ("open", "0 while it is closed, being probed or paused.", {b.name: b.state == "open" for b in backends}),
        ("running", "Attempts that run on it.", {b.name: b.running for b in backends}),
        ("waiting", "Jobs that wait for it to reopen or to have room.", {b.name: b.waiting for b in backends}),
    ):
        yield _gauge(f"backend_{name}", meaning, "backend", values)


def _totals(totals: Totals, backends: Sequence[BackendStatus]) -> Iterable[Metric]:
    """Every series starts at zero: `increase()` cannot see the first event of one that appears at 1."""
    attempts = CounterMetricFamily("shunter_attempts", "Ended attempts, by outcome.", labels=["backend", "category"])
    fallbacks = CounterMetricFamily("shunter_fallbacks", "Jobs that left it for the next backend.", labels=["backend"])
    tokens = CounterMetricFamily("shunter_tokens", "Tokens that the CLIs reported.", labels=["backend", "direction"])
    cost = CounterMetricFamily("shunter_cost_usd", "Cost that the CLIs reported.", labels=["backend"])
    run = HistogramMetricFamily("shunter_run_seconds", "How long attempts ran.", labels=["backend"])
    wait = HistogramMetricFamily("shunter_queue_wait_seconds", "How long ended attempts had been queued.")
    no_runs = Histogram(buckets=dict.fromkeys(totals.queue_wait.buckets, 0), sum_seconds=0)
    for backend in sorted({*totals.attempts, *totals.fallbacks, *(status.name for status in backends)}):
        for category, count in (dict.fromkeys(_OUTCOMES, 0) | totals.attempts.get(backend, {})).items():
            attempts.add_metric([backend, category], count)
        fallbacks.add_metric([backend], totals.fallbacks.get(backend, 0))
        tokens.add_metric([backend, "input"], totals.input_tokens.get(backend, 0))
        tokens.add_metric([backend, "output"], totals.output_tokens.get(backend, 0))
        cost.add_metric([backend], totals.cost_usd.get(backend, 0))
        _add_histogram(run, [backend], totals.run_time.get(backend, no_runs))
    _add_histogram(wait, [], totals.queue_wait)
    return attempts, fallbacks, tokens, cost, run, wait


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"shunter_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _add_histogram(family: HistogramMetricFamily, labels: Sequence[str], histogram: Histogram) -> None:
    bounds = [floatToGoString(float(bound)) for bound in histogram.buckets]  # type: ignore[no-untyped-call]
    counts = accumulate(histogram.buckets.values())
    family.add_metric(labels, list(zip(bounds, counts, strict=True)), histogram.sum_seconds)
