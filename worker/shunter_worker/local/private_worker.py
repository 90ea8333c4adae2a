"""A worker that lives as long as one command. The command loads this before all else, so it imports nothing heavy."""

import os
import pickle
from pathlib import Path
from typing import TYPE_CHECKING

from shunter.errors import ShunterError
from shunter.text import preview
from shunter_worker.local.child import ChildProcess

if TYPE_CHECKING:
    from shunter.settings.sections import Settings

_LOG_BYTES = 10 * 1024 * 1024


class EmbeddedWorker:
    """Starts the worker in a process of its own. See `shunter.cli.local_worker.LocalWorker`."""

    def __init__(self) -> None:
        self._log: Path | None = None
        with open(os.devnull, "wb") as nowhere:
            self._child = ChildProcess("The embedded worker", output=nowhere)

    def serve(self, settings: "Settings", log: Path) -> None:
        """Has it take jobs, and write to `log`."""
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        log.touch(mode=0o600)
        self._log = log
        self._child.send(pickle.dumps(log) + pickle.dumps(settings))

    def check(self) -> None:
        """Raises if the worker has died."""
        if self._log is None or self._child.is_running():
            return
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise ShunterError(f"{self._child.name} stopped: {preview(last_line)}", hint=f"See {self._log}.")

    def drain(self) -> None:
        """Returns once it has finished the jobs that it runs, and stopped."""
        self._child.terminate()
        self._child.wait()

    def close(self) -> None:
        """Returns once it has stopped. It hands back any job that it still runs."""
        if self._log is None:  # it has not served, and would not notice the disconnection until it had loaded
            self._child.terminate()
        self._child.disconnect()
        self._child.wait()
