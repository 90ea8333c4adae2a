"""Runs programs for all of a worker's threads, and keeps a guardian alive and told that the worker is."""

import errno
import os
import resource
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from shunter_worker.process import protocol
from shunter_worker.process.guardian_link import GuardianLink
from shunter_worker.process.removal import remove_tree
from shunter_worker.process.run import ProgramRun, not_started
from shunter_worker.process.types import Bounds, Command, Ending, Exit, Watcher

_WANTED_DESCRIPTORS = 10_240  # a run takes up to ten, and macOS allows no more than this


class Supervisor:
    """One for each worker process; `run` may be called from any number of threads.

    If this process dies, or stands still for `freeze_seconds`, a guardian process kills every program's whole tree.
    The `cleanup` folder is removed on `close`, or by the guardian after this process's death.
    """

    def __init__(self, freeze_seconds: float = 7, cleanup: Path | None = None) -> None:
        self._freeze_seconds = freeze_seconds
        self.cleanup = cleanup.absolute() if cleanup else None
        self._lock = threading.Lock()
        self._link: GuardianLink | None = None
        self._closed = threading.Event()
        self._heartbeats = threading.Thread(target=self._send_heartbeats, name="shunter-heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start the guardian now, rather than with the first run."""
        self._guardian()

    def close(self) -> None:
        """End whatever still runs, as ABANDONED, and wait until it is gone."""
        with self._lock:
            self._closed.set()
            link = self._link
            self._link = None
        if link:
            link.close()
        if self.cleanup:
            remove_tree(self.cleanup)

    def run(self, command: Command, bounds: Bounds, watcher: Watcher) -> Exit:
        """Run a program to its end. When this returns, or passes on the watcher's exception, its tree is gone."""
        try:
            request = _request(command)
        except ValueError as error:
            return Exit(Ending.NOT_STARTED, detail=f"The command cannot be run: {error}", errno=errno.EINVAL)
        with ProgramRun(command, bounds, watcher) as run:
            try:
                link = self._begin(run, request)
            except OSError as error:
                return not_started(command, error.errno, transient=True)
            if link is None:
                return Exit(Ending.NOT_STARTED, detail="The worker is shutting down", transient=True)
            return run.follow(link)

    def _begin(self, run: ProgramRun, request: bytes) -> GuardianLink | None:
        """Hand the run to a guardian, and return that guardian. None if this supervisor is closed."""
        theirs = run.open(request, self.cleanup)
        link = self._guardian()
        if link is None:
            return None
        try:
            link.hand_over(theirs)
        except OSError:
            if link.send_heartbeat():
                raise  # the guardian is well, so the fault lies with this run
            link = self._guardian()  # a new one
            if link:
                link.hand_over(theirs)
        return link

    def _guardian(self) -> GuardianLink | None:
        """A live guardian, unless this supervisor is closed."""
        with self._lock:
            if self._closed.is_set():
                return None
            if self._link is None or not self._link.alive:
                if self._link:
                    self._link.kill_and_clean_up()
                _raise_descriptor_limit()
                # A little early, so that the trees are gone by the time that was promised.
                self._link = GuardianLink(self._freeze_seconds * 0.95, self.cleanup)
            if self._heartbeats.ident is None:
                try:
                    self._heartbeats.start()
                except RuntimeError:  # the host allows no more threads
                    raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
            return self._link

    def _send_heartbeats(self) -> None:
        while not self._closed.wait(min(0.5, self._freeze_seconds / 10)):
            with suppress(OSError):  # a guardian that cannot be started now is tried again at the next beat
                link = self._guardian()
                if link:
                    link.send_heartbeat()


def _request(command: Command) -> bytes:
    """The command as a message for the guardian. Raises ValueError for one that no system could run."""
    argv = [os.fsencode(argument) for argument in command.argv]
    env = {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()}
    if not argv or not argv[0]:
        raise ValueError("it names no program")
    if any(not name or b"=" in name for name in env):
        raise ValueError("the name of a variable is empty or holds '='")
    if b"\0" in b"".join([*argv, *env, *env.values()]):
        raise ValueError("an argument or a variable holds a NUL character")
    return protocol.pack(argv, env, os.fsencode(command.cwd.absolute()))


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _WANTED_DESCRIPTORS)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
