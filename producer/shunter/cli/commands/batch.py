"""`shunter batch`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from shunter.cli import output, views
from shunter.cli.durations import seconds
from shunter.cli.options import AsJson
from shunter.cli.session import Session, open_session
from shunter.client.sync import Client
from shunter.client.watching import countdown
from shunter.errors import InvalidInput, ShunterError, StoreUnavailable
from shunter.model.batch import Batch, BatchSummary
from shunter.model.job import State

_PROGRESS_SECONDS = 2.0


def batch(
    batch_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A batch's id, or the start of it. Without one, list batches.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for its jobs; exit with 1 unless all succeed.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Wait this long, then exit with 124; the jobs go on.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a batch: the jobs of one job file, team line or `submit_many`."""
    timeout_seconds = seconds(timeout)
    should_wait = wait or timeout is not None
    if batch_id is None:
        if should_wait:
            raise InvalidInput("Name the batch to wait for", hint="`shunter batch` lists recent batches.")
        _list(as_json)
        return
    if not should_wait:
        with Client() as client:
            _show(client.batch(batch_id), as_json)
        return

    with open_session() as session:
        latest = _wait(session, batch_id, timeout_seconds)
    if not latest.ended:
        message = f"Batch {latest.id} has not ended after {timeout}: {_counts(latest)}"
        output.refuse(ShunterError(message, code="wait_timeout"), as_json=as_json)
        raise typer.Exit(output.TIMED_OUT)
    _show(latest, as_json)
    if not latest.succeeded:
        raise typer.Exit(output.FAILED)


def _wait(session: Session, batch_id: str, timeout_seconds: float | None) -> Batch:
    """The batch once it has ended, or the time is up. Ctrl-C leaves its jobs alone."""
    client = session.client
    seconds_left = countdown(timeout_seconds)
    latest = client.batch(batch_id)
    session.serve_batch(latest.id)
    last_read = time.monotonic()
    shown = ""
    while not latest.ended and seconds_left() != 0:
        if _counts(latest) != shown:
            shown = _counts(latest)
            output.note(shown)
        with suppress(TimeoutError, StoreUnavailable):
            client.wait_batch(latest.id, min(seconds_left() or _PROGRESS_SECONDS, _PROGRESS_SECONDS))
        session.check_workers()
        try:
            latest = client.batch(latest.id)
            last_read = time.monotonic()
        except StoreUnavailable:
            if time.monotonic() - last_read > client.settings.outage_seconds:
                raise
    return latest


def _list(as_json: bool) -> None:
    with Client() as client:
        batches = client.batches()
    if as_json:
        output.print_json(batches)
    elif batches:
        rows = [
            (views.short(each.id), each.kind, each.name, output.moment(each.created_at), _counts(each))
            for each in batches
        ]
        output.table(("id", "kind", "name", "created", "jobs"), rows)
    else:
        output.note("No batches. `shunter submit --file` makes one.")


def _show(batch: Batch, as_json: bool) -> None:
    if as_json:
        output.print_json(batch)
        return
    spent = f"{batch.usage.total_tokens:,} tokens"
    if batch.usage.cost_usd is not None:
        at_least = "at least " if batch.unpriced_attempts else ""
        spent += f", {at_least}${batch.usage.cost_usd:.4f}"
    facts = {
        "batch": batch.id,
        "kind": batch.kind,
        "name": batch.name,
        "created": output.moment(batch.created_at),
        "jobs": f"{batch.total:,}: {_counts(batch)}",
        "usage": spent,
    }
    for label, value in facts.items():
        if value:
            output.say(f"{label:<9}{value}")
    only_failed = " --state failed" if batch.counts[State.FAILED] else ""
    output.note(f"See `shunter list --batch {views.short(batch.id)}{only_failed}`.")


def _counts(batch: BatchSummary) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in batch.counts.items() if count)
