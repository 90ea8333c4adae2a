"""Finding out whether the sandbox works here, by running something in one."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shunter.settings.sections import Settings
from shunter_worker.process import Bounds, Command, Exit, Progress, Stream, Supervisor
from shunter_worker.sandbox.gateway.rules import Rules
from shunter_worker.sandbox.plan import Plan
from shunter_worker.sandbox.run import Sandboxes, SandboxUnavailable, find_bwrap

_SECONDS = 30
_OUTPUT_BYTES = 65536
# With the shell alone: it can write in its own folder, and cannot see the file that it is told of.
_TRIAL = 'echo made > /workspace/trial && test ! -e "$1"'


def problem_with(settings: Settings) -> str | None:
    """Why the sandbox does not work on this host, with the remedy. None if it works."""
    try:
        find_bwrap()  # before a guardian is started for nothing
        with tempfile.NamedTemporaryFile() as canary:
            exit, printed = run_once(settings, ["/bin/sh", "-c", _TRIAL, "sh", canary.name], {"PATH": os.defpath})
    except SandboxUnavailable as error:
        return f"{error}. {error.remedy}"
    except OSError as error:
        return f"A trial in the sandbox could not be made: {error}"
    if exit.succeeded:
        return None
    cause = printed or exit.detail or "it can see the host's temporary files. Correct mounts under [sandbox]."
    return f"A trial in the sandbox failed: {cause}"


def run_once(settings: Settings, argv: Sequence[str], env: Mapping[str, str]) -> tuple[Exit, str]:
    """Runs a command in an empty folder with no network, and returns what it printed. Raises `SandboxUnavailable`."""
    output = _Output()
    with tempfile.TemporaryDirectory() as name, Supervisor() as supervisor:
        folder = Path(name).resolve()
        command = Command(argv, env, folder / "work")
        bounds = Bounds(_SECONDS, output_bytes=_OUTPUT_BYTES)
        outcome = Sandboxes(settings, supervisor).run(command, bounds, output, Plan(Rules()), folder)
    return outcome.exit, output.data.decode(errors="replace").strip()


@dataclass
class _Output:
    data: bytearray = field(default_factory=bytearray)

    def feed(self, stream: Stream, data: bytes) -> None:
        self.data += data

    def poll(self) -> Progress:
        return "running"
