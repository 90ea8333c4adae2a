"""`shunter run`, `submit` and `wait`."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.durations import seconds
from shunter.cli.held_jobs import warn_if_held
from shunter.cli.job_flags import job_options
from shunter.cli.options import AsJson, JobId, including, read_stdin
from shunter.cli.session import open_session
from shunter.client.sync import Client
from shunter.errors import InvalidInput, ShunterError
from shunter.model.job import Job
from shunter.submission.batch import InvalidBatch

if TYPE_CHECKING:
    from shunter.cli.job_files import Row

Prompt = Annotated[str | None, typer.Argument(metavar="PROMPT", help="Read from standard input if absent or `-`.")]


def read_prompt(given: str | None) -> str:
    """The argument, or standard input if it is absent or `-`."""
    if given is None or given == "-":
        return read_stdin("prompt")
    return given


@including(job_options)
def run(prompt: Prompt = None, as_json: AsJson = False, *, options: dict[str, Any]) -> None:
    """Run one job and print its answer. Ctrl-C cancels it."""
    text = read_prompt(prompt)
    with open_session() as session:
        options["repo"] = session.repo(options.get("repo"), options.get("ref"))
        job = session.client.submit(text, **options)
        [job] = session.wait([job])
    views.conclude(job, as_json=as_json)


@including(job_options)
def submit(
    prompt: Prompt = None,
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="JOBS", help="JSON Lines, JSON, YAML, CSV, or a folder of Markdown prompts; `-` is standard input."
        ),
    ] = None,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Queue a job, or a file of jobs, and print the ids. With a file, the options are defaults for its jobs."""
    if file and prompt is not None:
        raise InvalidInput("Give a prompt or --file, not both")
    with Client() as client:
        jobs = _submit_file(client, file, options) if file else [client.submit(read_prompt(prompt), **options)]
        if as_json:
            output.print_json(jobs if file else jobs[0])
        else:
            print("\n".join(job.id for job in jobs))
        if file and jobs and sys.stderr.isatty():
            output.note(f"To wait for them: `shunter batch {views.short(jobs[-1].batch or '')} --wait`.")
        warn_if_held(client, jobs)


def _submit_file(client: Client, file: Path, defaults: dict[str, Any]) -> list[Job]:
    from shunter.cli.job_files import read_jobs  # on use, since it loads YAML

    rows = read_jobs(file, client.settings.limits)
    items: list[Any] = [row.job for row in rows]

    try:
        with _stoppable(rows) as count_stored, output.progress_bar("Submitting", len(items)) as advance_bar:

            def on_chunk_stored(size: int) -> None:
                advance_bar(size)
                count_stored(size)

            return client.submit_many(items, progress=on_chunk_stored, batch_name=file.name, **defaults)
    except InvalidBatch as error:
        # The client counts jobs, and the file has places of its own.
        faults = {rows[number - 1].place: cause for number, cause in error.faults.items()}
        raise InvalidBatch(faults, rows[0].noun) from None


@contextmanager
def _stoppable(rows: Sequence["Row"]) -> Iterator[Callable[[int], None]]:
    """Counts stored jobs. Once there are some, Ctrl-C waits for the chunk in flight, so that the count is exact."""
    stored = 0
    stop_requested = False
    usual_handler = signal.getsignal(signal.SIGINT)

    def request_stop(*_: object) -> None:
        nonlocal stop_requested
        stop_requested = True
        signal.signal(signal.SIGINT, usual_handler)  # a second Ctrl-C does not wait

    def count_stored(size: int) -> None:
        nonlocal stored
        if stored == 0 and usual_handler is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, request_stop)
        stored += size
        if stop_requested and stored < len(rows):
            raise _Stopped

    try:
        yield count_stored
    except _Stopped:
        rest = f"{rows[stored].noun} {rows[stored].place}"
        output.note(f"Interrupted. The first {stored} jobs are stored and will run; from {rest} on, none is.", "")
        raise
    except KeyboardInterrupt:
        output.note(f"Interrupted. {stored} jobs are stored, and the next few may be: see `shunter list`.", "")
        raise
    finally:
        signal.signal(signal.SIGINT, usual_handler)


class _Stopped(KeyboardInterrupt):
    """Ctrl-C, taken between two chunks."""


def wait(
    job_id: JobId,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Then exit with 124; the job goes on.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for a job to end, and print its answer. Ctrl-C leaves the job alone."""
    timeout_seconds = seconds(timeout)
    try:
        with open_session() as session:
            job = session.client.get(job_id)
            [job] = session.wait([job], cancel=False, timeout=timeout_seconds)
    except TimeoutError as error:
        output.refuse(ShunterError(f"{error} after {timeout}", code="wait_timeout"), as_json=as_json)
        raise typer.Exit(output.TIMED_OUT) from None
    views.conclude(job, as_json=as_json)
