"""list, cancel and retry."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.options import AsJson, Chain, filter_options, including
from shunter.client.sync import Client
from shunter.errors import Conflict, InvalidInput, JobNotFound, unknown_name
from shunter.model.job import Job

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Jobs by id; or choose them with filters.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only list the jobs.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting on a filter.")]
Everything = Annotated[bool, typer.Option("--all", help="Every job that this can apply to.")]


@including(filter_options)
def list_jobs(
    limit: Annotated[int, typer.Option(help="How many to show.")] = 50,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """List jobs, newest first."""
    with Client() as client:
        _check_backend(client, options)
        jobs = client.list(limit=limit, **options)
    _show(jobs, as_json)
    if len(jobs) == limit and not as_json:
        output.note(f"These are the newest {limit}. Raise --limit for more.")


@including(filter_options)
def cancel(
    ids: Ids = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Cancel unfinished jobs, and end their agents."""
    with Client() as client:
        # Waiting jobs go first, so that they end as cancelled and not because the job before them did.
        chosen = _choose(client, ids, everything, options, ("waiting", "queued", "running"))
        if dry_run:
            return _show([client.get(job_id) for job_id in chosen], as_json)
        _confirm("Cancel", chosen, asked=not (ids or yes))
        jobs = _each("Cancelling", chosen, lambda job_id: client.cancel(job_id, wait=False))
        jobs = [job if job.ended else client.cancel(job.id) for job in jobs]
    return _report("Cancelled", jobs, ids, as_json)


@including(filter_options)
def retry(
    ids: Ids = None,
    chain: Chain = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Run failed jobs again, keeping their ids and history. Cancelled ones need their id or --state cancelled."""
    with Client() as client:
        states = ("cancelled",) if options.get("state") == "cancelled" else ("failed",)
        chosen = _choose(client, ids, everything, options, states, also="cancelled")
        chosen = chosen if ids else chosen[::-1]  # oldest first, which resumes the jobs after them
        if dry_run:
            return _show([client.get(job_id) for job_id in chosen], as_json)
        _confirm("Retry", chosen, asked=not (ids or yes))
        if len(chosen) == 1 and ids:
            jobs = [client.retry(chosen[0], chain=chain)]
        else:
            jobs = _each("Retrying", chosen, lambda job_id: client.retry(job_id, chain=chain))
        _report("Retried", jobs, ids, as_json)
        return views.warn_if_unserved(jobs, client.workers())


def _choose(
    client: Client,
    ids: Sequence[str] | None,
    everything: bool,
    filters: dict[str, Any],
    states: Sequence[str],
    also: str | None = None,
) -> list[str]:
    if bool(ids) == bool(filters or everything):
        raise InvalidInput("Give either job ids, or filters such as --state, or --all")
    if ids:
        return list(dict.fromkeys(client.get(job_id).id for job_id in ids))
    if (state := filters.pop("state", None)) and state not in states:
        raise InvalidInput(f"--state must be one of: {', '.join(filter(None, (*states, also)))}")
    _check_backend(client, filters)
    found = (job_id for each in ([state] if state else states) for job_id in client.ids(state=each, **filters))
    return list(dict.fromkeys(found))


def _check_backend(client: Client, filters: dict[str, Any]) -> None:
    """A misspelt name would pass for "no such jobs". One that has left the settings is valid while it has jobs."""
    if (name := filters.get("backend")) and not client.ids(limit=1, backend=name):
        known = [status.name for status in client.backends()]
        if name not in known:
            raise unknown_name("backend", name, known)


def _confirm(verb: str, chosen: Sequence[str], *, asked: bool) -> None:
    if not (asked and chosen):
        return
    question = f"{verb} {len(chosen)} job(s)?"
    if sys.stdin.isatty():
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidInput(
            f"{question} Not confirmed, so nothing was done", hint="Add --yes, or see them with --dry-run."
        )


def _each(description: str, ids: Sequence[str], act: Callable[[str], Job]) -> list[Job]:
    jobs, skipped = [], []
    with output.progress_bar(description, len(ids)) as advance:
        for job_id in ids:
            try:
                jobs.append(act(job_id))
            except (Conflict, JobNotFound) as error:  # it moved on since it was chosen
                skipped.append(error.message)
            advance(1)
    if skipped:
        output.note(f"Skipped {len(skipped)} job(s), such as: {skipped[0]}", "yellow")
    return jobs


def _report(verb: str, jobs: list[Job], ids: Sequence[str] | None, as_json: bool) -> None:
    if as_json:
        output.print_json(jobs[0] if ids and len(ids) == 1 and jobs else jobs)
    elif ids:
        for job in jobs:
            output.say(f"{job.id} {'is being cancelled' if job.cancel_requested else job.state}")
    else:
        output.say(f"{verb} {len(jobs)} job(s)." if jobs else "No jobs match.")


def _show(jobs: list[Job], as_json: bool) -> None:
    if as_json:
        output.print_json(jobs)
    elif jobs:
        views.job_table(jobs)
    else:
        output.note("No jobs match.")
