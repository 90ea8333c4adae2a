"""up: a whole installation on this machine, under one command."""

from typing import Annotated

import typer

from shunter_worker.cli.extras import require_extra
from shunter_worker.cli.flower import FLOWER_PORT
from shunter_worker.cli.worker import Concurrency, Queues, worker_settings


def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the API and the dashboard.")] = 8080,
    flower_port: Annotated[int, typer.Option(min=1, max=65535, help="Flower's port.")] = FLOWER_PORT,
    flower: Annotated[bool, typer.Option(help="Whether to start Flower.")] = True,
    concurrency: Concurrency = None,
    queues: Queues = None,
) -> None:
    """Run Redis, a worker, the API and Flower on this machine. Ctrl-C drains the worker and stops them all."""
    require_extra("web", "uvicorn", "`shunter up`")
    if flower:
        require_extra("flower", "flower", "`shunter up` without --no-flower")
    from shunter_worker.local.up import run_stack

    run_stack(worker_settings(concurrency, queues), port, flower_port if flower else None)
