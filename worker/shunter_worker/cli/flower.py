from importlib.util import find_spec
from typing import Annotated

import typer

from shunter.errors import InvalidInput
from shunter.settings.loading import load_settings

FLOWER_PORT = 5555


def require_extra(extra: str, module: str, needed_by: str) -> None:
    if not find_spec(module):
        raise InvalidInput(
            f"{needed_by} needs the `{extra}` extra, which is not installed",
            hint=f"In Shunter's folder, run: pip install '.[{extra}]'",
            code="missing_extra",
        )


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
