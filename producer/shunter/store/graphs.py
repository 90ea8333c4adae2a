"""Reading what joins jobs to each other, without their bulk."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain

from shunter.model.graph import Node, Pipeline, Spent
from shunter.model.summary import JobSummary
from shunter.store.database import Database

MOST_IN_PIPELINE = 20_000
"""How many jobs a search for a pipeline reads before it stops."""

_JOBS_PER_CALL = 100  # so that no call holds Redis up


class Graphs:
    """Every id must be whole, and come from a job or a batch that the caller may see."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def nodes(self, jobs: Sequence[JobSummary]) -> list[Node]:
        """One page of jobs, with their links to each other."""
        ids = [job.id for job in jobs]
        links = self._database.run("read_links", *ids)
        to_retry = self.to_retry([job.id for job in jobs if job.error])
        nodes = []
        for job, (places, others, named), spent in zip(jobs, links, self.spent(ids), strict=True):
            after = tuple(ids[place] for place in places)
            nodes.append(Node(job, after, others, tuple(named), to_retry.get(job.id), spent))
        return nodes

    def to_retry(self, ids: Sequence[str]) -> dict[str, str]:
        """For each job, the one to retry so that it can run. A job that leads to a removed one is left out."""
        reached = {job_id: job_id for job_id in ids}
        while reached:
            asked = list(dict.fromkeys(reached.values()))
            further = dict(zip(asked, self._database.run("trace_failures", *asked), strict=True))
            if list(further.values()) == asked:
                break
            reached = {job_id: further[last] for job_id, last in reached.items() if further[last]}
        return reached

    def dependents(self, job_id: str, most: int) -> list[str]:
        """Some of the jobs that wait or waited for this one, and the same ones for as long as none is added."""
        [(_, ids)] = self._database.pipeline(("SSCAN", f"dependents:{job_id}", 0, "COUNT", 2 * most))
        return self._visible(sorted(ids))[:most]

    def spent(self, ids: Sequence[str]) -> list[Spent]:
        """What each job has used so far."""
        rows = chain.from_iterable(self._database.run("read_spending", *some) for some in _in_calls(ids))
        return [Spent(tokens, float(cost) if cost else None, bool(unpriced)) for tokens, cost, unpriced in rows]

    def states(self, ids: Sequence[str]) -> dict[str, str]:
        """The states of those jobs that still exist, in the order given."""
        states = self._database.pipeline(*(("HGET", f"job:{job_id}", "state") for job_id in ids))
        return {job_id: state for job_id, state in zip(ids, states, strict=True) if state}

    def ended_after_start(self, job_id: str, ids: Sequence[str]) -> set[str]:
        """Those of `ids` that ended after that job's first attempt began, and so are not among its `merged_jobs`."""
        reads = [("HGET", f"job:{each_id}", "ended") for each_id in ids]
        first_attempt, *endings = self._database.pipeline(("HGET", f"job:{job_id}", "attempt:1"), *reads)
        if not first_attempt:
            return set()
        started = float(json.loads(first_attempt)["started_at"])
        return {each_id for each_id, ended in zip(ids, endings, strict=True) if ended and float(ended) > started}

    def pipeline(self, job_id: str) -> Pipeline:
        """It looks both ways from the job, the nearest first."""
        pipeline = Pipeline()
        found: list[tuple[int, str, str]] = []
        seen = {job_id}
        unread = [job_id]
        while unread and len(found) < MOST_IN_PIPELINE:
            ids, unread = unread[:_JOBS_PER_CALL], unread[_JOBS_PER_CALL:]
            for each_id, created, state, neighbours in self._with_neighbours(ids):
                found.append((created, each_id, state))
                pipeline.links += len(neighbours)
                unread += self._visible(sorted(neighbours - seen))
                seen |= neighbours
        pipeline.states = {each_id: state for _, each_id, state in sorted(found)}
        pipeline.cut_short = bool(unread)
        return pipeline

    def _with_neighbours(self, ids: Sequence[str]) -> Iterator[tuple[str, int, str, set[str]]]:
        commands: list[tuple[str, ...]] = []
        for job_id in ids:
            commands.append(("HMGET", f"job:{job_id}", "created", "state", "after", "references"))
            commands.append(("SMEMBERS", f"dependents:{job_id}"))
        replies = self._database.pipeline(*commands)
        for job_id, (created, state, *lists), dependents in zip(ids, replies[::2], replies[1::2], strict=True):
            if state:
                upstream = [each for joined in lists if joined for each in joined.split(",")]
                yield job_id, int(created), state, {*upstream, *dependents}

    def _visible(self, ids: list[str]) -> list[str]:
        """`TenantGraphs` leaves out other people's jobs."""
        return ids


def _in_calls(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(ids), _JOBS_PER_CALL):
        yield ids[start : start + _JOBS_PER_CALL]
