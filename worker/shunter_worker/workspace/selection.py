"""The files of one of git's trees that some patterns match. Git does the matching, as it does for .gitignore."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from shunter_worker.workspace.changes.submodules import SUBMODULE_MODE
from shunter_worker.workspace.git import Git, split_nul

_LINK_MODE = "120000"


def selected_files(git: Git, tree: str, patterns: Sequence[str]) -> dict[str, str]:
    """Each matching path, with its mode and git's id for its content. Git's index must hold `tree`.

    A link or a submodule on the way to a pattern's files decides what they hold, so it is selected too. A link also
    has the id of what it leads to.
    """
    files = _matching(git, patterns)
    folders = _leading_folders(patterns)
    for path, identity in _matching(git, [f"/{folder}" for folder in folders]).items():
        if identity.startswith((_LINK_MODE, SUBMODULE_MODE)) and any(_is_at(path, folder) for folder in folders):
            files[path] = identity

    for path in [path for path, identity in files.items() if identity.startswith(_LINK_MODE)]:
        question = f"{tree}:".encode() + os.fsencode(path) + b"\n"
        target = git("cat-file", "--batch-check=%(objectname)", "--follow-symlinks", stdin=question).split()[0]
        if not target.startswith(tree.encode()):  # git repeats a question that it cannot answer
            files[path] += f" {target.decode()}"
    return files


def submodule_commits(git: Git) -> dict[str, str]:
    """The commit of each submodule in git's index. Its path ends with a slash, unlike any of `selected_files`."""
    commits = {}
    for entry in split_nul(git("ls-files", "--stage", "-z")):
        identity, _, path = os.fsdecode(entry).partition("\t")
        if identity.startswith(SUBMODULE_MODE):
            commits[f"{path}/"] = identity
    return commits


def differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """The paths that were added, removed or changed between two selections."""
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def _matching(git: Git, patterns: Sequence[str]) -> dict[str, str]:
    if not patterns:
        return {}
    excludes = [f"--exclude={pattern}" for pattern in patterns]
    files = {}
    for entry in split_nul(git("ls-files", "--cached", "--ignored", "--stage", "-z", *excludes)):
        identity, _, path = os.fsdecode(entry).partition("\t")
        files[path] = identity
    return files


def _leading_folders(patterns: Sequence[str]) -> list[str]:
    """For `a/b/*.yml`, they are `a` and `a/b`."""
    folders = []
    for pattern in patterns:
        if pattern.startswith("!"):
            continue
        parts = pattern.removeprefix("/").split("/")[:-1]
        if "**" in parts:
            parts = parts[: parts.index("**")]
        folders += ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return folders


def _is_at(path: str, folder_pattern: str) -> bool:
    return path.count("/") == folder_pattern.count("/") and fnmatchcase(path, folder_pattern)
