"""One attempt's checkout.

Its .git is the agent's to use or ruin. Changes are read through a private copy made before the agent starts.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shunter_worker.workspace import lfs
from shunter_worker.workspace.changes import Changes, Collector
from shunter_worker.workspace.work_tree import WorkTree


@dataclass(frozen=True)
class Checkout:
    """A work tree for the agent, and the means to read what became of it."""

    path: Path
    """The work tree."""
    commit: str
    """The base commit."""
    object_stores: tuple[Path, ...]
    """The folders outside `path` that git reads there. A sandbox must show them, read-only, at the same paths."""
    warnings: tuple[str, ...]
    """What the user's clone may have and this lacks."""
    collector: Collector
    """Reads what became of the files."""

    @classmethod
    def create(cls, tree: WorkTree, private: Path, patch_bytes: int, warnings: tuple[str, ...]) -> Self:
        """`private` is where the copy of .git goes, and `patch_bytes` is the most that `changes` will return."""
        git_dir = tree.path / ".git"
        shutil.copytree(git_dir, private, ignore=lambda folder, _: [lfs.FOLDER] if folder == str(git_dir) else [])
        (private / "index").rename(private / "start-index")
        # The repository's attributes may not declare a binary file to be text, or text to be binary.
        (private / "info" / "attributes").write_text("* !diff\n")
        reader = replace(
            tree.git.within(private, tree.path), action="read the attempt's changes", should_stop=lambda: False
        )
        collector = Collector(reader, tree.path, private, tree.commit, tree.start_tree, patch_bytes)
        return cls(tree.path, tree.commit, tree.object_stores, warnings, collector)

    def changes(self) -> Changes:
        """What the folder holds now, committed or not. It may be called again, also after a stop."""
        return self.collector.collect()
