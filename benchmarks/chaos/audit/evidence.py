"""What a run leaves behind, and what an audit makes of it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from benchmarks.chaos.workload import Kind, Plan
from shunter.model.job import Job


class Entry(NamedTuple):
    """A line of the ledger that the agents write."""

    event: str
    name: str
    attempt: int
    pid: str
    at: float
    """Seconds since 1970. Redis runs on the same machine, so it has the same clock."""


def read_ledger(text: str) -> list[Entry]:
    lines = map(str.split, text.splitlines())
    return [Entry(event, name, int(attempt), pid, float(at)) for event, name, attempt, pid, at in lines]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Evidence:
    """Each mapping is by a plan's name."""

    plans: Sequence[Plan]
    ledger: Sequence[Entry]
    jobs: Mapping[str, Job]
    """As stored at the end."""
    first_seen: Mapping[str, Job]
    """As they were when first found ended."""
    log_digests: Mapping[str, str] = field(default_factory=dict)
    """Of what the last attempt of each large job printed, as read back at the end."""
    checkpoint_writers: Mapping[str, int] = field(default_factory=dict)
    """The attempt that wrote the checkpoint which each resumable job has at the end."""
    ticks: Sequence[Job] = ()
    """The jobs that the schedule made."""
    thrifty: Sequence[Job] = ()
    """The jobs of the tenant that has a daily limit."""

    @cached_property
    def entries(self) -> Mapping[str, list[Entry]]:
        entries = defaultdict(list)
        for entry in self.ledger:
            entries[entry.name].append(entry)
        return entries

    def succeeded(self, kind: Kind) -> Iterator[tuple[Plan, Job]]:
        for plan in self.plans:
            job = self.jobs.get(plan.name)
            if plan.kind == kind and job and job.result:
                yield plan, job


@dataclass
class Audit:
    violations: dict[str, list[str]] = field(default_factory=dict)
    """For each rule, what broke it."""
    seen: dict[str, int] = field(default_factory=dict)
    """How often the run put the rules to the test, and what it saw that they allow."""
    outcomes: Counter[str] = field(default_factory=Counter)
    repeated: Counter[str] = field(default_factory=Counter)
    """Runs that a fault cut short or made worthless, by why."""

    @property
    def clean(self) -> bool:
        return not any(self.violations.values())
