from typing import Annotated, Any

import typer
from pydantic import ValidationError

from shunter.config import load_settings
from shunter.errors import InvalidInput, describe
from shunter.settings import Settings

Concurrency = Annotated[int | None, typer.Option("--concurrency", "-c", min=1, help="How many agents run at once.")]
Queues = Annotated[list[str] | None, typer.Option("--queue", "--queues", "-Q", help="A queue to serve. Repeatable.")]


def worker_settings(concurrency: int | None, queues: list[str] | None) -> Settings:
    given: dict[str, Any] = {"concurrency": concurrency, "queues": queues and ",".join(queues)}
    given = {name: value for name, value in given.items() if value}
    try:
        checked = Settings.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(f"Invalid option: {describe(error)}") from None
    return load_settings().model_copy(update={name: getattr(checked, name) for name in given})


def worker(concurrency: Concurrency = None, queues: Queues = None) -> None:
    """Run jobs until stopped. SIGTERM or Ctrl-C drains; a second one hands running jobs back at once."""
    from shunter_worker.worker import Worker

    Worker(worker_settings(concurrency, queues)).serve()
