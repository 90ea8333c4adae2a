"""Starts an attempt's programs, the agent and verify alike. What must hold for all of them belongs here."""

from collections.abc import Iterable
from dataclasses import replace

from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.running import RunningAttempt
from shunter_worker.backends.base import Reader
from shunter_worker.backends.steps import StepListener
from shunter_worker.process import Bounds, Command, Exit, Progress, Stream


def launch(
    context: AttemptContext,
    command: Command,
    bounds: Bounds,
    *,
    reader: Reader | None = None,
    listeners: Iterable[StepListener] = (),
    log_as: str | None = None,
) -> Exit:
    """Runs a program to its end, logs its output, and stops it if the attempt must stop.

    The worker's limit on output is added to `bounds`. A `reader` is given the output too, and may end the run.
    The `listeners` are given the reader's steps as they come.
    With `log_as`, stdout and stderr are logged together under that name.
    """
    bounds = replace(bounds, output_bytes=context.settings.limits.output_bytes)
    if reader:
        for listener in listeners:
            reader.subscribe(listener)
    watcher = _AttemptWatcher(context.running, reader, log_as)
    return context.services.supervisor.run(command, bounds, watcher)


class _AttemptWatcher:
    def __init__(self, running: RunningAttempt, reader: Reader | None, log_as: str | None) -> None:
        self._running = running
        self._reader = reader
        self._log_as = log_as

    def feed(self, stream: Stream, data: bytes) -> int:
        if self._reader:
            data = self._reader.feed(stream, data)
        self._running.output.feed(self._log_as or stream, data)
        return len(data)

    def poll(self) -> Progress:
        if self._running.should_stop():
            return "stop"
        if self._reader is None:
            return "running"
        return self._reader.poll()
