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
_BOOT = "import sys; sys.path.append(sys.argv[1]); from shunter_worker.process.guardian import main; main()"
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class Link:
    def __init__(self, freeze_seconds: float, cleanup: Path | None) -> None:
        self.sessions: set[int] = set()
        """Of the programs that are running."""
        self._marks = tree.new_marks()
        self._burial = threading.Lock()
        self._buried = False
        self._control, theirs = socket.socketpair()
        self._control.settimeout(PATIENCE_SECONDS)
        arguments = (Path(__file__).parents[2], os.getpid(), freeze_seconds, self._marks.start, cleanup or "")
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _BOOT, *map(str, arguments)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    env={name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ},
                    start_new_session=True,
                )
            except OSError:
                self._control.close()
                raise

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def beat(self) -> bool:
        """Tell the guardian that this process is alive. One that is dead or deaf is buried, which gives False."""
        try:
            self._control.send(protocol.HEARTBEAT)
        except OSError as error:
            if error.errno not in (errno.ENOBUFS, errno.ENOMEM):
                self.bury()
                return False
        return True

    def hand_over(self, descriptors: Sequence[int]) -> None:
        socket.send_fds(self._control, [protocol.RUN], descriptors)

    def close(self) -> None:
        """Have the guardian end every program and exit."""
        with self._burial, suppress(OSError, subprocess.TimeoutExpired):
            self._control.shutdown(socket.SHUT_WR)
            self._process.wait(PATIENCE_SECONDS)
        self.bury()

    def bury(self) -> None:
        """Make sure that the guardian is dead, and kill what it left. Every caller waits until that is done."""
        with self._burial:
            if self._buried:
                return
            self._process.kill()
            if self._process.wait() != 0:
                self._kill_strays()
            self._control.close()
            self._buried = True

    def _kill_strays(self) -> None:
        sessions = self.sessions.copy()
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            processes = tree.everyone()
            roots = [process.pid for process in processes if process.mark in self._marks or process.session in sessions]
            strays = tree.Family(processes).below(roots)
            tree.kill(strays)
            if all(stray.zombie for stray in strays):
                return
            time.sleep(0.01)
