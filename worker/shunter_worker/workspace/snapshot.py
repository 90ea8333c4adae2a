"""Staging all that a checkout holds, without running anything that the agent could have configured.

`git add` will not do: it runs `git status` inside submodules, under their own configuration, and it records a nested
repository as a link to a commit that nobody else has.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from shunter_worker.workspace.errors import WorkspaceError, too_large
from shunter_worker.workspace.git import Git, GitFailed

_SUBMODULE = b"160000"
_PLACEHOLDER = b".shunter-placeholder"
_LEAST_CEILING_BYTES = 1 << 30


@dataclass(frozen=True)
class _Entry:
    """A tracked path that may have changed."""

    path: bytes
    old_mode: bytes
    new_mode: bytes
    old_id: bytes
    deleted: bool


def stage_everything(git: Git, root: Path, patch_bytes: int) -> None:
    entries = _touched(git)
    gone = {entry.path for entry in entries if _is_gone(root, entry)}
    _update(git, gone, "--force-remove")
    paths = [entry.path for entry in entries if entry.path not in gone and not _is_untouched(root, entry)]
    paths += _untracked(git, root) + _added_despite_ignore(git, root)
    # Moved and repetitive files make small patches, so this only keeps what is hopeless from doubling the disk used.
    ceiling_bytes = max(_LEAST_CEILING_BYTES, 64 * patch_bytes)
    if sum(status.st_size for path in paths if (status := _file_status(root, path))) > ceiling_bytes:
        raise too_large(f"The changed files hold more than {ceiling_bytes:,} bytes, far beyond limits.patch_bytes")
    _update(git, paths, "--add", "--remove", "--replace")


def _update(git: Git, paths: Iterable[bytes], *options: str) -> None:
    if listing := b"".join(path + b"\0" for path in paths):
        git("update-index", *options, "-z", "--stdin", stdin=listing)


def _touched(git: Git) -> list[_Entry]:
    fields = git("diff-files", "--raw", "-z", "--ignore-submodules=dirty").split(b"\0")[:-1]
    entries = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, _, status = header[1:].split()
        entries.append(_Entry(path, old_mode, new_mode, old_id, status == b"D"))
    return entries


def _file_status(root: Path, path: bytes) -> os.stat_result | None:
    """None unless it is something that git can store."""
    try:
        status = (root / os.fsdecode(path)).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None


def _is_gone(root: Path, entry: _Entry) -> bool:
    still_a_submodule = entry.old_mode == entry.new_mode == _SUBMODULE
    return entry.deleted or not (still_a_submodule or _file_status(root, entry.path))


def _is_untouched(root: Path, entry: _Entry) -> bool:
    """Git would report a file that was committed with line ends that its attributes forbid, though nobody edited it."""
    if entry.old_mode != entry.new_mode or not entry.old_mode.startswith(b"100"):
        return False
    with (root / os.fsdecode(entry.path)).open("rb") as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.new("sha1" if len(entry.old_id) == 40 else "sha256", header, usedforsecurity=False)
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest().encode() == entry.old_id


def _untracked(git: Git, root: Path) -> list[bytes]:
    """New files, with those in nested repositories: git looks inside one once the index has a path there."""
    placeholders: list[bytes] = []
    while True:
        output = git.run("ls-files", "--others", "--exclude-standard", "-z")
        if unread := next((line for line in output.stderr.splitlines() if b"could not open directory" in line), None):
            raise WorkspaceError.of(f"Cannot {git.action}: {unread.decode(errors='replace').removeprefix('warning: ')}")
        paths = bytes(output.stdout).split(b"\0")[:-1]
        nested = {path + _PLACEHOLDER for path in paths if path.endswith(b"/")}.difference(placeholders)
        if not nested:
            return [path for path in paths if _file_status(root, path)] + placeholders  # being absent, they drop out
        empty = git.line("hash-object", "--stdin").encode()
        listing = b"".join(b"100644 %s\t%s\0" % (empty, path) for path in nested)
        git("update-index", "-z", "--index-info", stdin=listing)
        placeholders += nested


def _added_despite_ignore(git: Git, root: Path) -> list[bytes]:
    """What the agent took with `git add --force`. Its index is read as a list of names and nothing more."""
    index = root / ".git" / "index"
    if not os.path.isfile(index):
        return []
    theirs = replace(git, variables={**git.variables, "GIT_INDEX_FILE": str(index)})
    listing = ("ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
    try:
        paths = set(theirs(*listing).split(b"\0")[:-1])
    except GitFailed:
        return []
    if paths:
        paths.difference_update(git(*listing).split(b"\0"))
    return [path for path in paths if _is_inside(root, path) and _file_status(root, path)]


def _is_inside(root: Path, path: bytes) -> bool:
    parent = (root.resolve() / os.fsdecode(path)).parent
    return parent.is_relative_to(root.resolve()) and Path(os.path.realpath(parent)) == parent
