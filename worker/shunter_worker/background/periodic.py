"""Work that a worker repeats in the background, and that nothing may stop."""

import threading
import time
from collections.abc import Callable

import structlog

from shunter.errors import ShunterError

log = structlog.get_logger()

# Work that has failed is put off for some seconds, and the idle rounds until then are no recovery.
_RECOVERY_SECONDS = 10


class Periodic(threading.Thread):
    """A thread that calls `work` every so often until `ended` is set, and again at once while it returns a true value.

    An exception does not end the thread. A lasting one is logged once, and so is the recovery.
    """

    def __init__(self, name: str, every_seconds: float, work: Callable[[], object], ended: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._every_seconds = every_seconds
        self._work = work
        self._ended = ended

    def run(self) -> None:
        failing_with: type[Exception] | None = None
        failed_at = 0.0
        wait_seconds = 0.0
        while not self._ended.wait(wait_seconds):
            wait_seconds = self._every_seconds
            try:
                if self._work():
                    wait_seconds = 0
            except Exception as error:
                if type(error) is not failing_with:
                    is_bug = not isinstance(error, ShunterError)
                    log.error("chore_failing", chore=self.name, error=str(error), exc_info=is_bug)
                failing_with = type(error)
                failed_at = time.monotonic()
            else:
                if failing_with and time.monotonic() - failed_at >= _RECOVERY_SECONDS:
                    log.info("chore_recovered", chore=self.name)
                    failing_with = None
