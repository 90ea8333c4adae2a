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
from shunter_worker.workspace.git import Git
from shunter_worker.workspace.patch import make_patch
from shunter_worker.workspace.snapshot import stage_everything

_BRANCH = "work"


@dataclass(frozen=True)
class Changes:
    patch: str
    """Against the base commit, so it includes the start patch."""
    files: tuple[str, ...]
    """Every path in the patch; a renamed file has both of its names here."""
    changed: bool
    """Whether anything differs from what the attempt started with."""


@dataclass(frozen=True)
class Checkout:
    path: Path
    commit: str
    _git: Git
    _private: Path
    _start_tree: str
    _patch_bytes: int

    @classmethod
    def create(
        cls, git: Git, mirror: Path, path: Path, private: Path, commit: str, start_patch: str | None, patch_bytes: int
    ) -> Self:
        git_dir = path / ".git"
        git = replace(git, action="check out the repository")
        object_format = "--object-format=" + ("sha1" if len(commit) == 40 else "sha256")
        git("init", "--quiet", "--template=", f"--initial-branch={_BRANCH}", object_format, str(path))
        _borrow(mirror, git_dir)
        git = git.within(git_dir, path)
        git("update-ref", f"refs/heads/{_BRANCH}", commit)
        start_tree = _patched(git, commit, start_patch) if start_patch else commit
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
            files = self._differing(self.commit)
            changed = bool(files if self._start_tree == self.commit else self._differing(self._start_tree))
            return Changes(make_patch(git, self.commit, files, self._patch_bytes) if files else "", files, changed)

    def _differing(self, tree: str) -> tuple[str, ...]:
        names = self._git("diff-index", "--cached", "--name-only", "-z", tree, "--").split(b"\0")[:-1]
        return tuple(name.decode(errors="backslashreplace") for name in names)


def _borrow(mirror: Path, git_dir: Path) -> None:
    (git_dir / "objects" / "info" / "alternates").write_bytes(bytes(mirror / "objects") + b"\n")
    for usual in ("info", "hooks"):  # tools expect them
        (git_dir / usual).mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(mirror / "shallow", git_dir / "shallow")


def _patched(git: Git, commit: str, patch: str) -> str:
    git("read-tree", commit)
    applying = replace(git, action=f"apply the previous job's patch to {commit[:12]}")
    applying("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode(errors="replace"))
    return git.line("write-tree")
