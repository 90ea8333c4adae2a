"""A worker that lives as long as one command."""

import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from shunter.errors import ShunterError
from shunter.settings.sections import Settings
from shunter.text import preview

_LOG_BYTES = 10 * 1024 * 1024


class EmbeddedWorker:
    def __init__(self, settings: Settings, log: Path) -> None:
        self._log = log
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        log.touch(mode=0o600)
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "shunter_worker.local"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the command, which cancels its job first
            )
        assert self._process.stdin
        self._lifeline = self._process.stdin
        with suppress(BrokenPipeError):  # `check` reports it
            self._lifeline.write(pickle.dumps(settings))
            self._lifeline.flush()

    def check(self) -> None:
        """Raises if the worker has died."""
        if self._process.poll() is not None:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ShunterError(f"The embedded worker stopped: {preview(last_words)}", hint=f"See {self._log}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """After a clean end, other jobs that the worker has taken get its drain to finish."""
        try:
            if error_type is None:
                self._process.terminate()
                self._process.wait()
        finally:
            with suppress(BrokenPipeError):
                self._lifeline.close()
            self._process.wait()
