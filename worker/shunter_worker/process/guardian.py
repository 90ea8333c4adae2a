"""The one process that starts all of a worker's programs, and ends their trees even if the worker dies or freezes.

It has one thread and never waits on the worker. `protocol` has the messages, and `tree` finds the processes.
"""

import errno
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from shunter_worker.process import protocol, tree
from shunter_worker.process.removal import remove_tree
from shunter_worker.process.spawn import disregard_signals, spawn

GRACE_SECONDS = 1.0
"""Between SIGTERM and SIGKILL."""
GIVE_UP_SECONDS = 5.0
"""After SIGKILL. A process can be stuck in the kernel, or belong to another user."""
_ORPHANED_GRACE_SECONDS = 0.5  # once the worker is gone
_IDLE_SECONDS = 0.25
_RECHECK_SECONDS = 0.1


@dataclass(eq=False)
class _GuardedRun:
    """The guardian's side of one run."""

    requests: int
    """The pipe from the worker."""
    replies: int
    """The pipe to the worker."""
    stdio: list[int]
    """The program's stdin, stdout and stderr, until it has them."""
    mark: int
    """What its processes are known by; see `tree`."""
    received: bytearray = field(default_factory=bytearray)
    """What has come by `requests` and is not yet understood."""
    pid: int = 0
    """Of its first process, which leads its session. Zero until that has started."""
    code: int | None = None
    """That process's exit code, once it is reaped."""
    cause: str | None = None
    """Set once the run is ending."""
    kill_at: float = float("inf")
    """When its grace ends."""
    terminated: bool = False
    """Whether it has had its first signal."""
    seen: list[int] = field(default_factory=list)
    """Its processes at the last look, for systems where orphans leave the guardian's tree."""


class Guardian:
    """An event loop over the control socket, the pipes of each run, and the exits of children."""

    def __init__(self, control: socket.socket, worker_pid: int, freeze_seconds: float, first_mark: int) -> None:
        self._control = control
        self._worker_pid = worker_pid
        self._freeze_seconds = freeze_seconds
        self._first_mark = first_mark
        self._accepted = 0
        self._runs: set[_GuardedRun] = set()
        self._leaders: dict[int, _GuardedRun] = {}
        """The runs whose first process is not yet reaped, by its pid."""
        self._ending: set[_GuardedRun] = set()
        self._heard_at = time.monotonic()
        self._sweep_at = 0.0
        self._serving = True
        self._selector = selectors.DefaultSelector()

    def serve(self) -> None:
        """Return when the worker has gone and so have all its programs."""
        self._watch_children()
        self._watch(self._control.fileno(), self._read_control)
        while self._serving or self._runs:
            for key, _ in self._selector.select(self._wait_seconds()):
                key.data()
            self._check_worker()
            if self._ending and time.monotonic() >= self._sweep_at:
                self._sweep()

    def _watch(self, descriptor: int, handler: Callable[[], None]) -> None:
        os.set_blocking(descriptor, False)
        self._selector.register(descriptor, selectors.EVENT_READ, handler)

    def _watch_children(self) -> None:
        """Makes a child's exit an event of the selector, by way of a pipe that signals write to."""
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

        def on_signal() -> None:
            os.read(wake, 4096)
            self._reap()
            self._sweep_at = 0

        self._watch(wake, on_signal)

    def _wait_seconds(self) -> float:
        """How long the loop may sleep: until the next sweep, or until the worker would count as frozen."""
        now = time.monotonic()
        due = self._sweep_at if self._ending else now + _IDLE_SECONDS
        frozen_at = self._heard_at + self._freeze_seconds
        if frozen_at > now:
            due = min(due, frozen_at)
        return max(0, due - now)

    def _check_worker(self) -> None:
        """End every run if the worker has died or frozen."""
        # A fork of the worker may hold the control socket open after the worker's death.
        if self._serving and os.getppid() != self._worker_pid:
            self._stop_serving()
        if self._serving and self._is_silent():
            self._read_control()  # it may be this process that was held up
            if self._is_silent():
                self._abandon_all(0)

    def _is_silent(self) -> bool:
        return time.monotonic() - self._heard_at >= self._freeze_seconds

    def _stop_serving(self) -> None:
        self._serving = False
        self._selector.unregister(self._control.fileno())
        self._abandon_all(_ORPHANED_GRACE_SECONDS)

    def _abandon_all(self, grace_seconds: float) -> None:
        self._reap()
        for run in list(self._runs):
            self._end(run, protocol.ABANDONED, grace_seconds)

    def _read_control(self) -> None:
        """Take a heartbeat, a new run, or the news that the worker has closed its end."""
        try:
            message, descriptors, _, _ = socket.recv_fds(self._control, 1, protocol.DESCRIPTORS)
        except BlockingIOError:
            return
        except ConnectionError:
            message = b""
            descriptors = []
        self._heard_at = time.monotonic()
        if not message:
            self._stop_serving()
        elif len(descriptors) == protocol.DESCRIPTORS:
            self._accept(descriptors)
        elif descriptors:  # the rest did not fit in this process's table
            if len(descriptors) > 1:
                replies = descriptors[1]
                _reply(replies, protocol.REFUSED, errno.EMFILE, False)
            _close(descriptors)

    def _accept(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._accepted += 1
        requests, replies, *stdio = descriptors
        mark = self._first_mark + self._accepted % tree.MARKS_PER_GUARDIAN
        run = _GuardedRun(requests, replies, stdio, mark)
        self._runs.add(run)
        self._watch(requests, partial(self._read_request, run))
        self._read_request(run)

    def _read_request(self, run: _GuardedRun) -> None:
        if run not in self._runs:
            return
        try:
            data = os.read(run.requests, 65536)
        except BlockingIOError:
            return
        run.received += data
        if not run.pid:
            request = protocol.take(run.received)
            if request:
                self._start(run, *request)
        if run not in self._runs:
            return  # it could not be started

        # After the request, any byte asks for the end of the run. So does closing the pipe.
        closed = not data
        if closed:
            self._selector.unregister(run.requests)
        if closed or (run.pid and run.received):
            self._reap()  # a program that has already exited must be reported as such
            grace_seconds = 0 if protocol.KILL in run.received else GRACE_SECONDS
            self._end(run, protocol.ENDED, grace_seconds)

    def _start(self, run: _GuardedRun, argv: list[bytes], env: dict[bytes, bytes], cwd: bytes) -> None:
        entering = True
        try:
            os.chdir(cwd)
            entering = False
            with tree.marking(run.mark):
                run.pid = spawn(argv, env, run.stdio)
        except (OSError, ValueError) as error:
            self._finish(run, protocol.REFUSED, getattr(error, "errno", errno.EINVAL), entering)
        else:
            self._leaders[run.pid] = run
            _close(run.stdio)
            _reply(run.replies, protocol.STARTED, run.pid)
        finally:
            os.chdir("/")

    def _reap(self) -> None:
        """Collect the children that have exited. When the first process of a run exits, the run ends."""
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                run = self._leaders.pop(pid, None)
                if run:
                    run.code = os.waitstatus_to_exitcode(status)
                    self._end(run, protocol.EXITED, GRACE_SECONDS)

    def _end(self, run: _GuardedRun, cause: str, grace_seconds: float) -> None:
        """Begin to end a run. The first cause stands, and so does the earliest time to kill."""
        if run not in self._runs:
            return
        if not run.pid:
            self._finish(run, cause, None, 0)
            return
        if run.cause is None:
            run.cause = cause
        kill_at = time.monotonic() + grace_seconds
        if kill_at < run.kill_at:
            run.kill_at = kill_at
            self._sweep_at = 0
        self._ending.add(run)

    def _sweep(self) -> None:
        """Finish the ending runs that have no process left, and signal the others."""
        roots = self._adopted_roots() if tree.LINUX else self._remembered_roots()
        for run, pids in roots.items():
            if not pids:
                self._finish(run, run.cause, run.code, 0)

        now = time.monotonic()
        # Listing every process is slow, so on Linux it is done only when there is a signal to send.
        due = [run for run in self._ending if not run.terminated or now >= run.kill_at or not tree.LINUX]
        if due:
            family = tree.Family(tree.everyone())
            for run in due:
                in_session = [process.pid for process in family.processes.values() if process.session == run.pid]
                self._signal(run, family.below(roots[run] + in_session), now)

        coming_kills = [run.kill_at for run in self._ending if run.kill_at > now]
        self._sweep_at = min([now + _RECHECK_SECONDS, *coming_kills])

    def _signal(self, run: _GuardedRun, processes: list[tree.Process], now: float) -> None:
        """Send SIGTERM once, then SIGKILL when the run's grace is over, and in the end give up."""
        run.seen = [process.pid for process in processes if not process.zombie]
        if now >= run.kill_at:
            tree.kill(processes)
            if not processes:  # they could not be listed
                tree.send(-run.pid, signal.SIGKILL)
            if run.terminated and now >= run.kill_at + GIVE_UP_SECONDS:
                self._finish(run, run.cause, run.code, len(run.seen))
        elif not run.terminated:
            # Parents first: a script that sees its child die goes on to its next command.
            for process in sorted(processes, key=lambda each: (each.pid != run.pid, each.start_ticks, each.pid)):
                tree.send(process.pid, signal.SIGTERM)
        run.terminated = True

    def _adopted_roots(self) -> dict[_GuardedRun, list[int]]:
        """For each ending run, this process's children that belong to it.

        Nothing is reaped meanwhile, so a run with any process left has one here, however fast it forks and exits.
        """
        roots: dict[_GuardedRun, list[int]] = {run: [] for run in self._ending}
        for run in self._ending:
            if run.code is None:
                roots[run].append(run.pid)
        for orphan in tree.describe(pid for pid in tree.children() if pid not in self._leaders):
            owner = self._owner(orphan)
            if owner in roots:
                roots[owner].append(orphan.pid)
        return roots

    def _owner(self, orphan: tree.Process) -> _GuardedRun | None:
        """The run that an adopted process belongs to, if that can be told."""
        for run in self._runs:
            if orphan.mark == run.mark or orphan.session == run.pid:
                return run
        if orphan.mark - self._first_mark in range(tree.MARKS_PER_GUARDIAN):
            return None  # of a run that was given up on; it must not hold up the others
        # It has shed its mark, so it goes with the last of the runs that could have started it.
        running = tree.describe(pid for pid, run in self._leaders.items() if run not in self._ending)
        if any(leader.start_ticks <= orphan.start_ticks for leader in running):
            return None
        if not tree.can_signal(orphan.pid):
            return None
        return min(self._ending, key=lambda run: run.kill_at)

    def _remembered_roots(self) -> dict[_GuardedRun, list[int]]:
        """As `_adopted_roots`, for systems where orphans are not adopted."""
        roots = {}
        for run in self._ending:
            group_is_alive = run.code is None or tree.can_signal(-run.pid)
            roots[run] = [run.pid, *run.seen] if group_is_alive else run.seen
        return roots

    def _finish(self, run: _GuardedRun, *reply: Any) -> None:
        """Send the last reply of a run, and forget it."""
        self._runs.remove(run)
        self._ending.discard(run)
        if self._leaders.get(run.pid) is run:
            del self._leaders[run.pid]
        with suppress(KeyError):
            self._selector.unregister(run.requests)
        _close(run.stdio)
        _reply(run.replies, *reply)
        _close([run.requests, run.replies])


def _reply(descriptor: int, *message: Any) -> None:
    with suppress(BrokenPipeError):
        os.write(descriptor, protocol.pack(*message))


def _close(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


def main() -> None:
    """The guardian process, as `GuardianLink` starts it. The control socket is stdin."""
    worker_pid, freeze_seconds, first_mark, cleanup = sys.argv[-4:]
    disregard_signals()
    tree.adopt_orphans()
    Guardian(socket.socket(fileno=0), int(worker_pid), float(freeze_seconds), int(first_mark)).serve()
    if cleanup:
        remove_tree(Path(cleanup))
