"""What the jobs of a build share. It is kept in their batch's hash, and goes with it:

max_tokens, max_cost_usd   the caps on all of them together
base:ROUND                 the commit that the jobs of one round start from
"""

import functools
import json
from dataclasses import dataclass, replace
from typing import Self

from shunter.model.attempt import Usage
from shunter.model.build import BuildPart, PlannedFeature
from shunter.store.database import Database
from shunter.store.index import NO_LIMIT, Index, Query
from shunter.store.jobs import Jobs

_PLANS_KEPT = 32


@dataclass(frozen=True)
class Budget:
    """A build's caps, where 0 means none, and what its attempts have spent."""

    max_tokens: int
    max_cost_usd: float
    tokens: int
    cost_usd: float

    def after(self, usage: Usage | None) -> Self:
        """The same once this is spent too."""
        if usage is None:
            return self
        return replace(self, tokens=self.tokens + usage.total_tokens, cost_usd=self.cost_usd + (usage.cost_usd or 0))


class Builds:
    """Each method takes the whole id of the build's batch."""

    def __init__(self, database: Database, jobs: Jobs) -> None:
        self._database = database
        self._jobs = jobs
        self.plan = functools.lru_cache(_PLANS_KEPT)(self._read_plan)
        """The features of a run, by the id of its last job. They never change, and come with that job's patch."""

    def _read_plan(self, last_job_id: str) -> tuple[PlannedFeature, ...]:
        part = BuildPart.of(self._jobs.get(last_job_id)) or BuildPart()
        return part.features

    def set_caps(self, batch_id: str, max_tokens: int | None, max_cost_usd: float | None) -> None:
        """A cap that is not given stays as it was, so that forgetting a flag lifts none."""
        caps = {"max_tokens": max_tokens, "max_cost_usd": max_cost_usd}
        commands = [("HSET", f"batch:{batch_id}", name, cap) for name, cap in caps.items() if cap]
        if commands:
            self._database.pipeline(*commands)

    def budget(self, batch_id: str, job_id: str) -> Budget:
        """How it stands now, with what the running attempts of jobs other than this one have reported."""
        names = ("max_tokens", "max_cost_usd", "input_tokens", "output_tokens", "cost_usd")
        [values] = self._database.pipeline(("HMGET", f"batch:{batch_id}", *names))
        max_tokens, max_cost_usd, input_tokens, output_tokens, cost_usd = (float(value or 0) for value in values)
        budget = Budget(int(max_tokens), max_cost_usd, int(input_tokens + output_tokens), round(cost_usd, 6))
        if max_tokens or max_cost_usd:  # after the totals, so that an attempt that ends meanwhile does not count twice
            for usage in self._running_usage(batch_id, job_id):
                budget = budget.after(usage)
        return budget

    def _running_usage(self, batch_id: str, except_job_id: str) -> list[Usage]:
        running = Index(self._database).find(Query([f"batch:{batch_id}", "state:running"]), NO_LIMIT)
        keys = [f"job:{job_id}" for job_id in running.ids if job_id != except_job_id]
        numbers = self._database.pipeline(*(("HGET", key, "attempts") for key in keys))
        reads = [("HGET", key, f"progress:{number}") for key, number in zip(keys, numbers, strict=True)]
        reports = [json.loads(report) for report in self._database.pipeline(*reads) if report]
        return [Usage.model_validate(report["usage"]) for report in reports if "usage" in report]

    def base_commit(self, batch_id: str, round: str) -> str | None:
        """The round's commit, once a job has chosen it."""
        [commit] = self._database.pipeline(("HGET", f"batch:{batch_id}", f"base:{round}"))
        return str(commit) if commit else None

    def pin(self, batch_id: str, round: str, commit: str) -> str:
        """Offers a commit for the round, and returns the one that holds: the first ever offered."""
        self._database.pipeline(("HSETNX", f"batch:{batch_id}", f"base:{round}", commit))
        return self.base_commit(batch_id, round) or commit
