"""Caps on what one sandbox uses.

The worker measures, and kills a sandbox that is over. That needs no privilege, and tells which cap it was.
Limits of the kernel stand behind it, for what could do harm between two measurements.
"""

import os
import re
import resource
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter.settings.sandbox import SandboxSettings

_BLOCK_BYTES = 512
_LEAST_DISK_PAUSE_SECONDS = 0.5
_DISK_PAUSE_FACTOR = 30  # walking a large tree may take a thirtieth of a core
_GLANCE_ENTRIES = 1000  # a few milliseconds
_CLOCK_SLACK_SECONDS = 0.02  # files are stamped by a coarser clock
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)
_RESIDENT_KIB = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL_KIB = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


def kernel_limits(settings: SandboxSettings) -> dict[int, int]:
    """For `setrlimit`. That on processes is above the cap, so that the cap is seen to be passed; root is exempt."""
    return {
        resource.RLIMIT_NPROC: 2 * settings.processes,
        resource.RLIMIT_FSIZE: settings.disk_bytes,
        resource.RLIMIT_CORE: 0,
    }


class Meter:
    """Measures one sandbox, which may write in `folders`."""

    def __init__(self, settings: SandboxSettings, folders: Sequence[Path]) -> None:
        self._settings = settings
        self._folders = folders
        self._started_at = time.time() - _CLOCK_SLACK_SECONDS
        self.disk_pause_seconds = _LEAST_DISK_PAUSE_SECONDS
        """How long to wait before the next `check_disk`."""

    def check_processes(self, first_pid: int) -> Failure | None:
        """Whether there are too many, or they have too much memory. The sandbox's own /proc lists just them."""
        try:
            processes = [path for path in Path(f"/proc/{first_pid}/root/proc").iterdir() if path.name.isdigit()]
        except OSError:  # it has ended
            return None
        statuses = b""
        if len(processes) <= self._settings.processes:
            statuses = _read_all(processes, "status")
        if max(len(processes), _total(_THREADS, statuses)) > self._settings.processes:
            return _over(f"{self._settings.processes:,} processes and threads", "processes")

        most_kib = self._settings.memory_bytes / 1024
        # The first figure is cheap, but counts a page once for each process that shares it.
        if _total(_RESIDENT_KIB, statuses) <= most_kib:
            return None
        if _total(_PROPORTIONAL_KIB, _read_all(processes, "smaps_rollup")) <= most_kib:
            return None
        return _over(f"{self._settings.memory_bytes:,} bytes of memory", "memory_bytes")

    def check_disk(self) -> Failure | None:
        """Whether the files that it has made or changed are too large. What it was given does not count."""
        began_at = time.thread_time()
        failure = self._judge(self._statuses())
        self.disk_pause_seconds = max(_LEAST_DISK_PAUSE_SECONDS, (time.thread_time() - began_at) * _DISK_PAUSE_FACTOR)
        return failure

    def glance_at_disk(self) -> Failure | None:
        """As `check_disk`, but quick enough for the end of every run: in a large tree it sees only the top levels."""
        return self._judge(islice(self._statuses(), _GLANCE_ENTRIES))

    def _judge(self, statuses: Iterable[os.stat_result]) -> Failure | None:
        written = (status for status in statuses if status.st_ctime >= self._started_at)
        blocks_by_inode = {status.st_ino: status.st_blocks for status in written}
        if sum(blocks_by_inode.values()) * _BLOCK_BYTES < self._settings.disk_bytes:
            return None
        return _over(f"{self._settings.disk_bytes:,} bytes of disk", "disk_bytes")

    def _statuses(self) -> Iterator[os.stat_result]:
        """Of everything in its folders, a level at a time."""
        pending = deque(str(folder) for folder in self._folders)
        while pending:
            with suppress(OSError), os.scandir(pending.popleft()) as entries:
                for entry in entries:
                    with suppress(OSError):  # files come and go meanwhile
                        yield entry.stat(follow_symlinks=False)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)


def _read_all(processes: Sequence[Path], name: str) -> bytes:
    texts = []
    for process in processes:
        with suppress(OSError):
            texts.append((process / name).read_bytes())
    return b"".join(texts)


def _total(pattern: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, pattern.findall(text)))


def _over(amount: str, setting: str) -> Failure:
    message = f"The sandbox went over its cap of {amount}"
    return Failure.of(Category.LIMIT, message, hint=f"Raise {setting} under [sandbox], or split the task.")
