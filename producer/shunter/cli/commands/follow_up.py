"""`shunter follow-up`."""

from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.commands.submit import Prompt, read_prompt
from shunter.cli.held_jobs import warn_if_held
from shunter.cli.job_flags import job_options
from shunter.cli.options import AsJson, JobId, including
from shunter.cli.session import open_session
from shunter.client.sync import Client
from shunter.submission.follow_up import REFUSED_OPTIONS


@including(job_options, without=REFUSED_OPTIONS)
def follow_up(
    job_id: JobId,
    prompt: Prompt = None,
    wait: Annotated[bool, typer.Option(help="With --no-wait, queue it and print its id.")] = True,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Continue an ended job's conversation and files, and print the answer. It inherits the job's options."""
    text = read_prompt(prompt)
    if not wait:
        _queue(job_id, text, options, as_json=as_json)
        return
    with open_session() as session:
        job = session.client.follow_up(job_id, text, **options)
        [job] = session.wait([job])
    views.conclude(job, as_json=as_json)


def _queue(job_id: str, text: str, options: dict[str, Any], *, as_json: bool) -> None:
    with Client() as client:
        job = client.follow_up(job_id, text, **options)
        if as_json:
            output.print_json(job)
        else:
            print(job.id)
        warn_if_held(client, [job])
