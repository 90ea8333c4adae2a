"""Starts an attempt's programs: set-up, agent and verify alike. What must hold for all of them belongs here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shunter.model.backend_types import BACKEND_TYPES
from shunter_worker.attempt.confinement import Role, is_sandboxed, run_confined
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.running import RunningAttempt
from shunter_worker.attempt.step_log import StepLog
from shunter_worker.backends.base import Reader
from shunter_worker.process import Bounds, Command, Exit, Progress, Stream
from shunter_worker.sandbox.plan import WORKSPACE, Mount
from shunter_worker.workspace import Folder


def launch(
    context: AttemptContext,
    command: Command,
    bounds: Bounds,
    *,
    role: Role,
    folder: Folder | None = None,
    repository: Repository | None = None,
    mounts: Sequence[Mount] = (),
    reader: Reader | None = None,
    log_as: str | None = None,
) -> Exit:
    """Runs a program to its end, logs its output, and stops it if the attempt must stop.

    The worker's limit on output is added to `bounds`. A `reader` is given the output too, and may end the run.
    With `log_as`, stdout and stderr are logged together under that name.

    In a sandbox, `role` decides what the program may reach. It sees the command's own folder, the home of `folder`,
    what `repository` needs, and `mounts`. The folder and the repository are the attempt's own unless they are given.
    """
    bounds = replace(bounds, output_bytes=context.settings.limits.output_bytes)
    watcher = _AttemptWatcher(context.running, reader, log_as)
    _start_steps(context, command, reader, log_as)
    if is_sandboxed(context):
        folder = folder or context.folder
        repository = repository or context.repository
        exit = run_confined(context, command, bounds, watcher, role, folder, repository, mounts)
    else:
        exit = context.services.supervisor.run(command, bounds, watcher)
    running = context.running
    if running.steps and log_as:
        running.steps.add_program(log_as, command, exit, running.output.tail(log_as))
    return exit


def _start_steps(context: AttemptContext, command: Command, reader: Reader | None, log_as: str | None) -> None:
    """An attempt on an agent CLI stores steps, from its first program on. Any other's log says it all."""
    if not BACKEND_TYPES[context.backend.type].prints_events:
        return
    running = context.running
    if running.steps is None:
        running.steps = StepLog(context.services.redactor, context.settings.limits.log_bytes, running.now)
    if reader:
        cwd = WORKSPACE if is_sandboxed(context) else context.folder.cwd
        reader.subscribe(partial(running.steps.add, cwd=cwd))
    elif log_as:
        running.steps.add_program(log_as, command)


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
        if self._running.steps is None:
            self._running.output.release_unended_lines()
        if self._running.should_stop():
            return "stop"
        if self._reader is None:
            return "running"
        return self._reader.poll()
