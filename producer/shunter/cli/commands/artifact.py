"""`shunter artifact`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli import output
from shunter.cli.options import AsJson, JobId
from shunter.client.sync import Client
from shunter.errors import Conflict, InvalidInput


def artifact(
    job_id: JobId,
    path: Annotated[str | None, typer.Argument(help="The file to print. With none, they are listed.")] = None,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Save it, or all of them, in this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, print or save the files that a job kept."""
    with Client() as client:
        job = client.get(job_id)
        if path is not None and to is None:
            _print(client.artifact(job.id, path))
            return
        if job.result is None:
            raise Conflict(f"Job {job.id} has no artifacts: it is {job.state}")
        paths = job.result.artifacts if path is None else (path,)
        if to is not None:
            for each in paths:
                _save(client.artifact(job.id, each), to, each)
    if as_json:
        output.print_json(paths)
    elif paths:
        output.say("\n".join(paths))
    else:
        output.note("The job kept no files.", "yellow")


def _print(content: bytes) -> None:
    if sys.stdout.isatty():
        output.verbatim(content.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(content)


def _save(content: bytes, folder: Path, path: str) -> None:
    target = folder.resolve() / path
    try:
        if target.resolve() != target or not target.is_relative_to(folder.resolve()):
            raise InvalidInput(f"{target} is reached through a link, so it was not written")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"Cannot write {target}: {error.strerror}") from None
