"""Storing what a work tree holds as one of git's trees, without running anything that the agent could have configured.

`git add` will not do: it runs `git status` inside submodules, under their own configuration, it records a nested
repository as a link to a commit that nobody else has, and it dies if a file goes while it runs.
"""

import hashlib
import re
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from shunter_worker.workspace.changes import conversions
from shunter_worker.workspace.changes.hidden import stage_hidden
from shunter_worker.workspace.changes.new_files import NewFiles, find_new_files
from shunter_worker.workspace.changes.reader import Stamp, TreeReader, join_nul
from shunter_worker.workspace.changes.sizes import heaviest
from shunter_worker.workspace.changes.submodules import SUBMODULE_MODE, is_at_agents_commit
from shunter_worker.workspace.errors import too_large
from shunter_worker.workspace.git import hash_name

_REGULAR_FILE = "100"  # how the modes of plain and executable files begin
_LEAST_CEILING_BYTES = 1 << 30
_LFS_DIGEST = re.compile(rb"\Aversion https://git-lfs\..*^oid sha256:(\w+)$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    """A work tree at one moment."""

    tree_id: str
    """Git's id for what belongs in the patch."""
    new: NewFiles
    """What became of each untracked path."""
    converted: list[str]
    """The files that .gitattributes will not let a checkout have byte for byte."""
    damaged_pointers: list[str]
    """The LFS files that the agent edited as pointers, without their data."""
    hidden: list[str]
    """The files that it has although the work tree lacks them, since the agent only hid them."""


@dataclass(frozen=True)
class _Entry:
    """A tracked path that may have changed."""

    path: str
    old_mode: str
    new_mode: str
    old_id: str
    deleted: bool


def take_snapshot(
    tree: TreeReader,
    base_commit: str,
    given: Mapping[str, Stamp | None],
    patch_bytes: int,
    *,
    hidden: Mapping[str, str],
    with_new_files: bool = True,
) -> Snapshot:
    """Bring git's index up to date with the files, and store it.

    `given` are the paths that are not the agent's, and `hidden` is what `find_hidden` found.
    """
    kept_hidden = stage_hidden(tree, hidden, given)
    entries = [entry for entry in _touched(tree) if not _is_as_given(tree, entry.path, given)]
    entries = [entry for entry in entries if not (entry.deleted and entry.path in hidden)]
    gone = {entry.path for entry in entries if _is_gone(tree, entry)}
    _update_index(tree, gone, "--force-remove")

    edited = [entry for entry in entries if entry.path not in gone and not _is_untouched(tree, entry)]
    new = NewFiles()
    if with_new_files:
        new = find_new_files(tree, base_commit, sorted(gone), given)
    attributes = conversions.attributes_of(tree, [entry.path for entry in edited] + new.wanted)
    unedited = _unedited_lfs_files(tree, [entry for entry in edited if entry.path in attributes.lfs])
    paths = [entry.path for entry in edited if entry.path not in unedited] + new.wanted
    _refuse_if_huge(tree, paths, patch_bytes)
    _update_index(tree, paths, "--add", "--remove", "--replace")
    _update_index(tree, [entry.path for entry in edited if _was_given_executable(entry, given)], "--chmod=-x")

    converted = conversions.keep_bytes(tree, [path for path in paths if path in attributes.converting])
    damaged = [path for path in paths if path in attributes.lfs and conversions.is_damaged_pointer(tree, path)]
    return Snapshot(tree.git.line("write-tree"), new, converted, damaged, kept_hidden)


def touched_paths(tree: TreeReader) -> list[str]:
    """The tracked paths that may differ from the index."""
    return [entry.path for entry in _touched(tree)]


def _refuse_if_huge(tree: TreeReader, paths: Collection[str], patch_bytes: int) -> None:
    """Staging copies the files, so refuse first what could never fit in a patch.

    The ceiling is far above the limit, because moved and repetitive files make small patches.
    """
    ceiling_bytes = max(_LEAST_CEILING_BYTES, 64 * patch_bytes)
    statuses = {path: tree.status(path) for path in paths}
    sizes = {path: status.st_size for path, status in statuses.items() if status}
    if sum(sizes.values()) > ceiling_bytes:
        raise too_large(f"The changed files are far beyond limits.patch_bytes. {heaviest(sizes)}")


def _update_index(tree: TreeReader, paths: Collection[str], *options: str) -> None:
    if paths:
        tree.git("update-index", *options, "-z", "--stdin", stdin=join_nul(paths))


def _touched(tree: TreeReader) -> list[_Entry]:
    fields = tree.names("diff-files", "--raw", "-z", "--ignore-submodules=dirty")
    entries = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, _, status = header[1:].split()
        entries.append(_Entry(path, old_mode, new_mode, old_id, status == "D"))
    return entries


def _is_as_given(tree: TreeReader, path: str, given: Mapping[str, Stamp | None]) -> bool:
    return path in given and given[path] == tree.stamp(path)


def _was_given_executable(entry: _Entry, given: Mapping[str, Stamp | None]) -> bool:
    """Whether its new mode is set-up's doing, and so no part of the agent's edit."""
    stamp = given.get(entry.path)
    if stamp is None or (entry.old_mode, entry.new_mode) != ("100644", "100755"):
        return False
    return bool(stamp[0] & stat.S_IXUSR)


def _is_gone(tree: TreeReader, entry: _Entry) -> bool:
    if entry.deleted:
        return True
    if entry.old_mode == entry.new_mode == SUBMODULE_MODE:
        return False
    return tree.status(entry.path) is None  # something else, such as a folder or a pipe, has taken its place


def _is_untouched(tree: TreeReader, entry: _Entry) -> bool:
    """Git would report a file that was committed with line ends that its attributes forbid, though nobody edited it."""
    if entry.old_mode == entry.new_mode == SUBMODULE_MODE:
        return is_at_agents_commit(tree, entry.path)  # nobody else has that commit, so the patch must not name it
    if entry.old_mode != entry.new_mode or not entry.old_mode.startswith(_REGULAR_FILE):
        return False
    status = tree.status(entry.path)
    if status is None:
        return False
    header = b"blob %d\0" % status.st_size
    return _digest(tree, entry.path, hash_name(entry.old_id), header) == entry.old_id


def _unedited_lfs_files(tree: TreeReader, entries: Collection[_Entry]) -> set[str]:
    """Those that hold just the data for which their committed pointers stand."""
    files = [entry for entry in entries if entry.old_mode == entry.new_mode and tree.is_file(entry.path)]
    unedited = set()
    for entry, blob in zip(files, tree.blobs(entry.old_id for entry in files), strict=True):
        pointer = _LFS_DIGEST.search(blob)
        if pointer and _digest(tree, entry.path, "sha256") == pointer[1].decode():
            unedited.add(entry.path)
    return unedited


def _digest(tree: TreeReader, path: str, algorithm: str, header: bytes = b"") -> str | None:
    """None if the file has just gone."""
    try:
        with (tree.root / path).open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header, usedforsecurity=False)).hexdigest()
    except FileNotFoundError:
        return None
