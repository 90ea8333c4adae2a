"""Tracked files that the agent has hidden, as `git sparse-checkout` does. They are missing, but were not deleted.

Its index marks each as skip-worktree, and says what it holds, which may be an edit that was committed first.
"""

import os
import re
import shutil
from collections.abc import Collection, Container, Mapping
from pathlib import Path

from shunter_worker.workspace.changes.by_products import is_in_by_product
from shunter_worker.workspace.changes.history import with_agents_objects
from shunter_worker.workspace.changes.reader import TreeReader, join_nul
from shunter_worker.workspace.changes.submodules import SUBMODULE_MODE
from shunter_worker.workspace.git import GitFailed

_PLAIN_INDEX = "DIRC\0\0\0\2"  # git's usual format, which has no room for the mark
_SKIPPED = "S "
_LFS_POINTER = re.compile(r"version https://git-lfs\.\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_POINTER_BYTES = 1024


def find_hidden(tree: TreeReader, git_dir: str = ".git", folder: str = "") -> dict[str, str]:
    """The index's entry for each, by path. `git_dir` and `folder` may name a linked work tree.

    It runs no git unless the index could have such a mark.
    """
    index = f"{git_dir}/index"
    if tree.read(index, len(_PLAIN_INDEX)) in ("", _PLAIN_INDEX):
        return {}
    # A sparse index has one entry for a whole folder, and git needs the objects to list its files.
    reader = with_agents_objects(tree).using(GIT_INDEX_FILE=tree.root / index)
    try:
        entries = _entries(reader, "-t")
    except GitFailed:
        return {}
    return {
        path: entry.removeprefix(_SKIPPED)
        for path, entry in entries.items()
        if entry.startswith(_SKIPPED) and _is_vacant(tree, os.path.join(folder, path))
    }


def stage_hidden(tree: TreeReader, hidden: Mapping[str, str], given: Container[str]) -> list[str]:
    """Give our index the agent's version of each hidden file that belongs in a patch, and return those files."""
    if not hidden:
        return []
    ours = _entries(tree)
    paths = [path for path in hidden if path in ours or not (path in given or is_in_by_product(path))]
    changed = [path for path in paths if hidden[path] != ours.get(path) and not hidden[path].startswith(SUBMODULE_MODE)]
    if changed:
        blobs = "".join(f"{hidden[path].split()[1]}\n" for path in changed)
        pack = Path(tree.git.variables["GIT_DIR"], "objects", "pack", "pack")
        with_agents_objects(tree).git("pack-objects", "--quiet", str(pack), stdin=blobs.encode())
        tree.git("update-index", "-z", "--index-info", stdin=join_nul(f"{hidden[path]}\t{path}" for path in changed))
    return [path for path in paths if path in ours or path in changed]


def bring_back(tree: TreeReader, paths: Collection[str]) -> None:
    """Write hidden files from our index, once the agent has ended, so that verify sees what the patch holds."""
    tree.git("checkout-index", "-z", "--stdin", stdin=join_nul(paths))
    for path in paths:
        pointer = _LFS_POINTER.fullmatch(tree.read(path, _POINTER_BYTES))
        if pointer:  # our git runs no filter
            digest = pointer[1]
            data = f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}"
            if tree.is_file(data) and tree.is_inside(data):
                shutil.copyfile(tree.root / data, tree.root / path)


def _entries(tree: TreeReader, *options: str) -> dict[str, str]:
    lines = (line.partition("\t") for line in tree.names("ls-files", "--stage", "-z", *options))
    return {path: entry for entry, _, path in lines}


def _is_vacant(tree: TreeReader, path: str) -> bool:
    """Whether nothing is at the path, and no file or link has taken the place of a folder on the way to it."""
    try:
        (tree.root / path).lstat()
    except FileNotFoundError:
        return tree.is_inside(path)
    except OSError:
        return False
    return False
