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
    pid: int
    parent: int
    group: int
    session: int
    zombie: bool
    start_ticks: int = 0
    mark: int = 0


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
    if LINUX:
        import ctypes

        on, unused = ctypes.c_ulong(1), ctypes.c_ulong(0)
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, on, unused, unused, unused):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children() -> list[int]:
    """This single-threaded Linux process's children, with those that have exited but are not yet reaped."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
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
            fields = stat.read(4096).rpartition(b")")[2].split()
            parent, group, session, start_ticks, mark = (int(fields[index]) for index in (1, 2, 3, 19, 22))
            found.append(Process(pid, parent, group, session, fields[0] == b"Z", start_ticks, mark))
    return found


def everyone() -> list[Process]:
    if LINUX:
        return describe(_pids())
    try:
        listing = subprocess.run(["/bin/ps", "-Ao", "pid=,ppid=,pgid=,state="], capture_output=True).stdout
    except OSError:
        return []
    rows = (line.split() for line in listing.splitlines())
    # ps has no portable session column; a run's first process leads both its session and its group.
    return [Process(int(row[0]), int(row[1]), int(row[2]), int(row[2]), row[3].startswith(b"Z")) for row in rows]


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


def kill(processes: Collection[Process]) -> None:
    # Groups first: that also reaches children forked since the processes were listed.
    for group in {process.group for process in processes if process.group > 1} - {os.getpgrp()}:
        send(-group, signal.SIGKILL)
    for process in processes:
        send(process.pid, signal.SIGKILL)
