"""What an agent did comes back whole: from the archive, and across checkpoints."""

import json

from benchmarks.chaos import workload
from benchmarks.chaos.audit.evidence import Audit, Evidence, digest
from benchmarks.chaos.workload import Plan
from shunter.model.job import Job


def check_large_jobs(evidence: Evidence, found: Audit) -> None:
    large = list(evidence.succeeded("large"))
    found.seen["jobs of real size read back"] = len(large)
    found.violations["read back changed"] = [plan.name for plan, job in large if not _is_whole(plan, job, evidence)]


def _is_whole(plan: Plan, job: Job, evidence: Evidence) -> bool:
    _header, _, hunk = job.result.patch.partition(" @@\n")
    added = "".join(line.removeprefix("+") for line in hunk.splitlines(keepends=True))
    return (
        job.prompt == plan.prompt
        and added == workload.change_of(plan.name)
        and evidence.log_digests.get(plan.name) == digest(workload.log_of(plan.name))
    )


def check_resumed_jobs(evidence: Evidence, found: Audit) -> None:
    """At every step, the agent also looks for the edits that its history claims, and notes any as `missing`."""
    resumable = list(evidence.succeeded("resumable"))
    missed_by_agent = {entry.name for entry in evidence.ledger if entry.event == "missing"}
    missed_in_result = {plan.name for plan, job in resumable if not _has_every_edit(plan, job)}
    found.violations["lost edit"] = sorted(missed_by_agent | missed_in_result)
    found.violations["checkpoint from a stale lease"] = [
        plan.name
        for plan, job in resumable
        if _resumed_stale_work(plan, job, evidence) or _keeps_stale_checkpoint(plan, job, evidence)
    ]
    attempts = [attempt for _, job in resumable for attempt in job.attempts]
    found.seen["attempts that resumed"] = sum(attempt.resumed_from is not None for attempt in attempts)
    steps = [entry for plan, _ in resumable for entry in evidence.entries[plan.name] if entry.event.startswith("step-")]
    found.seen["steps of resumable jobs"] = len(steps)
    found.seen["steps that were repeated"] = len(steps) - len({(step.name, step.event) for step in steps})


def _has_every_edit(plan: Plan, job: Job) -> bool:
    files = job.result.changed_files if plan.has_repo else json.loads(job.result.text)["files"]
    return list(files) == [f"edit-{number}" for number in range(1, workload.EDITS + 1)]


def _resumed_stale_work(plan: Plan, job: Job, evidence: Evidence) -> bool:
    """Whether the last attempt's history has a step that was done after its job had passed to another attempt."""
    history = json.loads(job.result.text)["history"]
    done_at = {(entry.event, entry.attempt): entry.at for entry in evidence.entries[plan.name]}
    for line in history:
        if line.startswith("step "):
            _, step, attempt = line.split()
            successor = job.attempts[int(attempt)]
            if done_at[f"step-{step}", int(attempt)] > successor.started_at.timestamp():
                return True
    return False


def _keeps_stale_checkpoint(plan: Plan, job: Job, evidence: Evidence) -> bool:
    """Whether an earlier attempt has written over the checkpoint that the last one saved as it ended."""
    last = job.attempts[-1]
    return last.checkpoint_error is None and evidence.checkpoint_writers.get(plan.name) != last.number
