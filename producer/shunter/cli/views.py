"""How a job looks in a terminal. A kind, state or reason from a later release is shown by its name."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

import typer

from shunter.cli import output
from shunter.model.attempt import Attempt, Check, Usage
from shunter.model.failures import Category, Failure, naming_backend
from shunter.model.job import Event, Job, State, Waiting
from shunter.model.kinds import KINDS
from shunter.model.publication import Publication
from shunter.model.summary import JobSummary
from shunter.team import AgentStatus
from shunter.text import preview, rough_span

FIRST_STEPS = "Run `shunter doctor` to see what is missing, or `shunter demo` to try Shunter without an account."
"""Advice for someone who has no working backend yet."""

_EVENT_STYLES = {
    "attempt_failed": "yellow",
    "objected": "yellow",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "red",
}
# The details of these events say by themselves what happened.
_TOLD_BY_DETAIL = (
    "queued",
    "waiting",
    "started",
    "attempt_succeeded",
    "attempt_failed",
    "agent_gone",
    "publish_failed",
    "cancelled",
)


def short(job_id: str) -> str:
    """Enough of an id to give to another command."""
    return job_id[:8]


def start_of_round(job: Job) -> int:
    """Where in its history the job was submitted or last retried."""
    starts = [place for place, line in enumerate(job.history) if line.event in ("submitted", "retried")]
    return max(starts, default=0)


def progress(job: Job, shown: int, *, until: int | None = None, named: bool = False) -> None:
    """Notes the lines of the job's history from `shown` to `until`. `named` starts each with the job's agent or id."""
    prefix = ""
    if named:
        name = f"@{job.agent}" if job.agent else short(job.id)
        prefix = f"[{name}] "
    for line in job.history[shown:until]:
        text = _progress_text(job, line)
        if text:
            output.note(prefix + text, _EVENT_STYLES.get(line.event, "dim"))


def _progress_text(job: Job, line: Event) -> str:
    """Empty for a line that is not worth showing."""
    if job.waiting and line is job.history[-1]:  # these waits can be long, so say when they end
        if job.waiting.reason == "delay":
            return f"waiting: {_waiting_text(job.waiting)}"
        if job.waiting.reason == "approval":
            return f"{job.waiting.detail}: `shunter approve {short(job.id)}`"
        if job.waiting.reason == "backend_closed":
            backend = job.waiting.detail.partition(" ")[0]  # the words start with the first of them
            return f"waiting: {_waiting_text(job.waiting)}. `shunter resume {backend}` opens it now."
    match line.event:
        case "submitted":
            return f"job {job.id}: {' → '.join(job.chain)}"
        case "objected":
            return f"objections from {line.detail}"
        case "retried":
            return f"retried ({line.detail})"
        case "failed":
            return "failed"  # `explain` gives the error
        case "cancel_requested":
            return ""
        case event if event in _TOLD_BY_DETAIL:
            return line.detail
        case "started_afresh":
            return f"started afresh: {line.detail}"
        case event:  # its detail goes on from its name, as in "resumed from ..."
            return f"{event.replace('_', ' ')} {line.detail}".strip()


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
        if not job.error:  # it ended in a state of a later release, and an exit code alone would explain nothing
            output.note(f"The job is {job.state}: see `shunter show {short(job.id)}`.", "yellow")
        raise typer.Exit(output.FAILED)


def explain(job: Job) -> None:
    """Notes an ended job's warnings, changes or error."""
    if job.result:
        for warning in job.result.warnings:
            output.note(f"warning: {warning}", "yellow")
        if job.result.artifacts:
            output.note(f"{len(job.result.artifacts)} file(s) kept: see `shunter artifact {short(job.id)}`.")
        if job.publication and job.state is State.SUCCEEDED:
            output.note(_publication_text(job.publication))
        elif job.result.patch:
            count = job.result.changed_file_count
            name = short(job.id)
            output.note(f"{count} changed file(s): see `shunter show {name} --patch`, then `shunter apply {name}`.")
        elif job.repo and job.access == "read-only":
            output.note("The job was read-only. To let the agent change files, add --access edit.")
    if job.error:
        for warning in _latest_warnings(job):
            output.note(f"warning: {warning}", "yellow")
        output.note(f"error: {job.error.message}", "red")
        hint = _hint(job, job.error)
        if _found_no_usable_backend(job) and "demo" not in hint:  # some hints give the first steps themselves
            hint += f" {FIRST_STEPS}"
        output.note(f"hint: {hint}")


def _hint(job: Job, error: Failure) -> str:
    """A worker of release 7963fd4 left the backend's name out of it."""
    return naming_backend(error.hint, job.attempts[-1].backend if job.attempts else None)


def _found_no_usable_backend(job: Job) -> bool:
    categories = {attempt.error.category for attempt in job.attempts if attempt.error}
    return bool(categories) and categories <= {Category.CONFIG, Category.AUTH}


def job_table(jobs: Iterable[JobSummary]) -> None:
    """Prints a row for each job."""
    now = datetime.now(UTC)
    output.table(("id", "state", "age", "backend", "tries", "why", "prompt"), [_job_row(job, now) for job in jobs])


def _job_row(job: JobSummary, now: datetime) -> tuple[object, ...]:
    age = rough_span((now - job.created_at).total_seconds())
    why: str | None = None
    if job.error:
        why = job.error.category
        if job.acknowledged_by:
            why = f"{why} (acknowledged)"
    elif job.waiting:
        why = job.waiting.reason
    prompt = job.prompt_preview
    if job.agent:
        prompt = f"@{job.agent} {prompt}"
    if job.kind not in KINDS:
        prompt = f"[{job.kind}] {prompt}"
    return short(job.id), job.state, age, job.backend, job.attempt_count, why, preview(prompt, 60)


def agent_table(statuses: Iterable[AgentStatus]) -> None:
    """Prints a row for each agent of a team."""
    rows = [
        (agent.name, agent.status, short(agent.job_id or ""), preview(agent.task or "", 40), agent.detail)
        for agent in statuses
    ]
    output.table(("agent", "status", "job", "task", "detail"), rows)


def job_page(job: Job) -> None:
    """Prints all that `shunter show` says about a job."""
    output.say(f"Job {job.id}: {job.state}", f"bold {output.STATE_STYLES.get(job.state, '')}")
    for name, fact in _facts(job).items():
        if fact:
            output.say(f"{name + ':':<10}{fact}")

    if job.attempts:
        output.say()
        output.table(("#", "backend", "took", "exit", "usage", "outcome"), map(_attempt_row, job.attempts))
        for attempt in job.attempts:
            if attempt.checkpoint_error:
                output.say(f"Attempt {attempt.number}: {attempt.checkpoint_error}", "yellow")
        for warning in _latest_warnings(job):
            output.say(f"warning: {warning}", "yellow")
        for check in job.authors_attempts[-1].checks:
            output.say(_check_line(check), "" if check.passed else "red")
        for verdict in job.verdicts:
            output.say(f"{verdict.headline}. {verdict.summary}".rstrip(), "" if verdict.approved else "yellow")
            for objection in verdict.objections:
                output.say(f"- {objection}")
        stderr = job.attempts[-1].stderr_tail.strip()
        if job.error and stderr:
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


def _latest_warnings(job: Job) -> list[str]:
    """Those of the latest work and of its review, unless a result has them."""
    if job.result:
        return []
    attempts = [*job.authors_attempts[-1:], *job.attempts[-1:]]
    return list(dict.fromkeys(warning for attempt in attempts for warning in attempt.warnings))


def _facts(job: Job) -> dict[str, str]:
    """The head of a job's page, by label. An empty fact is not shown."""
    facts = {"Prompt": preview(job.prompt, 400)}
    if job.kind not in KINDS:
        facts["Kind"] = f"{job.kind} (from a later release)"
    if job.agent:
        facts["Agent"] = f"@{job.agent} (team {job.team})"
    facts["Chain"] = f"{' → '.join(job.chain)}, {job.access}, queue {job.queue}, priority {job.priority}"
    if job.repo:
        facts["Repo"] = f"{job.repo} at {job.base_commit or job.ref or 'its default branch'}"
    if job.review:
        facts["Review"] = f"{' → '.join(job.review.chain or job.chain)}, rounds: at most {job.review.rounds}"
    facts["Tenant"] = job.tenant or ""
    facts["Given"] = ", ".join(job.files)
    facts["Tags"] = ", ".join(job.tags)
    facts["Batch"] = job.batch or ""
    facts["After"] = ", ".join(map(short, job.after))
    facts["Created"] = output.moment(job.created_at)
    facts["Ended"] = output.moment(job.ended_at)
    if job.waiting:
        facts["Waiting"] = _waiting_text(job.waiting)
    if job.publication:
        facts["Publish"] = _publication_text(job.publication)
    if job.webhook:
        facts["Webhook"] = f"{job.webhook.state} {job.webhook.last_error or ''}".strip()
    if job.error:
        facts["Error"] = f"{job.error.category}: {job.error.message}"
        facts["Hint"] = _hint(job, job.error)
    if job.acknowledged_by:
        facts["Seen"] = f"acknowledged by {job.acknowledged_by}, {output.moment(job.acknowledged_at)}"
    if job.result:
        facts["Warnings"] = "; ".join(job.result.warnings)
        facts["Changed"] = ", ".join(job.result.changed_files)
        facts["Kept"] = ", ".join(job.result.artifacts)
    return facts


def _publication_text(publication: Publication) -> str:
    text: str = publication.state
    if publication.branch:
        text += f": {publication.url or f'branch {publication.branch}'}"
    if publication.detail:
        text += f" ({publication.detail})"
    return text


def _waiting_text(waiting: Waiting) -> str:
    text = waiting.detail or waiting.reason
    if waiting.until:
        return f"{text}, until {output.moment(waiting.until)}"
    return text


def _check_line(check: Check) -> str:
    outcome = "passed" if check.passed else "failed"
    when = "earlier, and was reused" if check.cached else f"in {check.seconds:.1f} s"
    return f"{check.name} {outcome} {when}: {preview(check.command, 120)}"


def _attempt_row(attempt: Attempt) -> tuple[object, ...]:
    ended_at = attempt.ended_at or datetime.now(UTC)
    took = rough_span((ended_at - attempt.started_at).total_seconds())
    if attempt.error:
        outcome = f"{attempt.error.category}: {attempt.error.message}"
    elif attempt.verdict:
        outcome = "approved" if attempt.verdict.approved else "objected"
    elif attempt.ended_at:
        outcome = "ok"
    else:
        outcome = "running"
    if attempt.role != "author":
        outcome = f"({attempt.role}) {outcome}"
    return attempt.number, attempt.backend, took, attempt.exit_code, _usage_text(attempt.usage), outcome


def _usage_text(usage: Usage | None) -> str:
    if usage is None:
        return ""
    tokens = f"{usage.total_tokens:,} tokens"
    if usage.estimated:
        tokens = f"about {tokens}"
    if usage.cost_usd is None:
        return tokens
    return f"{tokens}, ${usage.cost_usd:.4f}"
