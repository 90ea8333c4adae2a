"""Finding the processes that belong to a run.

On Linux the guardian adopts every orphan below it, so none can leave its tree. To tell whose orphan it is, each run
has a mark: a huge soft RLIMIT_RSS. Linux does not enforce that limit, shows it in /proc/PID/stat, and hands it down
through fork, exec, setsid and a cleared environment. Elsewhere there are only process groups and parent links.
"""

import os
import resource
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

LINUX = sys.platform == "linux"
MARKS_PER_GUARDIAN = 1 << 28
_PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    """One process, as the system listed it."""

    pid: int
    parent: int
    group: int
    session: int
    zombie: bool
    """It has exited, and waits only to be reaped."""
    start_ticks: int = 0
    """When it started, in clock ticks since boot. Linux only."""
    mark: int = 0
    """Its soft RLIMIT_RSS, which is its run's mark unless it has changed that. Linux only."""


def new_marks() -> range:
    """Marks that no other process on this host carries."""
    first = (1 << 62) + int.from_bytes(os.urandom(4)) * MARKS_PER_GUARDIAN
    return range(first, first + MARKS_PER_GUARDIAN)


@contextmanager
def marking(mark: int) -> Iterator[None]:
    """Mark the processes started meanwhile, unless the host has a hard limit that forbids it."""
    before = resource.getrlimit(resource.RLIMIT_RSS)
    if LINUX:
        with suppress(OSError, ValueError, OverflowError):
            resource.setrlimit(resource.RLIMIT_RSS, (mark, before[1]))
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_RSS, before)


def adopt_orphans() -> None:
    """On Linux, become the parent of every process below this one whose own parent exits."""
    if LINUX:
        import ctypes

        on = ctypes.c_ulong(1)
        unused = ctypes.c_ulong(0)
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, on, unused, unused, unused):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children() -> list[int]:
    """This single-threaded Linux process's children, with those that have exited but are not yet reaped."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0) as listing:
            return [int(pid) for pid in listing.read().split()]
    except FileNotFoundError:  # an optional kernel feature
        return [pid for pid in _pids() if _is_child(pid)]


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def describe(pids: Iterable[int]) -> list[Process]:
    """Those of these Linux processes that still exist."""
    found = []
    for pid in pids:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            # The fields that follow the program's name, which may itself hold spaces and brackets. See proc(5).
            fields = stat.read(4096).rpartition(b")")[2].split()
            process = Process(
                pid=pid,
                parent=int(fields[1]),
                group=int(fields[2]),
                session=int(fields[3]),
                zombie=fields[0] == b"Z",
                start_ticks=int(fields[19]),
                mark=int(fields[22]),
            )
            found.append(process)
    return found


def everyone() -> list[Process]:
    """Every process on the host that this one can see."""
    if LINUX:
        return describe(_pids())
    try:
        listing = subprocess.run(["/bin/ps", "-Ao", "pid=,ppid=,pgid=,state="], capture_output=True).stdout
    except OSError:
        return []
    processes = []
    for line in listing.splitlines():
        pid, parent, group, state = line.split()[:4]
        # ps has no portable session column; a run's first process leads both its session and its group.
        processes.append(Process(int(pid), int(parent), int(group), session=int(group), zombie=state.startswith(b"Z")))
    return processes


class Family:
    """Parent links among some processes, at one moment."""

    def __init__(self, processes: Iterable[Process]) -> None:
        self.processes = {process.pid: process for process in processes}
        self._children: dict[int, list[int]] = defaultdict(list)
        for process in self.processes.values():
            self._children[process.parent].append(process.pid)

    def below(self, roots: Iterable[int]) -> list[Process]:
        """The roots and all their descendants."""
        found: dict[int, Process] = {}
        pending = list(roots)
        while pending:
            pid = pending.pop()
            if pid in self.processes and pid not in found:
                found[pid] = self.processes[pid]
                pending += self._children[pid]
        return list(found.values())


def send(pid: int, number: int) -> bool:
    """Signal a process, or a group if `pid` is negative. False if it is gone, or not ours to signal."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def can_signal(pid: int) -> bool:
    """Whether the process, or the group if `pid` is negative, exists and is ours to signal."""
    return send(pid, 0)


def kill(processes: Collection[Process]) -> None:
    """Send SIGKILL to the processes and their groups."""
    # Groups first: that also reaches children forked since the processes were listed.
    groups = {process.group for process in processes if process.group > 1}
    groups.discard(os.getpgrp())
    for group in groups:
        send(-group, signal.SIGKILL)
    for process in processes:
        send(process.pid, signal.SIGKILL)
