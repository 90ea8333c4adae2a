"""`[sandbox]`: what confines an agent."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from shunter.settings.hosts import check_networks
from shunter.settings.values import (
    MIB,
    Count,
    Hosts,
    Names,
    Section,
    split_at_commas,
)

_SANDBOXS_OWN = ("/", "/tmp", "/var/tmp", "/run", "/home", "/home/agent", "/etc")


def _check_mount(path: Path) -> Path:
    path = Path(os.path.normpath(os.path.expanduser(path)))
    if not path.is_absolute():
        raise ValueError("a mount needs an absolute path")
    if str(path) in _SANDBOXS_OWN or path.parts[1:2] in (("proc",), ("dev",), ("workspace",)):
        raise ValueError(f"a sandbox has a {path} of its own")
    return path


class SandboxSettings(Section):
    """`[sandbox]`: what confines an agent."""

    mode: Literal["off", "bubblewrap", "container"] = "off"
    """`off` leaves it to each CLI's own sandbox and approvals. `bubblewrap` gives set-up, agent and verify a sandbox
    each. `container` declares that the worker's own container is the boundary, and lifts the CLIs' restrictions."""
    mounts: Annotated[tuple[Annotated[Path, AfterValidator(_check_mount)], ...], BeforeValidator(split_at_commas)] = ()
    """Shown read-only at the same paths, beside the system's folders and the CLI's own."""
    hosts: Hosts = ()
    """What every agent and verify may reach, beside the backend's provider. Each is also a way for data to leave."""
    private_networks: Annotated[Names, AfterValidator(check_networks)] = ()
    """Networks such as 10.0.0.0/8 that a listed name may resolve to. Without them, only public addresses count."""
    memory_bytes: Count = 8192 * MIB
    """For all the processes of one sandbox. Too low fails builds; too high lets one job starve the others."""
    processes: Annotated[int, Field(gt=0, le=1_000_000)] = 2048
    """Processes and threads at once in one sandbox. A CLI alone has some dozens of threads."""
    disk_bytes: Annotated[int, Field(gt=0, lt=2**62)] = 20 * 1024 * MIB
    """The files that one sandbox makes or changes, in its checkout, its home and its /tmp."""
