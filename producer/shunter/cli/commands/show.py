"""`shunter show` and `shunter logs`."""

import sys
from itertools import groupby
from typing import Annotated

import typer

from shunter.cli import output, views
from shunter.cli.options import AsJson, JobId
from shunter.cli.step_view import StepPrinter
from shunter.client.sync import Client
from shunter.errors import Conflict, InvalidInput
from shunter.model.attempt import check_attempt
from shunter.model.given_prompt import GivenPrompt
from shunter.model.job import Job
from shunter.text import printable

AttemptNumber = Annotated[int | None, typer.Option("--attempt", metavar="N", help="Take attempt N's partial patch.")]


def show(
    job_id: JobId,
    patch: Annotated[bool, typer.Option("--patch", help="Print only the patch, for `git apply`.")] = False,
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Print only what the agent was told; with --attempt, that attempt's.")
    ] = False,
    attempt: AttemptNumber = None,
    as_json: AsJson = False,
) -> None:
    """Show a job: its state, attempts, history and answer."""
    if patch and prompt:
        raise InvalidInput("Give --patch or --prompt, not both")
    with Client() as client:
        if prompt:
            _print_given_prompt(client.given_prompt(job_id, attempt), as_json=as_json)
            return
        job = client.get(job_id)
    if as_json:
        output.print_json(job)
    elif patch or attempt is not None:
        _print_patch(job, attempt)
    else:
        views.job_page(job)


def _print_given_prompt(given: GivenPrompt, *, as_json: bool) -> None:
    if as_json:
        output.print_json(given)
        return
    if given.instructions:
        output.note(f"--- added to the system prompt ---\n{given.instructions}")
    output.note(f"--- told to attempt {given.attempt} ---")
    output.verbatim(given.text)


def _print_patch(job: Job, attempt: int | None) -> None:
    """A job with no result may still have left work worth having, so its newest partial patch stands in."""
    if attempt is None and not job.result:
        attempt = max((each.number for each in job.attempts if each.patch), default=None)
        if attempt is not None:
            output.note(f"The job is {job.state}. This is the partial patch of attempt {attempt}.", "yellow")
    output.verbatim(patch_of(job, attempt))


def patch_of(job: Job, attempt: int | None) -> str:
    """The partial patch of a failed attempt, or else the job's own. Raises `Conflict`, saying why, if there is none."""
    if attempt is not None:
        check_attempt(job.id, attempt, len(job.attempts))

    if attempt is not None and (job.attempts[attempt - 1].error or job.attempts[attempt - 1].patch):
        patch = job.attempts[attempt - 1].patch
        why_none = f"attempt {attempt} changed nothing"
    elif job.result:
        patch = job.result.patch
        why_none = "it changed nothing"
    else:
        patch = None
        why_none = f"it is {job.state}"

    if patch:
        return patch
    if not job.repo:
        why_none = "it names no repository"
    raise Conflict(f"Job {job.id} has no patch: {why_none}")


def logs(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    readable: Annotated[bool, typer.Option("--readable", help="Print what they said and did, step by step.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Print their output as it came. This is the default.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what a job's agents printed, with secrets redacted."""
    if readable and raw:
        raise InvalidInput("Give --readable or --raw, not both")
    with Client() as client:
        if readable:
            _print_steps(client, job_id, follow=follow, as_json=as_json)
            return
        chunks = client.logs(job_id, follow=follow)
        if as_json:
            output.print_json(list(chunks))
            return
        attempt = 0
        for chunk in chunks:
            if chunk.attempt != attempt:
                attempt = chunk.attempt
                backend = _backend_of(client, job_id, attempt)
                output.note(f"--- attempt {attempt} on {backend} ---")
            if chunk.omitted_bytes:
                print(f"\n[{chunk.omitted_bytes:,} bytes omitted]")
            sys.stdout.write(printable(chunk.text))
            sys.stdout.flush()


def _print_steps(client: Client, job_id: str, *, follow: bool, as_json: bool) -> None:
    steps = client.steps(job_id, follow=follow)
    if as_json:
        output.print_json_list(steps)
        return
    printer = StepPrinter(output.say)
    for attempt, its_steps in groupby(steps, key=lambda step: step.attempt):
        output.note(f"--- attempt {attempt} on {_backend_of(client, job_id, attempt)} ---")
        for step in its_steps:
            printer.show(step)
        printer.end_attempt()


def _backend_of(client: Client, job_id: str, attempt: int) -> str | None:
    """The summary knows the latest attempt's, which spares reading the job's bulk."""
    summary = client.summary(job_id)
    if attempt == summary.attempt_count:
        return summary.backend
    return client.get(job_id).attempts[attempt - 1].backend
