"""flower: Celery's monitor, which is an optional extra and so is imported only when it is asked for."""

from typing import Annotated

import typer

from shunter.settings.loading import load_settings
from shunter_worker.cli.extras import require_extra

FLOWER_PORT = 5555
"""The port that Flower has by default everywhere."""


def flower(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = FLOWER_PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, set flower_auth.")
    ] = "127.0.0.1",
) -> None:
    """Serve Flower, Celery's monitor. Terminating a task there cancels its job."""
    require_extra("flower", "flower", "`shunter flower`")
    from shunter_worker.flower.server import serve

    serve(load_settings(), host, port)
