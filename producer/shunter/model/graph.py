"""Jobs that belong together, a page at a time, with what joins them. Not public: the dashboard draws it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from shunter.model.attempt import Attempt
from shunter.model.batch import BatchSummary
from shunter.model.build import PlannedFeature
from shunter.model.summary import JobSummary

NODES_PER_PAGE = 50
"""More could not be taken in at a glance, nor read again every few seconds."""


@dataclass(frozen=True)
class Spent:
    """What some attempts have used."""

    tokens: int = 0
    cost_usd: float | None = None
    """None if no attempt reported a cost."""
    unpriced: bool = False
    """Some of it has no cost, so the true cost is higher."""

    @classmethod
    def together(cls, parts: Iterable[Self]) -> Self:
        """Their sum."""
        parts = list(parts)
        costs = [part.cost_usd for part in parts if part.cost_usd is not None]
        return cls(
            tokens=sum(part.tokens for part in parts),
            cost_usd=sum(costs) if costs else None,
            unpriced=any(part.unpriced or (part.tokens and part.cost_usd is None) for part in parts),
        )

    @classmethod
    def by(cls, attempts: Iterable[Attempt]) -> Self:
        """What these have reported."""
        usages = [attempt.usage for attempt in attempts if attempt.usage]
        return cls.together(cls(usage.total_tokens, usage.cost_usd) for usage in usages)


@dataclass(frozen=True)
class Node:
    """A job, and its place among the others."""

    job: JobSummary
    after: tuple[str, ...]
    """The jobs of this page that it comes after or refers to."""
    elsewhere_count: int
    """How many more there are, on other pages or outside the graph."""
    elsewhere: tuple[str, ...]
    """The first few of those."""
    to_retry: str | None
    """If it has an error: the job to retry so that it can run, which may be itself. None if that job was removed."""
    spent: Spent


@dataclass(frozen=True)
class Graph:
    """One page of nodes, and the figures of all pages together."""

    nodes: tuple[Node, ...]
    """Each after those that it depends on."""
    page: int
    """Which page that is, from 1."""
    counts: Mapping[str, int]
    """How many jobs are in each state."""
    spent: Spent
    to_retry: tuple[JobSummary, ...]
    """The jobs that this page's nodes name as `to_retry`, each once."""

    @property
    def total(self) -> int:
        """How many jobs all pages hold."""
        return sum(self.counts.values())


@dataclass(frozen=True)
class BuildRun:
    """A build's latest run."""

    features: tuple[PlannedFeature, ...]
    last_job: JobSummary
    """It merges, verifies and publishes."""
    earlier_jobs: int
    """How many jobs of the batch no longer serve."""
    removed_jobs: int
    """How many jobs of this run are no longer stored."""
    late_features: tuple[str, ...]
    """Once all of its jobs have succeeded: the ids of the features that were retried too late for the merge."""


@dataclass(frozen=True)
class BatchGraph:
    """A batch's jobs, or for a build those of its latest run."""

    batch: BatchSummary
    graph: Graph
    build: BuildRun | None = None


@dataclass
class Pipeline:
    """The jobs that are joined to one job, however indirectly."""

    states: dict[str, str] = field(default_factory=dict)
    """By id, oldest first."""
    links: int = 0
    """How many links were read to find them. Each is read from both of its ends."""
    cut_short: bool = False
    """The search stopped at its limit, so more jobs are joined to these."""
