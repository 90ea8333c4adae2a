"""worker: runs jobs, or says whether this host has a worker that does."""

import socket
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from shunter.cli import output
from shunter.client.sync import Client
from shunter.errors import InvalidInput, ShunterError, describe
from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings

Concurrency = Annotated[int | None, typer.Option("--concurrency", "-c", min=1, help="How many agents run at once.")]
Queues = Annotated[list[str] | None, typer.Option("--queue", "--queues", "-Q", help="A queue to serve. Repeatable.")]
Check = Annotated[bool, typer.Option("--check", help="Start nothing. Exit 0 if this host has a live worker, else 1.")]


def worker_settings(concurrency: int | None, queues: list[str] | None) -> Settings:
    """The settings, with these flags in place of their values. The flags are validated as settings are."""
    given: dict[str, Any] = {}
    if concurrency:
        given["concurrency"] = concurrency
    queue_list = ",".join(queues or ())  # each flag may be a list itself
    if queue_list:
        given["queues"] = queue_list
    try:
        checked = Settings.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(f"Invalid option: {describe(error)}") from None
    return load_settings().model_copy(update={name: getattr(checked, name) for name in given})


def worker(concurrency: Concurrency = None, queues: Queues = None, check: Check = False) -> None:
    """Run jobs until stopped. SIGTERM or Ctrl-C drains; a second one hands running jobs back at once."""
    if check:
        _check_health()
        return
    from shunter_worker.worker import Worker

    Worker(worker_settings(concurrency, queues)).serve()


def _check_health() -> None:
    """A worker counts for one lease after it last reported. Exit 3, for no Redis, says nothing about the worker."""
    host = socket.gethostname()
    with Client() as client:
        here = [info for info in client.workers() if info.name.endswith(f"@{host}") and not info.private]
    if not here:
        raise ShunterError(f"No live worker on {host}")
    for info in here:
        line = f"{info.name}: {info.running} of {info.concurrency} slots busy"
        if info.draining:
            line += ", draining"
        output.say(line)
