"""One attempt's checkout.

Its .git is the agent's to use or ruin. It borrows the cache's objects as alternates, which git reads and never
changes; hard links would be shared files. Changes are read through a private copy made before the agent starts.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shunter_worker.workspace.errors import WorkspaceError, explained
from shunter_worker.workspace.git import Git, hash_name, split_nul
from shunter_worker.workspace.patch import make_patch
from shunter_worker.workspace.snapshot import stage_everything

_BRANCH = "work"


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
    _git: Git
    _private: Path
    _start_tree: str
    _patch_bytes: int

    @classmethod
    def create(
        cls, git: Git, mirror: Path, path: Path, private: Path, commit: str, start_patch: str | None, patch_bytes: int
    ) -> Self:
        """Check out the mirror's commit at `path`, with `start_patch` staged on top.

        `private` is where the copy of .git goes, and `patch_bytes` is the most that `changes` will return.
        """
        git_dir = path / ".git"
        git = replace(git, action="check out the repository")
        object_format = f"--object-format={hash_name(commit)}"
        git("init", "--quiet", "--template=", f"--initial-branch={_BRANCH}", object_format, str(path))
        _borrow_objects(mirror, git_dir)
        git = git.within(git_dir, path)
        git("update-ref", f"refs/heads/{_BRANCH}", commit)
        start_tree = commit
        if start_patch:
            start_tree = _patched_tree(git, commit, start_patch)
        git("read-tree", "--reset", "-u", start_tree)

        shutil.copytree(git_dir, private)
        (private / "index").rename(private / "start-index")
        # The repository's attributes may not declare a binary file to be text, or text to be binary.
        (private / "info" / "attributes").write_text("* !diff\n")
        reader = replace(git.within(private, path), action="read the attempt's changes", should_stop=lambda: False)
        return cls(path, commit, reader, private, start_tree, patch_bytes)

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


def _borrow_objects(mirror: Path, git_dir: Path) -> None:
    (git_dir / "objects" / "info" / "alternates").write_bytes(bytes(mirror / "objects") + b"\n")
    for usual in ("info", "hooks"):  # tools expect them
        (git_dir / usual).mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(mirror / "shallow", git_dir / "shallow")


def _patched_tree(git: Git, commit: str, patch: str) -> str:
    """The id of the tree that the patch makes of the commit."""
    git("read-tree", commit)
    applying = replace(git, action=f"apply the previous job's patch to {commit[:12]}")
    applying("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode(errors="replace"))
    return git.line("write-tree")
