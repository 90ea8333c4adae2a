"""`Client`'s methods that give a batch, a build or a pipeline as a graph. They are for the dashboard alone."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from shunter.client.base import BaseClient
from shunter.errors import StoreUnavailable
from shunter.model.batch import BatchSummary
from shunter.model.build import PlannedFeature
from shunter.model.graph import NODES_PER_PAGE, BatchGraph, BuildRun, Graph, Pipeline, Spent
from shunter.model.job import State
from shunter.store.batches import BatchPage


class GraphMethods(BaseClient):
    """Pages count from 1, and one beyond the end is the last. With no `page`, it is the one that holds `job_id`."""

    def _batch_page(self, start: int, limit: int) -> tuple[BatchPage, dict[str, str]]:
        """`Batches.page`, and by batch the start of its first prompt, as a name seldom tells two batches apart."""
        page = self._store.batches.page(start, limit)
        first_ids = [job_id for batch in page.batches for job_id in self._store.batches.job_ids(batch.id, 0, 0)]
        return page, {job.batch: job.prompt_preview for job in self._store.jobs.summaries(first_ids) if job.batch}

    def _batch_graph(self, batch_id: str, page: int | None, job_id: str = "") -> BatchGraph:
        """Raises `JobNotFound` if there is no such batch. What it reads does not grow with a plain batch's size."""
        batches = self._store.batches
        batch = batches.summary(batch_id)
        spent = Spent(batch.usage.total_tokens, batch.usage.cost_usd, unpriced=batch.unpriced_attempts > 0)
        features, run_ids = self._latest_run(batch)
        if features:
            states = self._store.graphs.states(run_ids)
            last_job = self._store.jobs.summary(run_ids[-1])
            late = self._late_features(features, last_job.id, states)
            build = BuildRun(features, last_job, batch.total - len(states), len(run_ids) - len(states), late)
            return BatchGraph(batch, self._graph_of(states, spent, page, job_id), build)

        page = _page(page, batches.place_of(batch.id, job_id), batch.total)
        ids = batches.job_ids(batch.id, (page - 1) * NODES_PER_PAGE, page * NODES_PER_PAGE - 1)
        return BatchGraph(batch, self._graph(ids, page, batch.counts, spent))

    def _pipeline_graph(self, job_id: str, page: int | None) -> tuple[Pipeline, Graph]:
        """Everything that is joined to the job, in a batch or not."""
        job_id = self._store.jobs.summary(job_id).id
        pipeline = self._store.graphs.pipeline(job_id)
        spent = Spent.together(self._store.graphs.spent(list(pipeline.states)))
        return pipeline, self._graph_of(pipeline.states, spent, page, job_id)

    def _pipeline_ids(self, job_id: str) -> list[str]:
        """The jobs of `_pipeline_graph`."""
        return list(self._store.graphs.pipeline(self._store.jobs.summary(job_id).id).states)

    def _build_ids(self, batch_id: str) -> list[str]:
        """The jobs of a build's latest run. Retrying an earlier run's would pay for work that no longer serves."""
        _, ids = self._latest_run(self._store.batches.summary(batch_id))
        return ids

    def _latest_run(self, batch: BatchSummary) -> tuple[tuple[PlannedFeature, ...], list[str]]:
        """A build's features and jobs. Both are empty for any other batch, and if the plan cannot be read."""
        if batch.kind != "build":
            return (), []
        [last_id] = self._store.batches.job_ids(batch.id, -1, -1)
        try:
            features = self._store.builds.plan(last_id)
        except StoreUnavailable:  # it is in an archive that is down, and the jobs can be shown without it
            features = ()
        if not features:
            return (), []
        return features, [*(feature.job_id for feature in features if feature.job_id), last_id]

    def _late_features(
        self, features: Sequence[PlannedFeature], last_job_id: str, states: Mapping[str, str]
    ) -> tuple[str, ...]:
        if any(state != State.SUCCEEDED for state in states.values()):
            return ()
        late_ids = self._store.graphs.ended_after_start(last_job_id, list(states))
        return tuple(feature.id for feature in features if feature.job_id in late_ids)

    def _graph_of(self, states: Mapping[str, str], spent: Spent, page: int | None, job_id: str) -> Graph:
        ids = list(states)
        page = _page(page, ids.index(job_id) if job_id in states else 0, len(ids))
        shown = ids[(page - 1) * NODES_PER_PAGE : page * NODES_PER_PAGE]
        return self._graph(shown, page, Counter(states.values()), spent)

    def _graph(self, ids: Sequence[str], page: int, counts: Mapping[str, int], spent: Spent) -> Graph:
        jobs = self._store.jobs.summaries(ids)
        nodes = self._store.graphs.nodes(jobs)
        wanted = dict.fromkeys(node.to_retry for node in nodes if node.to_retry)
        to_retry = self._store.jobs.summaries([job_id for job_id in wanted if job_id not in ids])
        to_retry += [job for job in jobs if job.id in wanted]
        return Graph(tuple(nodes), page, counts, spent, tuple(to_retry))


def _page(asked: int | None, place: int, total: int) -> int:
    if asked is None:
        return place // NODES_PER_PAGE + 1
    return min(asked, math.ceil(total / NODES_PER_PAGE))
