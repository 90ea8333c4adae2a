"""A folder of results that all of a host's worker processes share.

Its locks are the kernel's, so they end with a worker that is killed, and nothing has to notice that it died.
"""

import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shunter_worker.process import remove_tree
from shunter_worker.workspace.errors import WorkspaceError, stopped
from shunter_worker.workspace.folders import create_and_lock

_LONGEST_UNUSED_SECONDS = 30 * 86400
_POLL_SECONDS = 0.05
_SIZE_FILE = "bytes"


def cache_key(*parts: object) -> str:
    """A name for the result that these JSON values decide."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    """The folder for one result. Its size is written last and removed first, so it also says that the rest is whole."""

    path: Path

    @property
    def size_bytes(self) -> int:
        """Zero unless it holds a result."""
        try:
            return int((self.path / _SIZE_FILE).read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def mark_filled(self, size_bytes: int) -> None:
        """Offer the result to others."""
        (self.path / _SIZE_FILE).write_text(str(max(size_bytes, 1)))

    def mark_empty(self) -> None:
        """Withdraw the result, before its files are touched."""
        (self.path / _SIZE_FILE).unlink(missing_ok=True)

    @contextmanager
    def taking_turns(self, task: str, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Wait until no other thread or process is doing this task for the entry."""
        with (self.path / f"{task}.lock").open("w") as file:
            while not _try_lock(file.fileno()):
                if should_stop():
                    raise stopped()
                time.sleep(_POLL_SECONDS)
            yield


class HostCache:
    """Entries in `folder`, within `limit_bytes` as far as those in use allow."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.folder = folder
        self._limit_bytes = limit_bytes

    @contextmanager
    def using(self, key: str) -> Iterator[Entry]:
        """The key's entry, which may be empty. It is safe from eviction meanwhile."""
        self._make_folder()
        entry = Entry(self.folder / key)
        descriptor = create_and_lock(entry.path, fcntl.LOCK_SH)
        try:
            os.utime(descriptor)  # the time of its last use
            yield entry
        finally:
            os.close(descriptor)

    def evict(self) -> None:
        """Remove unused entries: the empty ones, the long forgotten, and then the oldest until the rest fit."""
        entries = []
        for path in self.folder.glob("*"):
            with suppress(OSError):  # another worker is evicting too
                entries.append((path.stat().st_mtime, Entry(path).size_bytes, path))
        excess_bytes = sum(size_bytes for _, size_bytes, _ in entries) - self._limit_bytes
        for used_at, size_bytes, path in sorted(entries):
            is_forgotten = time.time() - used_at > _LONGEST_UNUSED_SECONDS
            if (excess_bytes > 0 or is_forgotten or not size_bytes) and _remove_if_unused(Entry(path), size_bytes):
                excess_bytes -= size_bytes

    def _make_folder(self) -> None:
        """Its name can be guessed, and it may be in a temporary folder where anyone can write."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.folder.lstat()
        is_private = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if not is_private:
            hint = "Remove it, or give the worker a `work_dir` of its own."
            raise WorkspaceError.of(f"{self.folder} is not this user's private folder", hint=hint)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove_if_unused(entry: Entry, size_bytes: int) -> bool:
    """Whether the entry is gone. It stays if it was filled or replaced since it had that size."""
    try:
        descriptor = os.open(entry.path, os.O_RDONLY)
    except FileNotFoundError:
        return True
    try:
        if not _try_lock(descriptor) or os.fstat(descriptor).st_nlink == 0 or entry.size_bytes != size_bytes:
            return False
        entry.mark_empty()
        remove_tree(entry.path)
        return True
    finally:
        os.close(descriptor)
