"""One attempt's checkout.

Its .git is the agent's to use or ruin. Changes are read through a private copy made before the agent starts.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shunter_worker.workspace import lfs
from shunter_worker.workspace.errors import WorkspaceError, explained
from shunter_worker.workspace.git import Git, split_nul
from shunter_worker.workspace.patch import make_patch
from shunter_worker.workspace.snapshot import stage_everything
from shunter_worker.workspace.work_tree import WorkTree


@dataclass(frozen=True)
class Changes:
    """What an attempt did to its checkout."""

    patch: str
    """Against the base commit, so it includes the start patch."""
    files: tuple[str, ...]
    """Every path in the patch; a renamed file has both of its names here."""
    changed: bool
    """Whether anything differs from what the attempt started with."""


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
    _git: Git
    _private: Path
    _start_tree: str
    _patch_bytes: int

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
        return cls(tree.path, tree.commit, tree.object_stores, warnings, reader, private, tree.start_tree, patch_bytes)

    def changes(self) -> Changes:
        """What the folder holds now, committed or not. It may be called again, also after a stop."""
        git = self._git
        with explained(git.action):
            if self.path.is_symlink() or not self.path.is_dir():
                raise WorkspaceError.of(f"Cannot {git.action}: the checkout was removed")
            # With its time stamp, by which git knows the files whose own stamps cannot be trusted.
            shutil.copy2(self._private / "start-index", self._private / "index")
            (self._private / "index.lock").unlink(missing_ok=True)
            stage_everything(git, self.path, self._patch_bytes)
            files = self._paths_differing_from(self.commit)
            if self._start_tree == self.commit:
                changed = bool(files)
            else:
                changed = bool(self._paths_differing_from(self._start_tree))
            patch = make_patch(git, self.commit, files, self._patch_bytes) if files else ""
            return Changes(patch, files, changed)

    def _paths_differing_from(self, tree: str) -> tuple[str, ...]:
        names = split_nul(self._git("diff-index", "--cached", "--name-only", "-z", tree, "--"))
        return tuple(name.decode(errors="backslashreplace") for name in names)
