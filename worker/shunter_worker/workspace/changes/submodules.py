"""Work inside submodules, which no patch of the outer repository can hold.

Git is never run in one, as it would obey that submodule's own configuration.
"""

import os

from shunter_worker.workspace.changes.by_products import rule_by_name
from shunter_worker.workspace.changes.history import read_reflog
from shunter_worker.workspace.changes.reader import Stamp, TreeReader
from shunter_worker.workspace.changes.wording import naming

SUBMODULE_MODE = "160000"
"""Its mode in git's index and trees."""

# How the reflog says that HEAD went to a commit that already existed.
_MOVES = ("checkout:", "clone:", "reset:")


class Submodules:
    """Remembers the submodules' files as they are when this is made."""

    def __init__(self, tree: TreeReader, start_tree: str) -> None:
        self._tree = tree
        entries = tree.names("ls-tree", "-r", "-d", "-z", start_tree)
        self._paths = [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]
        self._before = {path: self._stamps(path) for path in self._paths}

    def warnings(self, changed: list[str]) -> list[str]:
        """What happened in them since. `changed` are the paths that the patch changes."""
        edited: list[str] = []
        present = [path for path in self._paths if self._tree.is_inside(path) and self._tree.is_folder(path)]
        for path in present:
            differences = self._before[path].items() ^ self._stamps(path).items()
            edited += [file for file, _ in differences]
        committed = [path for path in present if is_at_agents_commit(self._tree, path)]
        moved = [path for path in present if path in changed]
        return [
            *naming("Left out of the patch, as changes inside a submodule", edited),
            *naming("Left out of the patch, as commits that exist only in this checkout's submodule", committed),
            *naming("The patch moves a submodule to another commit, which only `git apply --index` records", moved),
        ]

    def _stamps(self, submodule: str) -> dict[str, Stamp | None]:
        return {path: self._tree.stamp(path) for path in self._tree.files(submodule, skip=rule_by_name)}


def is_at_agents_commit(tree: TreeReader, submodule: str) -> bool:
    """Whether a submodule's HEAD is a commit that was made in this checkout."""
    git_dir = f"{submodule}/.git"
    if tree.is_file(git_dir):
        target = tree.read(git_dir).removeprefix("gitdir:").strip()
        git_dir = os.path.normpath(os.path.join(submodule, target))
    moves = read_reflog(tree, f"{git_dir}/logs/HEAD")
    if not moves:
        return False
    arrival = next(move.message for move in moves if move.commit == moves[-1].commit)
    return bool(arrival) and not arrival.startswith(_MOVES) and not arrival.endswith("Fast-forward")
