"""How a job looks in a terminal."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

import typer

from shunter.cli import output
from shunter.model.failures import Category
from shunter.model.fleet import WorkerInfo
from shunter.model.job import Attempt, Job, State, Usage
from shunter.text import preview, rough_span

FIRST_STEPS = "Run `shunter doctor` to see what is missing, or `shunter demo` to try Shunter without an account."
_EVENT_STYLES = {"attempt_failed": "yellow", "succeeded": "green", "failed": "red", "cancelled": "red"}


def short(job_id: str) -> str:
    return job_id[:8]


def start_of_round(job: Job) -> int:
    """Where in its history the job was submitted or last retried."""
    return max(place for place, line in enumerate(job.history) if line.event in ("submitted", "retried"))


def progress(job: Job, shown: int, *, named: bool = False) -> None:
    """Notes the lines of the job's history from `shown` on."""
    prefix = f"[{'@' + job.agent if job.agent else short(job.id)}] " if named else ""
    for line in job.history[shown:]:
        text = {
            "submitted": f"job {job.id}: {' → '.join(job.chain)}",
            "succeeded": f"succeeded {line.detail}",
            "retried": f"retried ({line.detail})",
            "failed": "failed",
            "cancel_requested": "",
        }.get(line.event, line.detail)
        if job.waiting and line is job.history[-1] and job.waiting.reason in ("delay", "backend_closed"):
            text = f"waiting: {_waiting(job)}"
            text += ". `shunter resume BACKEND` opens one now." if job.waiting.reason == "backend_closed" else ""
        if text:
            output.note(prefix + text, _EVENT_STYLES.get(line.event, "dim"))


def conclude(job: Job, *, as_json: bool) -> None:
    """Prints an ended job's answer, or says why there is none and exits with 1."""
    if as_json:
        output.print_json(job)
    elif job.result and job.json_schema is not None:
        output.verbatim(json.dumps(job.result.data, indent=2, ensure_ascii=False))
    elif job.result:
        output.verbatim(job.result.text)
    explain(job)
    if job.state is not State.SUCCEEDED:
        raise typer.Exit(output.FAILED)


def explain(job: Job) -> None:
    """Notes an ended job's warnings, changes or error."""
    for warning in job.result.warnings if job.result else ():
        output.note(f"warning: {warning}", "yellow")
    if job.result and job.result.patch:
        count, name = len(job.result.changed_files), short(job.id)
        output.note(f"{count} changed file(s): see `shunter show {name} --patch`, then `shunter apply {name}`.")
    elif job.result and job.repo and job.access == "read-only":
        output.note("The job was read-only. To let the agent change files, add --access edit.")
    if job.error:
        output.note(f"error: {job.error.message}", "red")
        categories = {attempt.error.category for attempt in job.attempts if attempt.error}
        unusable = categories and categories <= {Category.CONFIG, Category.AUTH} and "demo" not in job.error.hint
        output.note(f"hint: {job.error.hint}" + (f" {FIRST_STEPS}" if unusable else ""))


def warn_if_unserved(jobs: Iterable[Job], workers: Iterable[WorkerInfo]) -> None:
    served = {queue for worker in workers for queue in worker.queues}
    if unserved := sorted({job.queue for job in jobs if not job.ended} - served):
        output.note(f"Stored. No live worker serves queue {', '.join(unserved)} yet: see `shunter worker`.", "yellow")


def job_table(jobs: Iterable[Job]) -> None:
    now = datetime.now(UTC)
    rows = [
        (
            short(job.id),
            job.state,
            rough_span((now - job.created_at).total_seconds()),
            job.attempts[-1].backend if job.attempts else None,
            len(job.attempts),
            job.error.category if job.error else job.waiting.reason if job.waiting else None,
            preview(f"@{job.agent} {job.prompt}" if job.agent else job.prompt, 60),
        )
        for job in jobs
    ]
    output.table(("id", "state", "age", "backend", "tries", "why", "prompt"), rows)


def job_page(job: Job) -> None:
    output.say(f"Job {job.id}: {job.state}", f"bold {output.STATE_STYLES.get(job.state, '')}")
    facts = {
        "Prompt": preview(job.prompt, 400),
        "Agent": job.agent and f"@{job.agent} (team {job.team})",
        "Chain": f"{' → '.join(job.chain)}, {job.access}, queue {job.queue}, priority {job.priority}",
        "Repo": job.repo and f"{job.repo} at {job.base_commit or job.ref or 'its default branch'}",
        "Tags": ", ".join(job.tags),
        "After": ", ".join(map(short, job.after)),
        "Created": output.moment(job.created_at),
        "Ended": output.moment(job.ended_at),
        "Waiting": _waiting(job),
        "Webhook": job.webhook and f"{job.webhook.state} {job.webhook.last_error or ''}".strip(),
        "Error": job.error and f"{job.error.category}: {job.error.message}",
        "Hint": job.error and job.error.hint,
        "Warnings": job.result and "; ".join(job.result.warnings),
        "Changed": job.result and ", ".join(job.result.changed_files),
    }
    for name, fact in facts.items():
        if fact:
            output.say(f"{name + ':':<10}{fact}")
    if job.attempts:
        output.say()
        output.table(("#", "backend", "took", "exit", "usage", "outcome"), map(_attempt_row, job.attempts))
    if job.error and job.attempts and (stderr := job.attempts[-1].stderr_tail.strip()):
        output.say("\nStandard error of the last attempt", "bold")
        output.say(stderr)
    output.say("\nHistory", "bold")
    for line in job.history:
        output.say(f"{line.at:%H:%M:%S} {line.event:<16} {preview(line.detail, 120)}".rstrip())
    if job.result:
        output.say("\nAnswer", "bold")
        output.say(job.result.text.rstrip("\n"))
        for source in job.result.sources:
            output.say(f"- {source.title}: {source.url}")


def _waiting(job: Job) -> str:
    if not job.waiting:
        return ""
    return job.waiting.detail + (f", until {output.moment(job.waiting.until)}" if job.waiting.until else "")


def _attempt_row(attempt: Attempt) -> tuple[object, ...]:
    took = rough_span(((attempt.ended_at or datetime.now(UTC)) - attempt.started_at).total_seconds())
    outcome = "ok" if attempt.ended_at else "running"
    if attempt.error:
        outcome = f"{attempt.error.category}: {attempt.error.message}"
    return attempt.number, attempt.backend, took, attempt.exit_code, _spent(attempt.usage), outcome


def _spent(usage: Usage | None) -> str:
    if not usage:
        return ""
    return f"{usage.total_tokens:,} tokens" + ("" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}")
