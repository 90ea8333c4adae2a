"""Walking, comparing and moving trees of files, without ever following a link."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def walk(root: Path, enter: Callable[[str], bool] = lambda _: True) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything under `root`, with its relative path, and each folder before what it holds."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with os.scandir(f"{root}/{prefix}") as listing:
            items = sorted(listing, key=lambda item: item.name)
        for item in items:
            path = prefix + item.name
            yield path, item
            if item.is_dir(follow_symlinks=False) and enter(path):
                prefixes.append(f"{path}/")


def paths_in_checkout(root: Path) -> set[str]:
    """Its files and folders, those of submodules included. Of a .git, only the name."""
    return {path for path, _ in walk(root, enter=lambda path: os.path.basename(path) != ".git")}


def new_in_checkout(root: Path, before: set[str]) -> list[str]:
    """The topmost paths that `paths_in_checkout` did not have."""

    def enter(path: str) -> bool:
        return path in before and os.path.basename(path) != ".git"

    return [path for path, _ in walk(root, enter) if path not in before]


def fingerprint(root: Path) -> str:
    """It is the same for a tree and its `cp -a`, and changes when anything is added, removed or written to."""
    lines = []
    for path, item in walk(root):
        if item.is_file(follow_symlinks=False):
            status = item.stat(follow_symlinks=False)
            lines.append(f"{path} {status.st_mode} {status.st_size} {status.st_mtime_ns}")
        elif item.is_symlink():
            lines.append(f"{path} {os.readlink(item.path)}")
        else:
            lines.append(path)
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()


def size_bytes(root: Path) -> int:
    """The disk space that a tree takes."""
    statuses = (item.stat(follow_symlinks=False) for _, item in walk(root))
    blocks_by_inode = {status.st_ino: status.st_blocks for status in statuses}
    return 512 * sum(blocks_by_inode.values())


def move_in(source: Path, target: Path) -> None:
    """Move a file or folder. Whatever is at `target` already stays, and two folders are merged."""
    if not os.path.lexists(target):
        if is_folder(source):  # a folder that changes parents must be writable
            source.chmod(source.stat().st_mode | stat.S_IWUSR)
        with writable(source.parent):
            source.rename(target)
    elif is_folder(source) and is_folder(target):
        for child in source.iterdir():
            move_in(child, target / child.name)


def is_file_in(root: Path, path: str) -> bool:
    """Whether it is a regular file, with no link on the way to it."""
    return os.path.realpath(root / path) == str(root / path) and (root / path).is_file()


def is_folder(path: Path) -> bool:
    """Whether it is a folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


@contextmanager
def writable(path: str | Path) -> Iterator[None]:
    """Lets a file or folder be changed, and then restores its mode, and the times by which tools judge caches."""
    status = os.stat(path)
    is_read_only = not status.st_mode & stat.S_IWUSR
    if is_read_only:
        os.chmod(path, status.st_mode | stat.S_IWUSR)
    yield
    if is_read_only:
        os.chmod(path, status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
