"""`shunter schedule` and its subcommands."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.commands.submit import Prompt, read_prompt
from shunter.cli.durations import seconds
from shunter.cli.held_jobs import warn_if_held
from shunter.cli.job_flags import job_options
from shunter.cli.options import AsJson, including
from shunter.client.sync import Client
from shunter.errors import InvalidInput
from shunter.model.schedule import Schedule
from shunter.scheduling.request import REFUSED_OPTIONS, ScheduleRequest
from shunter.text import preview, span

subcommands = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


def _flag(name: str, metavar: str) -> Any:
    return typer.Option(metavar=metavar, help=ScheduleRequest.model_fields[name].description, rich_help_panel="When")


@subcommands.callback(invoke_without_command=True)
def schedule(context: typer.Context, as_json: AsJson = False) -> None:
    """Submit a job at set times. With no subcommand, list the schedules."""
    if context.invoked_subcommand is None:
        list_schedules(as_json)
    elif as_json:
        raise InvalidInput(f"--json goes after `{context.invoked_subcommand}`")


@subcommands.command()
@including(job_options, without=REFUSED_OPTIONS)
def add(
    name: Name,
    prompt: Prompt = None,
    cron: Annotated[str | None, _flag("cron", "EXPRESSION")] = None,
    timezone: Annotated[str | None, _flag("timezone", "ZONE")] = None,
    every: Annotated[str | None, _flag("every", "DURATION")] = None,
    skipped_hour: Annotated[str | None, _flag("skipped_hour", "RULE")] = None,
    repeated_hour: Annotated[str | None, _flag("repeated_hour", "RULE")] = None,
    overlap: Annotated[str | None, _flag("overlap", "RULE")] = None,
    missed: Annotated[str | None, _flag("missed", "RULE")] = None,
    grace: Annotated[str | None, _flag("grace", "DURATION")] = None,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Store a schedule, or replace the one of that name. The other options are those of its jobs."""
    options |= {
        "cron": cron,
        "timezone": timezone,
        "every": seconds(every),
        "skipped_hour": skipped_hour,
        "repeated_hour": repeated_hour,
        "overlap": overlap,
        "missed": missed,
        "grace": seconds(grace),
    }
    with Client() as client:
        _report(client.schedule(name, read_prompt(prompt), **options), as_json)


@subcommands.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules, with their next and last runs."""
    with Client() as client:
        schedules = client.schedules()
    if as_json:
        output.print_json(schedules)
    elif schedules:
        output.table(("name", "when", "next run", "last run", "skipped", "prompt"), map(_row, schedules))
        _warn_about(schedules)
    else:
        output.note("No schedules. Store one with `shunter schedule add`.")


@subcommands.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a schedule's rules, its runs and its job."""
    with Client() as client:
        found = client.get_schedule(name)
    if as_json:
        output.print_json(found)
        return
    for label, value in _facts(found):
        output.say(f"{label + ':':<15}{value or '-'}")
    _warn_about([found])


@subcommands.command()
def pause(name: Name, as_json: AsJson = False) -> None:
    """Stop a schedule's ticks. The jobs that it has made go on."""
    with Client() as client:
        _report(client.pause_schedule(name), as_json)


@subcommands.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Go on with a paused schedule's next tick."""
    with Client() as client:
        resumed = client.resume_schedule(name)
    _report(resumed, as_json)
    _warn_about([resumed])


@subcommands.command()
def run(name: Name, as_json: AsJson = False) -> None:
    """Queue a schedule's job now, and print its id. Its ticks do not move."""
    with Client() as client:
        job = client.run_schedule(name)
        if as_json:
            output.print_json(job)
        else:
            print(job.id)
        warn_if_held(client, [job])


@subcommands.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Remove a schedule. The jobs that it has made go on."""
    with Client() as client:
        removed = client.unschedule(name)
    if as_json:
        output.print_json(removed)
    else:
        output.say(f"Removed {removed.name}.")


def _report(changed: Schedule, as_json: bool) -> None:
    if as_json:
        output.print_json(changed)
    elif changed.paused:
        output.say(f"{changed.name} is {_next_run(changed)}.")
    else:
        output.say(f"{changed.name} next runs at {_next_run(changed)}.")


def _warn_about(schedules: list[Schedule]) -> None:
    for listed in schedules:
        if listed.error:
            output.note(f"{listed.name} fails since {output.moment(listed.error.since)}: {listed.error.message}", "red")
    for warning in {warning for listed in schedules for warning in listed.warnings}:
        output.note(f"warning: {warning}", "yellow")


def _row(listed: Schedule) -> tuple[str, ...]:
    prompt = preview(listed.prompt_preview, 60)
    return listed.name, _when(listed), _next_run(listed), _last_run(listed), _skipped(listed), prompt


def _facts(found: Schedule) -> Iterator[tuple[str, object]]:
    yield "name", found.name
    yield "when", _when(found)
    if found.cron:
        yield "skipped hour", found.skipped_hour
        yield "repeated hour", found.repeated_hour
    yield "overlap", found.overlap
    yield "missed", f"{found.missed}, after {span(found.grace)}"
    yield "next run", _next_run(found)
    yield "last run", _last_run(found)
    yield "runs", found.runs
    yield "skipped", _skipped(found)
    yield "last skipped", output.moment(found.skipped.latest)
    options = dict(found.request or {})
    prompt = options.pop("prompt")
    yield "options", preview(json.dumps(options, ensure_ascii=False), 500)
    yield "prompt", prompt


def _when(listed: Schedule) -> str:
    if listed.every is not None:
        return f"every {span(listed.every)}"
    return f"{listed.cron} ({listed.timezone})"


def _next_run(listed: Schedule) -> str:
    if listed.paused:
        return f"paused by {listed.paused_by}"
    return output.moment(listed.next_run_at)


def _last_run(listed: Schedule) -> str:
    last = listed.last_run
    if last is None:
        return ""
    return f"{views.short(last.job_id)} {last.state or 'removed'}, {output.moment(last.at)}"


def _skipped(listed: Schedule) -> str:
    counts = listed.skipped.model_dump(exclude={"latest"})
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
