"""An agent's files, read with care: it may have left links, pipes and huge files anywhere, or may still be running."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shunter_worker.workspace.git import Git, split_nul

Stamp = tuple[int, int, int]
"""A file's mode, size and time of change. If these are the same, it was left alone."""

_READ_BYTES = 16 << 20
_ANY_SIZE = 1 << 62  # a snapshot has its own ceiling


@dataclass(frozen=True)
class TreeReader:
    """Reads a work tree. Its methods take and give paths that are relative to it, with no slash at the end."""

    root: Path
    """The folder."""
    git: Git
    """Works on `root` through our own copy of .git, so it obeys no hook or setting of the agent's."""

    def using(self, **variables: Path) -> Self:
        """The same files, with more in git's environment."""
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, git=replace(self.git, variables={**self.git.variables, **added}))

    def names(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """Run a git command that ends each item with a NUL, and return the items."""
        return [os.fsdecode(item) for item in split_nul(self.git(*arguments, stdin=stdin))]

    def differing(self, old_tree: str, new_tree: str, *options: str) -> list[str]:
        """The paths at which two of git's trees differ."""
        if old_tree == new_tree:
            return []
        return self.names("diff-tree", "-r", "--name-only", "-z", *options, old_tree, new_tree)

    def has_objects(self, ids: Iterable[str]) -> set[str]:
        """Those of the ids that git can find."""
        request = "".join(f"{each}\n" for each in ids)
        if not request:
            return set()
        replies = self.git("cat-file", "--batch-check=%(objectname)", stdin=request.encode())
        return {line for line in replies.decode().splitlines() if not line.endswith(" missing")}

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes]:
        """The content of each of git's blobs, in order."""
        request = "".join(f"{each}\n" for each in ids).encode()
        if not request:
            return
        replies = self.git("cat-file", "--batch=%(objectsize)", stdin=request, limit_bytes=_ANY_SIZE)
        position = 0
        while position < len(replies):
            start = replies.index(b"\n", position) + 1
            end = start + int(replies[position:start])
            yield replies[start:end]
            position = end + 1

    def status(self, path: str) -> os.stat_result | None:
        """None unless it is something that git can store: a file or a link."""
        try:
            status = (self.root / path).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return status
        return None

    def stamp(self, path: str) -> Stamp | None:
        """None unless it is a file or a link."""
        status = self.status(path)
        if status is None:
            return None
        return status.st_mode, status.st_size, status.st_mtime_ns

    def is_folder(self, path: str) -> bool:
        """Whether it is a folder, and not a link to one."""
        return os.path.isdir(self.root / path) and not os.path.islink(self.root / path)

    def is_file(self, path: str) -> bool:
        """Whether it is a file, and not a link to one."""
        return os.path.isfile(self.root / path) and not os.path.islink(self.root / path)

    def is_inside(self, path: str) -> bool:
        """Whether the path lies in the work tree, and no link leads to its folder."""
        root = self.root.resolve()
        parent = (root / path).parent
        return parent.is_relative_to(root) and Path(os.path.realpath(parent)) == parent

    def children(self, folder: str) -> list[str]:
        """What a folder holds, other than .git."""
        if not self.is_folder(folder):
            return []
        try:
            names = os.listdir(self.root / folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [os.path.join(folder, name) for name in sorted(names) if name != ".git"]

    def files(self, path: str, skip: Callable[[str], object] = lambda _: False) -> Iterator[str]:
        """The files and links at or under a path. A folder that `skip` accepts is not opened."""
        pending = [path]
        while pending:
            current = pending.pop()
            if skip(current):
                continue
            if self.status(current):
                yield current
            elif os.access(self.root / current, os.R_OK | os.X_OK):
                pending += reversed(self.children(current))

    def read(self, path: str, limit_bytes: int = _READ_BYTES) -> str:
        """The start of a file, or nothing if it is no readable file of the work tree."""
        if not self.is_file(path) or not self.is_inside(path):
            return ""
        try:
            with (self.root / path).open("rb") as file:
                return os.fsdecode(file.read(limit_bytes))
        except (FileNotFoundError, PermissionError):
            return ""


def join_nul(items: Iterable[str]) -> bytes:
    """Input for a git command that is given -z."""
    return b"".join(os.fsencode(item) + b"\0" for item in items)
