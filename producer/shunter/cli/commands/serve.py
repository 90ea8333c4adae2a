"""`shunter serve`."""

from typing import Annotated

import typer

from shunter.settings.installation import missing_part
from shunter.settings.loading import load_settings


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
    host: Annotated[str, typer.Option(help="Anything but loopback needs a token: SHUNTER_API_TOKEN.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API, the dashboard and the metrics until stopped."""
    try:
        from shunter.http import server
    except ModuleNotFoundError as error:
        raise missing_part(error, "shunter serve") or error from None
    server.serve(load_settings(), host, port)
