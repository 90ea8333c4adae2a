"""A worker that lives as long as one command."""

import pickle
from pathlib import Path
from typing import Self

from shunter.errors import ShunterError
from shunter.settings.sections import Settings
from shunter.text import preview
from shunter_worker.local.child import ChildProcess

_LOG_BYTES = 10 * 1024 * 1024


class EmbeddedWorker:
    """Starts the worker in a process of its own, which writes to `log`. Leaving the `with` block stops it."""

    def __init__(self, settings: Settings, log: Path) -> None:
        self._log = log
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        log.touch(mode=0o600)
        with log.open("ab") as output:
            self._child = ChildProcess("The embedded worker", output=output)
        self._child.send(pickle.dumps(settings))

    def check(self) -> None:
        """Raises if the worker has died."""
        if self._child.is_running():
            return
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise ShunterError(f"{self._child.name} stopped: {preview(last_line)}", hint=f"See {self._log}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """After a clean end, other jobs that the worker has taken get its drain to finish."""
        try:
            if error_type is None:
                self._child.terminate()
                self._child.wait()
        finally:
            self._child.disconnect()
            self._child.wait()
