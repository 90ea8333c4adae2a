"""Work that a worker repeats in the background, and that nothing may stop."""

import threading
from collections.abc import Callable

import structlog

from shunter.errors import ShunterError

log = structlog.get_logger()


class Periodic(threading.Thread):
    """Calls `step` every so often, and again at once while it returns a true value. A lasting fault is logged once."""

    def __init__(self, name: str, every_seconds: float, step: Callable[[], object], ended: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._every_seconds = every_seconds
        self._step = step
        self._ended = ended

    def run(self) -> None:
        fault: type[Exception] | None = None
        more: object = True
        while not self._ended.wait(0 if more else self._every_seconds):
            try:
                more = self._step()
            except Exception as error:
                if type(error) is not fault:
                    log.error("chore_failing", chore=self.name, error=str(error), exc_info=_is_bug(error))
                fault, more = type(error), False
            else:
                if fault:
                    log.info("chore_recovered", chore=self.name)
                fault = None


def _is_bug(error: Exception) -> bool:
    return not isinstance(error, ShunterError)
