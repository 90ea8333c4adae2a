"""What a shell command that an agent started is doing now, as Linux shows it. Elsewhere nothing is found."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shunter_worker.process import tree

_QUOTING = re.compile(r"[\W_]+")
_LISTEN = "0A"  # a TCP state in /proc/net/tcp


class Activity(NamedTuple):
    """What a command's processes are doing, taken together."""

    listens: bool
    """One of them accepts TCP connections."""
    cpu_seconds: float
    """What they, and the children that they have waited for, have used so far."""


def activities(folder: Path, commands: Iterable[str]) -> dict[str, Activity]:
    """Those of the commands that are running in the folder, or below a process that is."""
    if not tree.LINUX:
        return {}
    family = tree.Family(tree.everyone())
    in_folder = [pid for pid in family.processes if _works_in(pid, folder)]
    command_lines = {process.pid: _unquoted(_read(process.pid, "cmdline")) for process in family.below(in_folder)}

    found = {}
    for command in commands:
        wanted = _unquoted(command)
        shells = [pid for pid, command_line in command_lines.items() if wanted and wanted in command_line]
        pids = [process.pid for process in family.below(shells)]
        if pids:
            found[command] = Activity(any(map(_listens, pids)), sum(map(_cpu_seconds, pids)))
    return found


def _unquoted(command: str) -> str:
    """Only its letters and digits, since each CLI wraps and quotes a command in its own way."""
    return _QUOTING.sub("", command)


def _works_in(pid: int, folder: Path) -> bool:
    try:
        return os.path.samefile(f"/proc/{pid}/cwd", folder)  # not by name, which a sandbox changes
    except OSError:
        return False


def _listens(pid: int) -> bool:
    # The process's own tables, since it may have a network namespace of its own.
    rows = [line.split() for table in ("net/tcp", "net/tcp6") for line in _read(pid, table).splitlines()]
    listening = {f"socket:[{row[9]}]" for row in rows if len(row) > 9 and row[3] == _LISTEN}
    return bool(listening & open_files(pid))


def open_files(pid: int) -> set[str]:
    """What the process has open, as /proc names it."""
    names = set()
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                names.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return names


def _cpu_seconds(pid: int) -> float:
    fields = _read(pid, "stat").rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # utime, stime, cutime and cstime in proc(5)


def _read(pid: int, name: str) -> str:
    """One of the process's files under /proc. It is empty if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""
