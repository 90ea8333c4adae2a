"""The process of a command's own worker. It is slow to load, so it can be started before the command itself loads.

Nothing heavy may be imported here, or the start would no longer be early.
"""

import atexit
import os
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from shunter.cli.loading import load

if TYPE_CHECKING:
    from shunter.settings.sections import Settings


class LocalWorker(Protocol):
    """A worker process that belongs to this command. It does nothing but load until `serve` is called."""

    def serve(self, settings: "Settings", log: Path) -> None:
        """Has it take jobs, and write to `log`."""

    def check(self) -> None:
        """Raises `ShunterError` if the process has ended."""

    def drain(self) -> None:
        """Returns once it has finished the jobs that it runs, and stopped."""

    def close(self) -> None:
        """Returns once it has stopped. It hands back any job that it still runs."""


_spares: list[LocalWorker] = []


def start_spare() -> None:
    """Starts one for `take`, unless it is plain even without the settings that the command will use a fleet."""
    if not os.environ.get("SHUNTER_REDIS_URL"):
        _spares.append(_new())
        atexit.register(discard_spare)


def take() -> LocalWorker:
    """The spare, or else a new one. The caller closes it."""
    if _spares:
        return _spares.pop()
    return _new()


def discard_spare() -> None:
    """Ends the spare, if it was not taken."""
    while _spares:
        _spares.pop().close()


def _new() -> LocalWorker:
    worker: LocalWorker = load("shunter_worker.local.private_worker:EmbeddedWorker")()
    return worker
