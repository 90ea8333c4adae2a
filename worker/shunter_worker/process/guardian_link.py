"""The worker's end of one guardian process."""

import errno
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shunter_worker.process import protocol, tree

PATIENCE_SECONDS = 20.0
"""A guardian that leaves a request unanswered for this long is replaced."""
_STRAY_SECONDS = 5  # how long to go on killing what a dead guardian left
_BOOT = "import sys; sys.path.append(sys.argv[1]); from shunter_worker.process.guardian import main; main()"
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class GuardianLink:
    """Making one starts a guardian. See `Supervisor` for the arguments."""

    def __init__(self, freeze_seconds: float, cleanup: Path | None) -> None:
        self.sessions: set[int] = set()
        """The session ids of the running programs, by which they are found if the guardian dies."""
        self._marks = tree.new_marks()
        self._cleanup_lock = threading.Lock()
        self._cleaned_up = False
        self._control, theirs = socket.socketpair()
        self._control.settimeout(PATIENCE_SECONDS)
        import_root = Path(__file__).parents[2]
        arguments = (import_root, os.getpid(), freeze_seconds, self._marks.start, cleanup or "")
        with theirs:
            try:
                # -I and -S keep the user's Python settings and site-packages out, so it starts fast and stays small.
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _BOOT, *map(str, arguments)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    env={name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ},
                    start_new_session=True,  # a Ctrl-C is for the worker, which drains
                )
            except OSError:
                self._control.close()
                raise

    @property
    def alive(self) -> bool:
        """Whether the guardian process still runs."""
        return self._process.poll() is None

    def send_heartbeat(self) -> bool:
        """Tell the guardian that this process is alive. If it has died or stopped reading, kill it and return False."""
        try:
            self._control.send(protocol.HEARTBEAT)
        except OSError as error:
            if error.errno not in (errno.ENOBUFS, errno.ENOMEM):  # a shortage is not the guardian's fault
                self.kill_and_clean_up()
                return False
        return True

    def hand_over(self, descriptors: Sequence[int]) -> None:
        """Give the guardian a new run's descriptors, in the order that `protocol` lists them."""
        socket.send_fds(self._control, [protocol.RUN], descriptors)

    def close(self) -> None:
        """Have the guardian end every program and exit."""
        with self._cleanup_lock, suppress(OSError, subprocess.TimeoutExpired):
            self._control.shutdown(socket.SHUT_WR)
            self._process.wait(PATIENCE_SECONDS)
        self.kill_and_clean_up()

    def kill_and_clean_up(self) -> None:
        """Make sure that the guardian is dead, and kill what it left. Every caller waits until that is done."""
        with self._cleanup_lock:
            if self._cleaned_up:
                return
            self._process.kill()
            if self._process.wait() != 0:  # one that exits cleanly has ended its programs itself
                self._kill_strays()
            self._control.close()
            self._cleaned_up = True

    def _kill_strays(self) -> None:
        sessions = self.sessions.copy()
        deadline = time.monotonic() + _STRAY_SECONDS
        while time.monotonic() < deadline:
            processes = tree.everyone()
            roots = [process.pid for process in processes if process.mark in self._marks or process.session in sessions]
            strays = tree.Family(processes).below(roots)
            tree.kill(strays)
            if all(stray.zombie for stray in strays):
                return
            time.sleep(0.01)
