"""Reading files that a running agent can write: no link is followed, no pipe is waited for, and the total is capped."""

import os
import stat
from pathlib import Path
from typing import Self

from shunter_worker.checkpoints.checkpoint import Unusable

_WARILY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ENTRY_BYTES = 1024  # what a name counts for, so that the cap also bounds a flood of empty files


class Allowance:
    """What is left of the cap on one checkpoint's size."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self.left_bytes = limit_bytes

    @classmethod
    def for_one_file(cls, size_bytes: int) -> Self:
        """Room for just one entry, of up to that size."""
        return cls(size_bytes + _ENTRY_BYTES)

    def spend(self, size_bytes: int) -> None:
        """Counts one entry of that size. Raises `Unusable` past the cap."""
        self.left_bytes -= size_bytes + _ENTRY_BYTES
        if self.left_bytes < 0:
            raise Unusable(f"it is larger than limits.checkpoint_bytes ({self._limit_bytes:,} bytes)")


def read_beneath(root: Path, relative: Path, allowance: Allowance) -> bytes | None:
    """The bytes of a regular file; None if it is anything else, is gone, or is reached through a link.

    `root` must have been resolved before the agent started, since the agent may put a link in its place.
    """
    try:
        descriptor = _open_without_links(root / relative)
    except PermissionError:
        raise
    except OSError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(min(os.fstat(descriptor).st_size, allowance.left_bytes + 1))
    finally:
        os.close(descriptor)
    allowance.spend(len(data))
    return data


def _open_without_links(path: Path) -> int:
    """A step at a time, so that a link which appears meanwhile is refused too."""
    # With O_PATH, which only Linux has, a folder on the way need not be readable.
    as_folder = _WARILY | os.O_DIRECTORY | getattr(os, "O_PATH", 0)
    folder = os.open(path.anchor, as_folder)
    try:
        for name in path.parent.parts[1:]:
            inner = os.open(name, as_folder, dir_fd=folder)
            os.close(folder)
            folder = inner
        return os.open(path.name, _WARILY, dir_fd=folder)
    finally:
        os.close(folder)
