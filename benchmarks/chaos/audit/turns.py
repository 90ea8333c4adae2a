"""Jobs run only when they may: within every limit, and once a tick."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

from benchmarks.chaos import workload
from benchmarks.chaos.audit.evidence import Audit, Evidence
from benchmarks.chaos.workload import Plan
from shunter.model.job import Attempt


@dataclass(frozen=True)
class _Run:
    """From an agent's first line in the ledger to its last. It was alive for at least that long."""

    plan: Plan
    attempt: Attempt
    start: float
    end: float


def check_limits(evidence: Evidence, found: Audit) -> None:
    """The agent of a worker that is cut off goes on after its lease has ended. That is counted apart."""
    runs = list(_runs(evidence))
    limited = [
        ([run for run in runs if run.attempt.backend == backend], most)
        for backend, most in workload.MAX_CONCURRENCY.items()
    ]
    for rule, groups in {"started past a limit": limited}.items():
        in_all = [name for group, most in groups for name in _crowding(group, most)]
        under_lease = [name for group, most in groups for name in _crowding(_while_leased(group), most)]
        found.violations[rule] = under_lease
        found.seen[f"{rule}, beside an agent that had lost its lease"] = len(in_all) - len(under_lease)


def _runs(evidence: Evidence) -> Iterator[_Run]:
    for plan in evidence.plans:
        job = evidence.jobs.get(plan.name)
        for attempt in job.attempts if job else ():
            times = [entry.at for entry in evidence.entries[plan.name] if entry.attempt == attempt.number]
            if times:
                yield _Run(plan, attempt, min(times), max(times))


def _while_leased(runs: Iterable[_Run]) -> Iterator[_Run]:
    for run in runs:
        error = run.attempt.error
        if error is None or error.category != "worker_lost":
            yield run
        elif run.start < run.attempt.ended_at.timestamp():
            yield replace(run, end=min(run.end, run.attempt.ended_at.timestamp()))


def _crowding(runs: Iterable[_Run], most: int) -> Iterator[str]:
    """The jobs that started while `most` of these were running."""
    running: list[_Run] = []
    for run in sorted(runs, key=lambda run: run.start):
        running = [other for other in running if other.end > run.start]
        if len(running) >= most:
            yield run.plan.name
        running.append(run)


def check_ticks(evidence: Evidence, found: Audit) -> None:
    """The schedule ticks every second, and makes up for each tick that it misses."""
    fired = Counter(job.scheduled_for for job in evidence.ticks)
    gaps = [earlier for earlier, later in pairwise(sorted(fired)) if later - earlier != timedelta(seconds=1)]
    found.violations["tick fired twice"] = [tick.isoformat() for tick, times in fired.items() if times > 1]
    found.violations["tick skipped"] = [f"after {tick.isoformat()}" for tick in gaps]
    found.violations["lost"] += [job.id for job in evidence.ticks if not job.ended]
    found.seen["ticks"] = len(fired)
