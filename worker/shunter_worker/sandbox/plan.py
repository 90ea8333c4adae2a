"""What one sandbox holds, and how paths outside it appear inside."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shunter_worker.sandbox.gateway.rules import Rules

WORKSPACE = Path("/workspace")
"""The checkout, at one path on every host, so that a session or a virtual environment can move between attempts."""
HOME = Path("/home/agent")
SCRATCH = Path("/run/shunter/scratch")
"""An adapter's own files, such as a schema."""


@dataclass(frozen=True)
class Mount:
    """A file or a folder of the host that a sandbox shows."""

    outside: Path
    inside: Path
    writable: bool = False

    @classmethod
    def in_place(cls, path: Path) -> "Mount":
        """Read-only, at the path that it has on the host."""
        return cls(path, path)


@dataclass(frozen=True)
class Plan:
    """One sandbox. Its command's folder is its WORKSPACE."""

    rules: Rules
    """Where its gateway leads."""
    writable: bool = True
    """Whether the command may change its folder."""
    home: Path | None = None
    """The folder that is its HOME. If None, an empty one that goes with it."""
    scratch: Path | None = None
    """The folder that is its SCRATCH."""
    mounts: Sequence[Mount] = ()
    """Beside the system's folders, those of settings, and the installation of its program."""
    tools: Sequence[Sequence[str]] = ()
    """Other commands that must work inside, such as the repository's tests."""


def seen_inside(text: str, mounts: Sequence[Mount]) -> str:
    """An argument or a variable, with each of these mounts' paths as the sandbox has it."""
    for mount in mounts:
        whole_path = re.escape(str(mount.outside)) + r"(?![\w.-])"
        text = re.sub(whole_path, str(mount.inside), text)
    return text
