"""backends, pause, resume, errors and usage."""

from typing import Annotated

import typer

from shunter.cli import output, views
from shunter.cli.options import AsJson, time_or_duration
from shunter.client.sync import Client
from shunter.model.fleet import BackendStatus
from shunter.text import preview

Backend = Annotated[str, typer.Argument(metavar="BACKEND")]
Since = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look, or an ISO time.")]


def backends(as_json: AsJson = False) -> None:
    """Show each backend's state, the reason for it, and when it reopens."""
    with Client() as client:
        statuses = client.backends()
    output.print_json(statuses) if as_json else _backend_table(statuses)


def pause(backend: Backend, as_json: AsJson = False) -> None:
    """Stop new attempts on a backend, across the fleet. Jobs skip it, or wait for it."""
    with Client() as client:
        status = client.pause(backend)
    output.print_json(status) if as_json else _backend_table([status])


def resume(backend: Backend, as_json: AsJson = False) -> None:
    """Open a paused or closed backend now."""
    with Client() as client:
        status = client.resume(backend)
    output.print_json(status) if as_json else _backend_table([status])


def _backend_table(statuses: list[BackendStatus]) -> None:
    rows = [
        (
            status.name,
            status.state,
            f"{status.running}/{status.max_concurrency}" if status.max_concurrency else status.running,
            status.waiting,
            output.moment(status.reopens_at),
            status.reason and f"{status.reason}: {preview(status.message or '')}",
        )
        for status in statuses
    ]
    output.table(("backend", "state", "running", "waiting", "reopens", "reason"), rows)


def errors(since: Since = "24h", as_json: AsJson = False) -> None:
    """Group failures by category and backend, with an example and what to do."""
    with Client() as client:
        groups = client.errors(since=time_or_duration(since) or 0)
    if as_json:
        output.print_json(groups)
    elif groups:
        rows = [
            (g.count, g.category, g.backend, views.short(g.example_job), f"{preview(g.example)}\n→ {g.hint}")
            for g in groups
        ]
        output.table(("count", "category", "backend", "job", "example and hint"), rows)
    else:
        output.note("No failures.")


def usage(
    by: Annotated[str, typer.Option(help="Any of backend, day and tag, with commas.")] = "day,backend",
    since: Since = "7d",
    as_json: AsJson = False,
) -> None:
    """Sum tokens and cost by backend, day or tag. Failed attempts count too."""
    groups = [name.strip() for name in by.split(",")]
    with Client() as client:
        rows = client.usage(since=time_or_duration(since) or 0, by=groups)
    if as_json:
        output.print_json(rows)
    elif rows:
        cells = [
            (
                *(getattr(row, name) for name in groups),
                row.attempts,
                f"{row.input_tokens:,}",
                f"{row.output_tokens:,}",
                None if row.cost_usd is None else f"${row.cost_usd:,.4f}",
            )
            for row in rows
        ]
        output.table((*groups, "attempts", "tokens in", "tokens out", "cost"), cells)
    else:
        output.note("No usage.")
