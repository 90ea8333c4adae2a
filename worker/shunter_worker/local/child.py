"""Child processes that cannot outlive the command that started them.

The parent holds the child's stdin open, and the child stops when that closes. The system closes it however the
parent ends, even by SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

_EXIT_SECONDS = 5
_BETWEEN_SIGNALS_SECONDS = 0.2  # two signals that arrive together would count as one


class ChildProcess:
    """The parent's side. The child runs this package's `__main__`, which says what the arguments mean."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[str] = (),
        *,
        env: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
    ) -> None:
        """Starts it. Without `env` or `output`, it has this process's environment or terminal."""
        self.name = name
        """What messages call it."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "shunter_worker.local", *arguments],
            env=env,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C is for the parent, which decides what stops, and in which order
        )
        assert self._process.stdin
        self._stdin = self._process.stdin

    @property
    def pid(self) -> int:
        """The child's process id."""
        return self._process.pid

    def is_running(self) -> bool:
        """False once it has ended, for any reason."""
        return self._process.poll() is None

    def exit_description(self) -> str | None:
        """A sentence on how it ended, or None while it runs."""
        code = self._process.poll()
        if code is None:
            return None
        if code < 0:
            return f"{self.name} was ended by a signal ({signal.strsignal(-code)})"
        return f"{self.name} stopped with exit code {code}"

    def send(self, data: bytes) -> None:
        """Write to its stdin. If it has died already, `is_running` is what tells."""
        with suppress(BrokenPipeError):
            self._stdin.write(data)
            self._stdin.flush()

    def terminate(self) -> None:
        """Send SIGTERM. A worker drains at the first, and hands its jobs back at the second."""
        self._process.terminate()

    def wait(self) -> None:
        """Return once it has ended."""
        self._process.wait()

    def disconnect(self) -> None:
        """Close its stdin, so that it stops as it would if this process had died."""
        with suppress(BrokenPipeError):
            self._stdin.close()

    def close(self) -> None:
        """End it: with SIGTERM, and by force if that takes too long."""
        self.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self.disconnect()
        self.wait()


def stop_with_parent(*, exit_after_seconds: float | None = None) -> None:
    """The child's side: from now on, this process is told to stop when its stdin closes.

    With `exit_after_seconds`, it ends by force if it is still there that long afterwards.
    """
    threading.Thread(target=_stop_at_end_of_stdin, args=[exit_after_seconds], daemon=True).start()


def _stop_at_end_of_stdin(exit_after_seconds: float | None) -> None:
    while os.read(0, 1):
        pass
    for _ in range(2):  # the second signal skips the drain, for which nobody is left to wait
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_BETWEEN_SIGNALS_SECONDS)
    if exit_after_seconds is not None:
        time.sleep(exit_after_seconds)
        os._exit(1)
