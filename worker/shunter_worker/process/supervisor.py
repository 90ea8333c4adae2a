"""Runs programs for all of a worker's threads, and keeps a guardian alive and told that the worker is."""

import errno
import os
import resource
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from shunter_worker.process import protocol
from shunter_worker.process.guardian_link import Link
from shunter_worker.process.removal import remove_tree
from shunter_worker.process.run import Run, not_started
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
        self._link: Link | None = None
        self._closed = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="shunter-heartbeat", daemon=True)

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
            link, self._link = self._link, None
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
        with Run(command, bounds, watcher) as run:
            try:
                link = self._begin(run, request)
            except OSError as error:
                return not_started(command, error.errno, transient=True)
            if link is None:
                return Exit(Ending.NOT_STARTED, detail="The worker is shutting down", transient=True)
            return run.follow(link)

    def _begin(self, run: Run, request: bytes) -> Link | None:
        theirs = run.open(request, self.cleanup)
        if link := self._guardian():
            try:
                link.hand_over(theirs)
            except OSError:
                if link.beat():
                    raise
                if link := self._guardian():
                    link.hand_over(theirs)
        return link

    def _guardian(self) -> Link | None:
        """A live guardian, unless this supervisor is closed."""
        with self._lock:
            if self._closed.is_set():
                return None
            if self._link is None or not self._link.alive:
                if self._link:
                    self._link.bury()
                _raise_descriptor_limit()
                # A little early, so that the trees are gone by the time that was promised.
                self._link = Link(self._freeze_seconds * 0.95, self.cleanup)
            if self._heart.ident is None:
                try:
                    self._heart.start()
                except RuntimeError:
                    raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
            return self._link

    def _beat(self) -> None:
        while not self._closed.wait(min(0.5, self._freeze_seconds / 10)):
            with suppress(OSError):  # a guardian that cannot be started now is tried again at the next beat
                if link := self._guardian():
                    link.beat()


def _request(command: Command) -> bytes:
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
