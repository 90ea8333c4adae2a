"""`shunter serve`."""

from typing import Annotated

import typer

from shunter.errors import InvalidInput
from shunter.settings.loading import load_settings

# What the web extra installs. Any other missing module is a fault, and must not pass for a missing extra.
_WEB_MODULES = ("fastapi", "jinja2", "prometheus_client", "python_multipart", "starlette", "uvicorn")


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
    host: Annotated[str, typer.Option(help="Anything but loopback needs a token: SHUNTER_API_TOKEN.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API, the dashboard and the metrics until stopped."""
    try:
        from shunter.http import server
    except ModuleNotFoundError as error:
        package, _, _ = (error.name or "").partition(".")
        if package not in _WEB_MODULES:
            raise
        message = f"`shunter serve` needs the web extra: {error.name} is not installed"
        raise InvalidInput(message, hint="Install 'shunter[web]'.", code="missing_extra") from None
    server.serve(load_settings(), host, port)
