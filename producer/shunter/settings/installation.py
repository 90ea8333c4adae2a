"""Which distribution this package came in, and what to install for a part that is missing."""

import importlib.util

from shunter.errors import InvalidInput

WORKER_PACKAGE = "shunter_worker"

# What the extras install. Any other missing module is a fault, and must not pass for a missing extra.
_MODULES_BY_EXTRA = {
    "cli": ("markdown_it", "prompt_toolkit", "rich", "structlog", "typer", "yaml"),
    "web": (
        *("fastapi", "itsdangerous", "jinja2", "markupsafe", "prometheus_client"),
        *("python_multipart", "starlette", "uvicorn"),
    ),
}


def has_worker() -> bool:
    """False if only the client is installed."""
    return importlib.util.find_spec(WORKER_PACKAGE) is not None


def distribution() -> str:
    """The name under which this package was installed."""
    return "shunter" if has_worker() else "shunter-client"


def missing_part(error: ModuleNotFoundError, command: str) -> InvalidInput | None:
    """The refusal of a command that could not import an optional part. None if the module is no such part."""
    package, _, _ = (error.name or "").partition(".")
    if package == WORKER_PACKAGE:
        return InvalidInput(
            f"`{command}` needs the worker, and only shunter-client is installed",
            hint="Install 'shunter' in its place. The client alone only uses a fleet, at SHUNTER_REDIS_URL.",
            code="missing_extra",
        )
    for extra, modules in _MODULES_BY_EXTRA.items():
        if package in modules:
            message = f"`{command}` needs the {extra} extra: {error.name} is not installed"
            return InvalidInput(message, hint=f"Install '{distribution()}[{extra}]'.", code="missing_extra")
    return None
