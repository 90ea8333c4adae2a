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
from shunter_worker.workspace.git import Git, GitFailed, hash_name, split_nul

_SUBMODULE = b"160000"  # its mode in the index
_REGULAR_FILE = b"100"  # how the modes of plain and executable files begin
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
    """Bring git's index up to date with the work tree at `root`."""
    entries = _touched(git)
    gone = {entry.path for entry in entries if _is_gone(root, entry)}
    _update_index(git, gone, "--force-remove")
    paths = [entry.path for entry in entries if entry.path not in gone and not _is_untouched(root, entry)]
    paths += _untracked(git, root) + _added_despite_ignore(git, root)
    _refuse_if_huge(root, paths, patch_bytes)
    _update_index(git, paths, "--add", "--remove", "--replace")


def _refuse_if_huge(root: Path, paths: Iterable[bytes], patch_bytes: int) -> None:
    """Staging copies the files, so refuse first what could never fit in a patch.

    The ceiling is far above the limit, because moved and repetitive files make small patches.
    """
    ceiling_bytes = max(_LEAST_CEILING_BYTES, 64 * patch_bytes)
    statuses = (_file_status(root, path) for path in paths)
    if sum(status.st_size for status in statuses if status) > ceiling_bytes:
        raise too_large(f"The changed files hold more than {ceiling_bytes:,} bytes, far beyond limits.patch_bytes")


def _update_index(git: Git, paths: Iterable[bytes], *options: str) -> None:
    listing = b"".join(path + b"\0" for path in paths)
    if listing:
        git("update-index", *options, "-z", "--stdin", stdin=listing)


def _touched(git: Git) -> list[_Entry]:
    fields = split_nul(git("diff-files", "--raw", "-z", "--ignore-submodules=dirty"))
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
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        return status
    return None


def _is_gone(root: Path, entry: _Entry) -> bool:
    if entry.deleted:
        return True
    if entry.old_mode == entry.new_mode == _SUBMODULE:
        return False
    return _file_status(root, entry.path) is None  # something else, such as a folder or a pipe, has taken its place


def _is_untouched(root: Path, entry: _Entry) -> bool:
    """Git would report a file that was committed with line ends that its attributes forbid, though nobody edited it."""
    if entry.old_mode != entry.new_mode or not entry.old_mode.startswith(_REGULAR_FILE):
        return False
    with (root / os.fsdecode(entry.path)).open("rb") as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.new(hash_name(entry.old_id), header, usedforsecurity=False)
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest().encode() == entry.old_id


def _untracked(git: Git, root: Path) -> list[bytes]:
    """New files, with those in nested repositories: git looks inside one once the index has a path there."""
    placeholders: list[bytes] = []
    while True:
        output = git.run("ls-files", "--others", "--exclude-standard", "-z")
        _refuse_if_unreadable(git, output.stderr)
        paths = split_nul(bytes(output.stdout))
        nested = {path + _PLACEHOLDER for path in paths if path.endswith(b"/")}.difference(placeholders)
        if not nested:
            # No placeholder exists on disk, so staging them takes them out of the index again.
            return [path for path in paths if _file_status(root, path)] + placeholders
        empty = git.line("hash-object", "--stdin").encode()
        listing = b"".join(b"100644 %s\t%s\0" % (empty, path) for path in nested)
        git("update-index", "-z", "--index-info", stdin=listing)
        placeholders += nested


def _refuse_if_unreadable(git: Git, stderr: bytes) -> None:
    """Git only warns of a folder that it cannot open, and its files would be missing from the patch."""
    for line in stderr.splitlines():
        if b"could not open directory" in line:
            complaint = line.decode(errors="replace").removeprefix("warning: ")
            raise WorkspaceError.of(f"Cannot {git.action}: {complaint}")


def _added_despite_ignore(git: Git, root: Path) -> list[bytes]:
    """What the agent took with `git add --force`. Its index is read as a list of names and nothing more."""
    index = root / ".git" / "index"
    if not os.path.isfile(index):
        return []
    with_agents_index = replace(git, variables={**git.variables, "GIT_INDEX_FILE": str(index)})
    listing = ("ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
    try:
        paths = set(split_nul(with_agents_index(*listing)))
    except GitFailed:
        return []
    if paths:
        paths.difference_update(split_nul(git(*listing)))
    return [path for path in paths if _is_inside(root, path) and _file_status(root, path)]


def _is_inside(root: Path, path: bytes) -> bool:
    """Whether the path lies in the checkout, and no link leads to its folder."""
    parent = (root.resolve() / os.fsdecode(path)).parent
    return parent.is_relative_to(root.resolve()) and Path(os.path.realpath(parent)) == parent
