"""Jobs run only when they may: one to a lock, within every limit, and once a tick."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise

from benchmarks.chaos import workload
from benchmarks.chaos.audit.evidence import Audit, Evidence
from benchmarks.chaos.workload import Plan
from shunter.model.attempt import Attempt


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
    limited += [
        ([run for run in runs if run.plan.tenant == tenant], most) for tenant, most in workload.MAX_RUNNING.items()
    ]
    holders = defaultdict(list)
    for run in runs:
        if run.plan.lock:
            holders[run.plan.tenant, run.plan.lock].append(run)
    locked = [(group, 1) for group in holders.values()]
    found.seen["runs under a lock"] = sum(map(len, holders.values()))
    found.seen["runs that took the last slot of a limit"] = sum(
        len(list(_crowding(group, most - 1))) for group, most in limited
    )

    for rule, groups in {"started past a limit": limited, "lock held twice": locked}.items():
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


def check_spending(evidence: Evidence, found: Audit) -> None:
    """An attempt may take its tenant past the limit, but none may start after that on the same day."""
    limit = workload.daily_tokens(len(evidence.plans))
    starts = [(attempt, job.id) for job in evidence.thrifty for attempt in job.attempts]
    spent: Counter[date] = Counter()
    for attempt, job_id in sorted(starts, key=lambda start: start[0].started_at):
        if spent[attempt.started_at.date()] >= limit:
            found.violations["started past a limit"].append(job_id)
        if attempt.usage:
            spent[attempt.started_at.date()] += attempt.usage.total_tokens
    found.seen["jobs that a daily limit held to the end"] = sum(not job.attempts for job in evidence.thrifty)


def check_ticks(evidence: Evidence, found: Audit) -> None:
    """The schedule ticks every second, and makes up for each tick that it misses."""
    fired = Counter(job.scheduled_for for job in evidence.ticks)
    gaps = [earlier for earlier, later in pairwise(sorted(fired)) if later - earlier != timedelta(seconds=1)]
    found.violations["tick fired twice"] = [tick.isoformat() for tick, times in fired.items() if times > 1]
    found.violations["tick skipped"] = [f"after {tick.isoformat()}" for tick in gaps]
    found.violations["lost"] += [job.id for job in evidence.ticks if not job.ended]
    found.seen["ticks"] = len(fired)
