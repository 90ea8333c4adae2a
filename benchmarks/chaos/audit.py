"""Holds what the store says against the ledger that the agents wrote. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.chaos.workload import Plan
from shunter.model.job import Job


class Entry(NamedTuple):
    event: str
    name: str
    attempt: int
    pid: str


@dataclass(frozen=True)
class Audit:
    violations: dict[str, list[str]]
    outcomes: Counter[str]
    runs: int
    overlaps: int
    """Runs that started while a process of an earlier run of the job was alive."""
    repeated: Counter[str]
    """Runs that a fault cut short or made worthless, by why."""

    @property
    def clean(self) -> bool:
        return not any(self.violations.values())


def read_ledger(text: str) -> list[Entry]:
    return [Entry(event, name, int(attempt), pid) for event, name, attempt, pid in map(str.split, text.splitlines())]


def audit(
    plans: Sequence[Plan], jobs: Mapping[str, Job], first_seen: Mapping[str, Job], ledger: Sequence[Entry]
) -> Audit:
    """`jobs` are as stored at the end, and `first_seen` as they were when first found ended. Both are by name."""
    entries: dict[str, list[Entry]] = defaultdict(list)
    for entry in ledger:
        entries[entry.name].append(entry)
    ended = {name: job for name, job in jobs.items() if job.ended}
    violations = {
        "lost": [plan.name for plan in plans if plan.name not in ended],
        "second outcome": [n for n, job in ended.items() if _ended_twice(job, first_seen.get(n, job), entries[n])],
        "wrong outcome": [p.name for p in plans if p.name in ended and not _is_earned(p, jobs, entries[p.name])],
        "orphan": [entry.name for entry in ledger if entry.event == "orphan"],
    }
    return Audit(
        violations=violations,
        outcomes=Counter(job.error.category if job.error else job.state for job in jobs.values()),
        runs=sum(entry.event == "start" for entry in ledger),
        overlaps=sum(entry.event == "overlap" for entry in ledger),
        repeated=Counter(why for name, job in ended.items() for why in _repeats(job, entries[name])),
    )


def _ended_twice(job: Job, first_seen: Job, entries: Sequence[Entry]) -> bool:
    starts = [entry.attempt for entry in entries if entry.event == "start"]
    return (
        job != first_seen
        or sum(event.event in ("succeeded", "failed", "cancelled") for event in job.history) != 1
        or len(starts) != len(set(starts))
        or max(starts, default=0) > len(job.attempts)
    )


def _is_earned(plan: Plan, jobs: Mapping[str, Job], entries: Sequence[Entry]) -> bool:
    """A result is the answer that the last attempt's own process gave, and a failure has its cause."""
    job = jobs[plan.name]
    before = jobs.get(plan.after or "")
    if job.result:
        answers = [f"{e.name} {e.attempt} {e.pid}" for e in entries if e[::2] == ("answer", len(job.attempts))]
        return answers == [job.result.text] and (not before or before.state == "succeeded")
    lost_workers = sum(bool(attempt.error and attempt.error.category == "worker_lost") for attempt in job.attempts)
    causes = {
        "refused": plan.steps[-1] == "refuse",
        "worker_lost": lost_workers == 3,
        "dependency_failed": bool(before and before.state == "failed" and not entries),
    }
    return bool(job.error and causes.get(job.error.category))


def _repeats(job: Job, entries: Sequence[Entry]) -> Iterator[str]:
    for attempt in job.attempts[:-1]:
        events = {entry.event for entry in entries if entry.attempt == attempt.number}
        category = attempt.error.category if attempt.error else "no failure"
        if "answer" in events:
            yield f"{category}, after the agent had answered"
        elif "start" in events and category in ("worker_lost", "interrupted"):
            yield f"{category}, while the agent worked"
