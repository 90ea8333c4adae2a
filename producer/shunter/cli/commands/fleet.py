"""`shunter backends`, `pause`, `resume`, `failures` and `errors`."""

from typing import Annotated

import typer

from shunter.cli import output, views
from shunter.cli.durations import time_or_duration
from shunter.cli.options import AsJson
from shunter.client.sync import Client
from shunter.model.fleet import BackendStatus, ErrorGroup
from shunter.model.triage import FailureGroup
from shunter.text import preview

Backend = Annotated[str, typer.Argument(metavar="BACKEND", help="A name that `shunter backends` shows.")]
Since = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look, or an ISO time.")]


def backends(as_json: AsJson = False) -> None:
    """Show each backend's state, the reason for it, and when it reopens."""
    with Client() as client:
        statuses = client.backends()
    if as_json:
        output.print_json(statuses)
    else:
        _backend_table(statuses)


def pause(backend: Backend, as_json: AsJson = False) -> None:
    """Stop new attempts on a backend, across the fleet. Jobs skip it, or wait for it."""
    with Client() as client:
        status = client.pause(backend)
    _show_backend(status, as_json)


def resume(
    backend: Backend,
    pause_only: Annotated[bool, typer.Option("--pause-only", help="Leave it closed, if it is also closed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open a paused or closed backend now."""
    with Client() as client:
        status = client.resume(backend, pause_only=pause_only)
    _show_backend(status, as_json)


def _show_backend(status: BackendStatus, as_json: bool) -> None:
    if as_json:
        output.print_json(status)
    else:
        _backend_table([status])


def _backend_table(statuses: list[BackendStatus]) -> None:
    output.table(("backend", "state", "running", "waiting", "reopens", "reason"), map(_backend_row, statuses))


def _backend_row(status: BackendStatus) -> tuple[object, ...]:
    running = str(status.running)
    if status.max_concurrency:
        running += f"/{status.max_concurrency}"
    reason = None
    if status.reason:
        reason = f"{status.reason}: {preview(status.message or '')}"
    if status.closure:
        reason = f"{reason}; also closed ({status.closure.reason}) until {output.moment(status.closure.reopens_at)}"
    elif status.members:
        reason = f"a pool of {', '.join(status.members)}"
    return status.name, status.state, running, status.waiting, output.moment(status.reopens_at), reason


def failures(since: Since = "2d", as_json: AsJson = False) -> None:
    """Group the unacknowledged failed jobs by the cause that ended them, with an example and what to do."""
    with Client() as client:
        groups = client.failures(since=time_or_duration(since) or 0)
    if as_json:
        output.print_json(groups)
    elif groups:
        output.table(("jobs", "failed as", "latest", "example and hint"), map(_failure_row, groups))
        output.note("`list`, `retry` and `acknowledge` take --failed-as, --no-acknowledged and --ended-since.")
    else:
        output.note("No unacknowledged failures.")


def _failure_row(group: FailureGroup) -> tuple[object, ...]:
    message = group.example.error.message if group.example.error else ""
    return group.count, group.failed_as, views.short(group.example.id), f"{preview(message)}\n→ {group.hint}"


def errors(since: Since = "24h", as_json: AsJson = False) -> None:
    """Group failed attempts by category and backend, with an example and what to do."""
    with Client() as client:
        groups = client.errors(since=time_or_duration(since) or 0)
    if as_json:
        output.print_json(groups)
    elif groups:
        output.table(("count", "category", "backend", "job", "example and hint"), map(_error_row, groups))
    else:
        output.note("No failures.")


def _error_row(group: ErrorGroup) -> tuple[object, ...]:
    example_and_hint = f"{preview(group.example)}\n→ {group.hint}"
    return group.count, group.category, group.backend, views.short(group.example_job), example_and_hint
