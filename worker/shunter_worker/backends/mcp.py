"""A backend's MCP servers, in a form that any CLI can be given without a secret in its arguments."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from shunter_worker.backends.base import AgentRequest

SHELL = "/bin/sh"


@dataclass(frozen=True)
class Server:
    """It has either a `script` or a `url`."""

    name: str
    """As in settings."""
    script: str | None = None
    """The path, as the CLI sees it, of a file for `SHELL` that sets the server's variables and starts it."""
    url: str | None = None
    """Where it is called."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """For `url`."""


def servers_for(request: AgentRequest) -> list[Server]:
    """Writes the scripts under `request.scratch`."""
    servers = []
    for name, settings in request.backend.mcp_servers.items():
        if settings.url:
            servers.append(Server(name, url=settings.url, headers=settings.all_headers(os.environ)))
            continue
        lines = [f"export {key}={shlex.quote(value)}" for key, value in settings.variables(os.environ).items()]
        lines.append(f"exec {shlex.join(settings.argv)}\n")
        script = f"mcp-{name}.sh"
        write_private(request.scratch / script, "\n".join(lines))
        servers.append(Server(name, script=str(request.seen_scratch / script)))
    return servers


def write_private(path: Path, text: str) -> None:
    """Makes a file that only the worker's user can read, in place of any file or link that is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(os.fsencode(text))
