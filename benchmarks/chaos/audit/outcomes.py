"""Every job ends once, as its agent earned."""

import json
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.chaos.audit.evidence import Audit, Entry, Evidence
from benchmarks.chaos.workload import Plan
from shunter.model.job import Job


def check_outcomes(evidence: Evidence, found: Audit) -> None:
    plans, jobs, entries = evidence.plans, evidence.jobs, evidence.entries
    ended = {name: job for name, job in jobs.items() if job.ended}
    found.violations |= {
        "lost": [plan.name for plan in plans if plan.name not in ended],
        "second outcome": [
            name for name, job in ended.items() if _ended_twice(job, evidence.first_seen.get(name, job), entries[name])
        ],
        "wrong outcome": [p.name for p in plans if p.name in ended and not _is_earned(p, jobs, entries[p.name])],
        "orphan": [entry.name for entry in evidence.ledger if entry.event == "orphan"],
    }
    found.seen["runs"] = sum(entry.event == "start" for entry in evidence.ledger)
    found.seen["runs that overlapped an earlier one"] = sum(entry.event == "overlap" for entry in evidence.ledger)
    found.outcomes.update(job.error.category if job.error else job.state for job in jobs.values())
    found.repeated.update(why for name, job in ended.items() for why in _repeats(job, entries[name]))


def check_sick_hosts(evidence: Evidence, found: Audit) -> None:
    """Only one worker is ever logged out, so its fault counts against a job only while no other can serve it."""
    errors = [attempt.error for job in evidence.jobs.values() for attempt in job.attempts if attempt.error]
    excused = [error.excused for error in errors if error.category == "auth"]
    found.seen["bad logins that cost the job nothing"] = excused.count(True)
    found.seen["bad logins with no other worker to turn to"] = excused.count(False)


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
    if job.result and plan.kind == "resumable":
        return bool(json.loads(job.result.text)["session"] == job.attempts[-1].session_id)
    if job.result:
        last_run = [entry for entry in entries if entry.attempt == len(job.attempts)]
        answers = [f"{entry.name} {entry.attempt} {entry.pid}" for entry in last_run if entry.event == "answer"]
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
