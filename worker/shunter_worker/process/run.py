"""One run, seen from the thread that waits for it: its pipes, its bounds and its ending."""

import errno
import fcntl
import math
import os
import select
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from shunter_worker.process import protocol, traffic
from shunter_worker.process.guardian_link import PATIENCE_SECONDS, GuardianLink
from shunter_worker.process.types import Bounds, Command, Ending, Exit, Stream, Watcher

_PIECE_BYTES = 65536
_PIPE_BYTES = 1 << 20  # the most that a program can make a pipe hold
_FILE_BYTES = 256 << 20
_LEAST_FREE_BYTES = 1 << 20
_TICK_SECONDS = 0.15
_FILE_TICK_SECONDS = 0.025  # a file gives no event when it grows
_SHORTAGES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.ETXTBSY}
_BOUND_DETAILS = {
    Ending.TIMED_OUT: "It ran for more than {:g} s",
    Ending.SILENT: "It printed nothing for {:g} s",
    Ending.LINGERED: "It answered, and then did not exit",
}


def not_started(command: Command, number: int | None, *, transient: bool = False) -> Exit:
    """The exit of a command that the system refused with this errno."""
    if not number:
        reason = "the guardian does not answer"
    elif number == errno.EAGAIN:
        reason = "too many processes"
    else:
        reason = os.strerror(number)
    detail = f"Cannot start {command.argv[0]!r}: {reason}"
    return Exit(Ending.NOT_STARTED, detail=detail, transient=transient or number in _SHORTAGES, errno=number)


class ProgramRun:
    """The worker's side of one run: `open` it, hand its descriptors to the guardian, and `follow` it."""

    def __init__(self, command: Command, bounds: Bounds, watcher: Watcher) -> None:
        self._command = command
        self._bounds = bounds
        self._watcher = watcher
        self._limit_bytes = _output_limit_bytes(command, bounds)

        self._poll = select.poll()
        self._owned: set[int] = set()  # every descriptor that is still ours to close
        self._theirs: list[int] = []  # those that go to the guardian
        self._unsent: dict[int, memoryview] = {}  # what is still to be written to each pipe
        self._streams: dict[int, Stream] = {}  # the output pipes that have not ended
        self._requests = -1
        self._replies = -1
        self._received = bytearray()  # the start of a reply
        self._file: int | None = None  # stdout, if it goes to a file
        self._file_offset = 0

        self._pid = 0
        self._fed_bytes = 0
        self._started_at = time.monotonic()
        self._heard_at = self._started_at
        self._answered_at = math.inf
        self._stopped_at = math.inf
        self._stop_reason: tuple[Ending, str] | None = None
        self._muted = False  # the watcher is told nothing more

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._owned:
            os.close(self._owned.pop())

    def open(self, request: bytes, folder: Path | None) -> list[int]:
        """Make the run's descriptors, and return those that are for the guardian."""
        requests, self._requests = self._pipe()
        self._replies, replies = self._pipe()
        stdin, feeder = self._pipe()
        stdout = self._output_file(folder) if self._command.stdout_to_file else self._output_pipe("stdout")
        stderr = self._output_pipe("stderr")
        self._theirs = [requests, replies, stdin, stdout, stderr]
        self._poll.register(self._replies, select.POLLIN)
        for descriptor, data in ((self._requests, request), (feeder, self._command.stdin)):
            os.set_blocking(descriptor, False)
            self._unsent[descriptor] = memoryview(data)
            self._poll.register(descriptor, select.POLLOUT)
            self._write(descriptor)
        return self._theirs

    def _pipe(self) -> tuple[int, int]:
        ends = os.pipe()
        self._owned.update(ends)
        return ends

    def _output_pipe(self, stream: Stream) -> int:
        ours, theirs = self._pipe()
        os.set_blocking(ours, False)
        self._streams[ours] = stream
        self._poll.register(ours, select.POLLIN)
        return theirs

    def _output_file(self, folder: Path | None) -> int:
        if folder and not folder.is_dir():
            folder = None
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            self._file = os.dup(file.fileno())
        self._owned.add(self._file)
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        disk = os.fstatvfs(self._file)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return self._file

    def _close(self, descriptor: int) -> None:
        self._owned.remove(descriptor)
        os.close(descriptor)

    def follow(self, link: GuardianLink) -> Exit:
        """Once the guardian has its descriptors, wait for the end."""
        for descriptor in self._theirs:
            if descriptor != self._file:
                self._close(descriptor)
        try:
            reply = self._wait(link)
        except BaseException:  # the watcher raised: the program must be gone before the caller hears of it
            self._muted = True
            self._stop(Ending.STOPPED, "")
            self._wait(link)
            raise
        finally:
            link.sessions.discard(self._pid)
        self._drain()
        return self._exit(reply)

    def _wait(self, link: GuardianLink) -> tuple[Any, ...]:
        """The guardian's last reply, or nothing if it died."""
        wait_seconds = 0.0 if self._file else min(_TICK_SECONDS, self._bounds.total_seconds)
        while True:
            for descriptor, _ in self._poll.poll(max(0, wait_seconds) * 1000):
                if descriptor in self._streams:
                    self._read_pipe(descriptor)
                elif descriptor in self._unsent:
                    self._write(descriptor)
                elif descriptor == self._replies:
                    reply = self._read_reply(link)
                    if reply is not None:
                        return reply
            file_may_hold_more = self._read_file()
            wait_seconds = min(self._enforce_bounds(), self._tick_seconds(file_may_hold_more))
            if time.monotonic() - self._stopped_at > PATIENCE_SECONDS and not _is_readable(self._replies):
                link.kill_and_clean_up()
                return ()

    def _tick_seconds(self, file_may_hold_more: bool) -> float:
        if file_may_hold_more:
            return 0
        if self._file:
            return _FILE_TICK_SECONDS
        return _TICK_SECONDS

    def _read_reply(self, link: GuardianLink) -> tuple[Any, ...] | None:
        """As `_wait`, or None if the run goes on."""
        data = os.read(self._replies, 4096)
        self._received += data
        while reply := protocol.take(self._received):
            if reply[0] != protocol.STARTED:
                return reply
            self._pid = reply[1]
            link.sessions.add(self._pid)
        if data:
            return None
        link.kill_and_clean_up()
        return ()

    def _write(self, descriptor: int) -> None:
        rest = self._unsent[descriptor]
        try:
            if rest:
                written_bytes = os.write(descriptor, rest)
                rest = rest[written_bytes:]
        except BlockingIOError:
            return
        except BrokenPipeError:  # a program need not read its input
            rest = rest[:0]
        self._unsent[descriptor] = rest
        if not rest:
            # Closing stdin ends the input, but closing the requests pipe would end the run.
            self._stop_writing(descriptor, close=descriptor != self._requests)

    def _stop_writing(self, descriptor: int, *, close: bool) -> None:
        del self._unsent[descriptor]
        self._poll.unregister(descriptor)
        if close:
            self._close(descriptor)

    def _read_pipe(self, descriptor: int) -> int:
        """Pass on the pipe's next piece, and return its size."""
        try:
            data = os.read(descriptor, _PIECE_BYTES)
        except BlockingIOError:
            return 0
        if data:
            self._feed(self._streams[descriptor], data)
        else:
            del self._streams[descriptor]
            self._poll.unregister(descriptor)
        return len(data)

    def _read_file(self) -> bool:
        """Pass on the file's next piece; False if there was none."""
        if self._file is None or self._muted:
            return False
        size_bytes = os.fstat(self._file).st_size
        if size_bytes > self._limit_bytes:  # a file does not hold the writer back, so do not wait to catch up
            self._stop_for_flooding()
        if size_bytes < self._file_offset:  # `> /dev/stdout` empties it
            self._file_offset = 0
        data = os.pread(self._file, _PIECE_BYTES, self._file_offset)
        self._file_offset += len(data)
        if data:
            self._feed("stdout", data)
        return bool(data)

    def _drain(self) -> None:
        """Take what is left, without waiting for an end that a process beyond our reach could put off."""
        for descriptor in list(self._streams):
            left_bytes = _PIPE_BYTES
            while left_bytes > 0:
                read_bytes = self._read_pipe(descriptor)
                if not read_bytes:
                    break
                left_bytes -= read_bytes
        while self._read_file():
            pass

    def _feed(self, stream: Stream, data: bytes) -> None:
        """Give the watcher as much of the output as the limit allows."""
        if self._muted:
            return
        self._heard_at = time.monotonic()
        while data and self._fed_bytes < self._limit_bytes:
            room_bytes = int(min(len(data), self._limit_bytes - self._fed_bytes))
            counted_bytes = self._watcher.feed(stream, data[:room_bytes])
            self._fed_bytes += room_bytes if counted_bytes is None else counted_bytes
            data = data[room_bytes:]
            self._ask_watcher()
        if data:
            self._stop_for_flooding()
            self._muted = True

    def _ask_watcher(self) -> None:
        state = self._watcher.poll()
        if state == "busy":
            self._heard_at = time.monotonic()
        if state == "stop":
            self._stop(Ending.STOPPED, "It was asked to stop")
        elif state == "answered":
            self._answered_at = min(self._answered_at, time.monotonic())
        else:
            self._answered_at = math.inf

    def _enforce_bounds(self) -> float:
        """Stop the program if it is past a bound; return the seconds until it next could be."""
        if not self._muted:
            self._ask_watcher()
        if self._stop_reason:
            return math.inf
        due_at, ending, bound_seconds = self._nearest_bound()
        left_seconds = due_at - time.monotonic()
        if left_seconds > 0:
            return left_seconds
        if ending is Ending.SILENT:
            quiet_seconds = traffic.seconds_since_data(self._pid)  # asked only now, since it walks every process
            if quiet_seconds < bound_seconds:
                self._heard_at = time.monotonic() - quiet_seconds
                return 0
        self._stop(ending, _BOUND_DETAILS[ending].format(bound_seconds))
        return 0

    def _nearest_bound(self) -> tuple[float, Ending, float]:
        """When the program will pass a bound, what ending that gives, and the bound's length in seconds."""
        bounds = self._bounds
        timeout_at = self._started_at + bounds.total_seconds
        if self._answered_at < math.inf:  # with an answer in hand, running out of time is only lingering
            return min(timeout_at, self._answered_at + bounds.exit_seconds), Ending.LINGERED, bounds.exit_seconds
        if bounds.silence_seconds is not None:
            silent_at = self._heard_at + bounds.silence_seconds
            if silent_at < timeout_at:
                return silent_at, Ending.SILENT, bounds.silence_seconds
        return timeout_at, Ending.TIMED_OUT, bounds.total_seconds

    def _stop_for_flooding(self) -> None:
        if not self._stop_reason or self._stop_reason[0] != Ending.FLOODED:
            self._stop(Ending.FLOODED, f"It printed more than {self._limit_bytes:,} bytes")

    def _stop(self, ending: Ending, detail: str) -> None:
        """Ask the guardian to end the run. The first reason stands, except that a flood overrides any other."""
        if self._stop_reason and ending != Ending.FLOODED:
            return
        self._stop_reason = ending, detail
        self._stopped_at = min(self._stopped_at, time.monotonic())
        if self._requests in self._unsent:  # half a request: its end tells the guardian to drop it
            self._stop_writing(self._requests, close=True)
        elif self._requests in self._owned:
            request = protocol.KILL if ending == Ending.FLOODED else protocol.TERMINATE
            with suppress(BrokenPipeError, BlockingIOError):
                os.write(self._requests, request)

    def _exit(self, reply: tuple[Any, ...]) -> Exit:
        """How the run ended, from the guardian's last reply and our own reason for stopping it."""
        if not reply:
            killed = -signal.SIGKILL if self._pid else None
            return Exit(Ending.ABANDONED, killed, "The worker's guardian process died")
        if reply[0] == protocol.REFUSED:
            _, number, in_folder = reply
            if in_folder:
                detail = f"Cannot enter {str(self._command.cwd)!r}: {os.strerror(number)}"
                return Exit(Ending.NOT_STARTED, detail=detail, transient=True, errno=number)
            return not_started(self._command, number)
        cause, code, survivors = reply
        ending, detail = self._stop_reason or (Ending.EXITED, "")
        if cause == protocol.ABANDONED:
            ending, detail = Ending.ABANDONED, "The worker froze or shut down"
        elif cause == protocol.EXITED and ending in _BOUND_DETAILS:  # it had exited before the bound was noticed
            ending, detail = Ending.EXITED, ""
        if survivors:
            detail = f"{detail or 'It exited'}; {survivors} of its processes could not be killed"
        return Exit(ending, code, detail)


def _output_limit_bytes(command: Command, bounds: Bounds) -> float:
    if bounds.output_bytes is not None:
        return bounds.output_bytes
    if command.stdout_to_file:
        return _FILE_BYTES  # or it could fill the disk
    return math.inf


def _is_readable(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))
