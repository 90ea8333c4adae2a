"""`shunter list`, `cancel`, `retry`, `acknowledge`, `resend`, `delete` and `purge`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.choosing import Choice, DryRun, Everything, Ids, Yes, confirm, full_ids
from shunter.cli.held_jobs import warn_if_held
from shunter.cli.options import AsJson, Chain, filter_options, including
from shunter.cli.session import open_session
from shunter.client.bulk import BulkOutcome, check_backend_filter
from shunter.client.sync import Client
from shunter.errors import InvalidInput
from shunter.model.summary import JobSummary
from shunter.model.triage import JobCount
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.text import counted


@including(filter_options)
def list_jobs(
    limit: Annotated[int, typer.Option(help="How many to show.")] = 50,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """List jobs, newest first."""
    with Client() as client:
        check_backend_filter(client, options.get("backend"))
        jobs = client.summaries(limit=limit, **options)
        _show(client, jobs, as_json)
        if not as_json:
            _mention_count(client.count(**options), shown=len(jobs))


def _mention_count(count: JobCount, shown: int) -> None:
    if count.jobs > shown:
        at_least = "at least " if count.cut_short else ""
        output.note(f"These are the newest {shown:,} of {at_least}{count.jobs:,}. Raise --limit for more.")
    elif shown and sys.stdout.isatty():
        output.note(f"{counted(shown, 'job')}.")
    if count.partly_searched:
        output.note(f"Of {counted(count.partly_searched, 'long archived prompt')}, only part could be searched.")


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
    choice = Choice(ids, everything, options)
    with Client() as client:
        chosen = choice.job_ids(client, client.cancellable_ids)
        if dry_run:
            _show(client, [client.summary(job_id) for job_id in chosen], as_json)
            return
        choice.confirm_filter(chosen, f"Cancel {len(chosen)} job(s)?", yes=yes)
        with output.progress_bar("Cancelling", len(chosen)) as advance:
            outcome = client.cancel_many(chosen, progress=advance)
        _report(client, "Cancelled", outcome, ids, as_json)


@including(filter_options)
def retry(
    ids: Ids = None,
    chain: Chain = None,
    chain_dependents: Annotated[
        bool, typer.Option("--chain-dependents", help="The jobs that come after them take that chain too.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="For one job: wait for it, and print its answer.")] = False,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Run failed jobs again, keeping their ids and history. Cancelled ones need their id or --state cancelled."""
    choice = Choice(ids, everything, options)
    if wait:
        if not ids or len(ids) > 1 or dry_run:
            raise InvalidInput("--wait takes one job's id, and no --dry-run")
        _retry_and_wait(ids[0], chain, chain_dependents, as_json)
        return
    with Client() as client:
        chosen = choice.job_ids(client, client.retryable_ids)
        counted_at = client.now()
        if dry_run:
            _show(client, [client.summary(job_id) for job_id in chosen], as_json)
            return
        choice.confirm_filter(chosen, f"Retry {len(chosen)} job(s)?", yes=yes)
        if choice.names_only(chosen):
            client.retry(chosen[0], chain=chain, chain_dependents=chain_dependents)
            outcome = BulkOutcome(jobs=(client.summary(chosen[0]),), skipped={})
        else:
            with output.progress_bar("Retrying", len(chosen)) as advance:
                outcome = client.retry_many(
                    chosen, chain=chain, chain_dependents=chain_dependents, as_of=counted_at, progress=advance
                )
        _report(client, "Retried", outcome, ids, as_json)
        if outcome.resumed:
            output.note(f"{len(outcome.resumed)} job(s) that come after them resumed too.")
        warn_if_held(client, outcome.jobs)


def _retry_and_wait(job_id: str, chain: Chain, chain_dependents: bool, as_json: bool) -> None:
    """Like `shunter wait`, it brings a worker if need be, and that worker may use a repository given by its path."""
    with Client() as client:
        summary = client.summary(job_id)
    with open_session() as session:
        session.repo(summary.repo)
        job = session.client.retry(summary.id, chain=chain, chain_dependents=chain_dependents)
        [job] = session.wait([job], cancel=False)
        if job.queue.startswith(LOCAL_QUEUE_PREFIX):  # no other worker would run the stages that it has resumed
            resumed = session.client.get_each(session.client.cancellable_ids(queue=job.queue))
            session.wait(list(resumed), cancel=False)
    views.conclude(job, as_json=as_json)


@including(filter_options)
def acknowledge(
    ids: Ids = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Dismiss failures that nobody will retry. The jobs stay failed, and alarm again if they fail again."""
    choice = Choice(ids, everything, options)
    with Client() as client:
        chosen = choice.job_ids(client, client.acknowledgeable_ids)
        counted_at = client.now()
        if dry_run:
            _show_summaries([client.summary(job_id) for job_id in chosen], as_json)
            return
        choice.confirm_filter(chosen, f"Acknowledge {len(chosen)} job(s)?", yes=yes)
        if choice.names_only(chosen):
            outcome = BulkOutcome(jobs=(client.acknowledge(chosen[0]),), skipped={})
        else:
            with output.progress_bar("Acknowledging", len(chosen)) as advance:
                outcome = client.acknowledge_many(chosen, as_of=counted_at, progress=advance)
    _mention_skipped(outcome)
    if as_json:
        output.print_json(outcome.jobs[0] if ids and len(ids) == 1 else outcome.jobs)
    else:
        output.say(f"Acknowledged {len(outcome.jobs)} job(s).")


@including(filter_options)
def resend(
    ids: Ids = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Send webhooks again that were given up on. No job runs again."""
    choice = Choice(ids, everything, options)
    with Client() as client:
        chosen = choice.job_ids(client, client.resendable_ids)
        if dry_run:
            _show_summaries([client.summary(job_id) for job_id in chosen], as_json)
            return
        choice.confirm_filter(chosen, f"Send {len(chosen)} webhook(s) again?", yes=yes)
        if choice.names_only(chosen):
            outcome = BulkOutcome(jobs=(client.resend_webhook(chosen[0]),), skipped={})
        else:
            with output.progress_bar("Resending", len(chosen)) as advance:
                outcome = client.resend_webhooks(chosen, progress=advance)
        _mention_skipped(outcome)
        if as_json:
            output.print_json(outcome.jobs)
        else:
            output.say(f"The webhooks of {len(outcome.jobs)} job(s) will be sent again.")
        if outcome.jobs and not client.workers():
            output.note("No worker is running to send them. Start one with `shunter worker`.", "yellow")


def approve(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Jobs by id, or the start of it.")],
    as_json: AsJson = False,
) -> None:
    """Let jobs that wait for approval start, or be published. `list --waiting approval` names them."""
    with Client() as client:
        jobs = []
        for job_id in full_ids(client, ids):
            jobs.append(client.approve(job_id))
            if not as_json:  # at once, so that a later job's refusal does not hide it
                output.say(f"{job_id} approved")
        if as_json:
            output.print_json(jobs[0] if len(ids) == 1 else jobs)
        warn_if_held(client, jobs)


def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Jobs by id, or the start of it.")],
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Jobs named by id are never asked about.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete ended jobs for good: from Redis, the archive and the agent CLIs' homes."""
    with Client() as client:
        # All are checked first, so that a refusal deletes nothing.
        checked = [client.delete(job_id, dry_run=True) for job_id in full_ids(client, ids)]
        if dry_run:
            _show_summaries(checked, as_json)
            return
        outcome = client.purge([job.id for job in checked])
        _report_deleted(client, outcome, as_json)


@including(filter_options)
def purge(
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Delete every ended job that matches the filters, as `delete` does."""
    if not options and not everything:
        raise InvalidInput("Give filters such as --older-than, or --all", hint="`shunter delete` takes job ids.")
    with Client() as client:
        planned = client.purge(dry_run=True, **options)
        _mention_skipped(planned)
        if dry_run:
            _show_summaries(planned.jobs, as_json)
            return
        if planned.jobs and not yes:
            confirm(f"Delete {len(planned.jobs)} job(s) for good?")
        with output.progress_bar("Deleting", len(planned.jobs)) as advance:
            outcome = client.purge([job.id for job in planned.jobs], progress=advance)
        _report_deleted(client, outcome, as_json)


def _show_summaries(jobs: Sequence[JobSummary], as_json: bool) -> None:
    if as_json:
        output.print_json(jobs)
    elif jobs:
        views.job_table(jobs)
    else:
        output.note("No jobs match.")


def _report_deleted(client: Client, outcome: BulkOutcome, as_json: bool) -> None:
    _mention_skipped(outcome)
    archive = client.overview().archive
    if archive and archive.error and archive.to_erase:
        output.note(f"{archive.error}. A worker will erase what the jobs have there, once it can.", "yellow")
    if as_json:
        output.print_json(outcome.jobs)
    else:
        output.say(f"Deleted {len(outcome.jobs)} job(s).")


def _report(client: Client, verb: str, outcome: BulkOutcome, ids: Sequence[str] | None, as_json: bool) -> None:
    _mention_skipped(outcome)
    jobs = outcome.jobs
    one_was_named = ids is not None and len(ids) == 1
    if as_json and one_was_named and jobs:
        output.print_json(client.get(jobs[0].id))
    elif as_json:
        output.print_json_list(client.get_each(job.id for job in jobs))
    elif ids:
        for job in jobs:
            state = "is being cancelled" if job.cancel_requested else job.state
            output.say(f"{job.id} {state}")
    elif jobs:
        output.say(f"{verb} {len(jobs)} job(s).")
    else:
        output.say("No jobs match.")


def _mention_skipped(outcome: BulkOutcome) -> None:
    if outcome.skipped:
        reasons = list(outcome.skipped.values())
        output.note(f"Skipped {len(reasons)} job(s), such as: {reasons[0]}", "yellow")


def _show(client: Client, jobs: Sequence[JobSummary], as_json: bool) -> None:
    if as_json:
        output.print_json_list(client.get_each(job.id for job in jobs))
    else:
        _show_summaries(jobs, as_json=False)
