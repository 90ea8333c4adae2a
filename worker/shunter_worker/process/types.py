"""What to run, within which bounds, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

Stream = Literal["stdout", "stderr"]
Progress = Literal["running", "busy", "answered", "stop"]
"""What a watcher makes of a run: it goes on, it is alive even if silent, it has only to exit, or it must end now."""


SHELL_CANNOT_RUN = (126, 127)
"""A shell's exit codes for a program that it may not execute, and for one that it cannot find."""


@dataclass(frozen=True)
class Command:
    """A program to run. No shell is involved."""

    argv: Sequence[str]
    """The program and its arguments."""
    env: Mapping[str, str]
    """The whole environment: nothing else is inherited, and its PATH finds `argv[0]`."""
    cwd: Path
    """The folder that it starts in."""
    stdin: bytes = b""
    """All of its input, after which stdin is closed."""
    stdout_to_file: bool = False
    """For programs that drop output when it goes to a pipe. The watcher still gets it as it is written."""


@dataclass(frozen=True)
class Bounds:
    """The limits past which a program is stopped."""

    total_seconds: float
    """How long it may run in all."""
    silence_seconds: float | None = None
    """How long it may print nothing while the watcher does not call it busy. None means no limit."""
    exit_seconds: float = 5
    """How long the program may stay once the watcher has its answer."""
    output_bytes: int | None = None
    """For both streams together. If absent, only `stdout_to_file` has a limit, of 256 MiB."""


class Ending(StrEnum):
    """Why a run ended."""

    EXITED = "exited"
    """By itself, or by a signal that was not ours."""
    NOT_STARTED = "not_started"
    """It could not be started; `Exit` says why."""
    TIMED_OUT = "timed_out"
    """It ran past `total_seconds`."""
    SILENT = "silent"
    """It printed nothing for `silence_seconds`."""
    LINGERED = "lingered"
    """It answered, and then did not exit."""
    FLOODED = "flooded"
    """It printed more than `output_bytes`."""
    STOPPED = "stopped"
    """The watcher asked for it."""
    ABANDONED = "abandoned"
    """This process froze, or the guardian died, so the program was killed."""


@dataclass(frozen=True)
class Exit:
    """How a run ended."""

    ending: Ending
    code: int | None = None
    """Negative for a signal; None if the program never started."""
    detail: str = ""
    """For a person: why it did not start, or which bound it passed."""
    transient: bool = False
    """With NOT_STARTED: the host lacked disk, memory, processes or the folder. Otherwise the command is at fault."""
    errno: int | None = None
    """With NOT_STARTED: the system's reason, such as ENOENT or EACCES for a missing or non-executable program."""

    @property
    def succeeded(self) -> bool:
        """Whether the program exited by itself, with 0."""
        return self.ending is Ending.EXITED and self.code == 0


class Watcher(Protocol):
    """Follows one run, in the thread that called `Supervisor.run`."""

    def feed(self, stream: Stream, data: bytes) -> int | None:
        """Take the next piece of output, cut at any byte. It may return how many bytes count towards `output_bytes`."""

    def poll(self) -> Progress:
        """Called after each piece of output, and at least five times a second."""
