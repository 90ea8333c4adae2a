"""The one process that starts all of a worker's programs, and ends their trees even if the worker dies or freezes.

It has one thread and never waits on the worker. See `wire` for the protocol and `tree` for how processes are found.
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
GIVE_UP_SECONDS = 5.0
"""After SIGKILL. A process can be stuck in the kernel, or belong to another user."""
_ORPHANED_GRACE_SECONDS = 0.5
_IDLE_SECONDS = 0.25
_RECHECK_SECONDS = 0.1


@dataclass(eq=False)
class Run:
    requests: int
    replies: int
    stdio: list[int]
    mark: int
    received: bytearray = field(default_factory=bytearray)
    pid: int = 0
    code: int | None = None
    cause: str | None = None
    """Set once the run is ending."""
    kill_at: float = float("inf")
    terminated: bool = False
    seen: list[int] = field(default_factory=list)
    """Its processes at the last look, for systems where orphans leave the guardian's tree."""


class Guardian:
    def __init__(self, control: socket.socket, worker: int, freeze_seconds: float, first_mark: int) -> None:
        self._control = control
        self._worker = worker
        self._freeze_seconds = freeze_seconds
        self._first_mark = first_mark
        self._accepted = 0
        self._runs: set[Run] = set()
        self._leaders: dict[int, Run] = {}
        self._ending: set[Run] = set()
        self._heard_at = time.monotonic()
        self._sweep_at = 0.0
        self._serving = True
        self._selector = selectors.DefaultSelector()

    def serve(self) -> None:
        """Return when the worker has gone and so have all its programs."""
        self._watch_children()
        self._watch(self._control.fileno(), self._hear)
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
        now = time.monotonic()
        due = self._sweep_at if self._ending else now + _IDLE_SECONDS
        frozen_at = self._heard_at + self._freeze_seconds
        return max(0, (min(due, frozen_at) if frozen_at > now else due) - now)

    def _check_worker(self) -> None:
        # A fork of the worker may hold the control socket open after the worker's death.
        if self._serving and os.getppid() != self._worker:
            self._retire()
        if self._serving and self._is_silent():
            self._hear()  # it may be this process that was held up
            if self._is_silent():
                self._abandon_all(0)

    def _is_silent(self) -> bool:
        return time.monotonic() - self._heard_at >= self._freeze_seconds

    def _retire(self) -> None:
        self._serving = False
        self._selector.unregister(self._control.fileno())
        self._abandon_all(_ORPHANED_GRACE_SECONDS)

    def _abandon_all(self, grace_seconds: float) -> None:
        self._reap()
        for run in list(self._runs):
            self._end(run, protocol.ABANDONED, grace_seconds)

    def _hear(self) -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(self._control, 1, protocol.DESCRIPTORS)
        except BlockingIOError:
            return
        except ConnectionError:
            message, descriptors = b"", []
        self._heard_at = time.monotonic()
        if not message:
            self._retire()
        elif len(descriptors) == protocol.DESCRIPTORS:
            self._accept(descriptors)
        elif descriptors:  # the rest did not fit in this process's table
            if len(descriptors) > 1:
                _reply(descriptors[1], protocol.REFUSED, errno.EMFILE, False)
            _close(descriptors)

    def _accept(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._accepted += 1
        requests, replies, *stdio = descriptors
        run = Run(requests, replies, stdio, self._first_mark + self._accepted % tree.MARKS_PER_GUARDIAN)
        self._runs.add(run)
        self._watch(requests, partial(self._read_request, run))
        self._read_request(run)

    def _read_request(self, run: Run) -> None:
        if run not in self._runs:
            return
        try:
            data = os.read(run.requests, 65536)
        except BlockingIOError:
            return
        run.received += data
        if not run.pid and (request := protocol.take(run.received)):
            self._start(run, *request)
        if run in self._runs and (not data or (run.pid and run.received)):
            if not data:
                self._selector.unregister(run.requests)
            self._reap()
            self._end(run, protocol.ENDED, 0 if protocol.KILL in run.received else GRACE_SECONDS)

    def _start(self, run: Run, argv: list[bytes], env: dict[bytes, bytes], cwd: bytes) -> None:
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
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if run := self._leaders.pop(child[0], None):
                    run.code = os.waitstatus_to_exitcode(child[1])
                    self._end(run, protocol.EXITED, GRACE_SECONDS)

    def _end(self, run: Run, cause: str, grace_seconds: float) -> None:
        if run not in self._runs:
            return
        if not run.pid:
            self._finish(run, cause, None, 0)
            return
        run.cause = run.cause or cause
        if (kill_at := time.monotonic() + grace_seconds) < run.kill_at:
            run.kill_at, self._sweep_at = kill_at, 0
        self._ending.add(run)

    def _sweep(self) -> None:
        """Finish the ending runs that have no process left, and press on the others."""
        roots = self._adopted_roots() if tree.LINUX else self._remembered_roots()
        for run in [run for run, pids in roots.items() if not pids]:
            self._finish(run, run.cause, run.code, 0)
        now = time.monotonic()
        due = [run for run in self._ending if not run.terminated or now >= run.kill_at or not tree.LINUX]
        if due:
            family = tree.Family(tree.everyone())
            for run in due:
                grouped = [process.pid for process in family.processes.values() if process.session == run.pid]
                self._press(run, family.below(roots[run] + grouped), now)
        self._sweep_at = min([now + _RECHECK_SECONDS, *(run.kill_at for run in self._ending if run.kill_at > now)])

    def _press(self, run: Run, processes: list[tree.Process], now: float) -> None:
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

    def _adopted_roots(self) -> dict[Run, list[int]]:
        """For each ending run, this process's children that belong to it.

        Nothing is reaped meanwhile, so a run with any process left has one here, however fast it forks and exits.
        """
        roots = {run: [run.pid] if run.code is None else [] for run in self._ending}
        for orphan in tree.describe(pid for pid in tree.children() if pid not in self._leaders):
            if (owner := self._owner(orphan)) in roots:
                roots[owner].append(orphan.pid)
        return roots

    def _owner(self, orphan: tree.Process) -> Run | None:
        for run in self._runs:
            if orphan.mark == run.mark or orphan.session == run.pid:
                return run
        if orphan.mark - self._first_mark in range(tree.MARKS_PER_GUARDIAN):
            return None  # of a run that was given up on; it must not hold up the others
        # It has shed its mark, so it goes with the last of the runs that could have started it.
        running = tree.describe(pid for pid, run in self._leaders.items() if run not in self._ending)
        if any(leader.start_ticks <= orphan.start_ticks for leader in running):
            return None
        return min(self._ending, key=lambda run: run.kill_at) if tree.send(orphan.pid, 0) else None

    def _remembered_roots(self) -> dict[Run, list[int]]:
        return {
            run: [run.pid, *run.seen] if run.code is None or tree.send(-run.pid, 0) else run.seen
            for run in self._ending
        }

    def _finish(self, run: Run, *reply: Any) -> None:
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
    """The control socket is stdin."""
    worker, freeze_seconds, first_mark, cleanup = sys.argv[-4:]
    disregard_signals()
    tree.adopt_orphans()
    Guardian(socket.socket(fileno=0), int(worker), float(freeze_seconds), int(first_mark)).serve()
    if cleanup:
        remove_tree(Path(cleanup))
