"""Filling a folder so that it behaves as the user's clone does: history, branches, tags, submodules and LFS data.

It has no remote, so it holds no URL or login, and nothing can be pushed from it. It borrows a mirror's objects as
alternates, which git reads and never changes; hard links would be shared files.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace import lfs
from shunter_worker.workspace.errors import WorkspaceError, WorkspaceStopped
from shunter_worker.workspace.git import Git, hash_name
from shunter_worker.workspace.mirrors import Mirror
from shunter_worker.workspace.sources import location
from shunter_worker.workspace.start_patch import patched_tree
from shunter_worker.workspace.submodules import Submodule, sources_of, submodules_of


@dataclass(frozen=True)
class WorkTree:
    """A repository that has just been checked out."""

    git: Git
    """Runs in its own .git, so it is not for use once an agent has been there."""
    path: Path
    """Where its files are."""
    commit: str
    """What HEAD is."""
    start_tree: str
    """What the index and the files hold: the commit, or the tree that a start patch made of it."""
    object_stores: tuple[Path, ...]
    """The folders outside `path` that it and its submodules read objects from."""
    submodules: tuple["WorkTree", ...]
    """Those that were filled."""


@dataclass
class WorkTreeBuilder:
    """Makes one attempt's work tree, and those of its submodules."""

    git: Git
    repo: RepoSettings
    open_mirror: Callable[[str], Mirror]
    """Gives a URL's mirror, and keeps it for as long as the work tree lasts."""
    warnings: list[str] = field(default_factory=list)
    """What the work tree lacks, though it was made."""

    def build(self, path: Path, commit: str, start_patch: str | None) -> WorkTree:
        """Check out the commit at `path`, with `start_patch` staged on top."""
        mirror = self.open_mirror(location(self.repo.url))
        with mirror.watching_for_damage():
            commit = mirror.supply(replace(self.git, action="fetch the repository"), commit)
        return self._fill(path, mirror, commit, start_patch)

    def _fill(self, path: Path, mirror: Mirror, commit: str, start_patch: str | None) -> WorkTree:
        with mirror.watching_for_damage():
            git = _new_repository(replace(self.git, action="check out the repository"), path, mirror, commit)
            start_tree = commit
            if start_patch:
                start_tree = patched_tree(git, commit, start_patch)
            git("read-tree", "--reset", "-u", start_tree)
        self._fill_large_files(git, path, mirror, commit)
        submodules = self._fill_submodules(git, path, mirror)

        stores = [mirror.path / "objects"]
        for submodule in submodules:
            stores += submodule.object_stores
        return WorkTree(git, path, commit, start_tree, tuple(dict.fromkeys(stores)), submodules)

    def _fill_large_files(self, git: Git, path: Path, mirror: Mirror, commit: str) -> None:
        files = lfs.pointers(git, path)
        if not files:
            return
        if self.repo.lfs:
            lfs.supply(git, path, mirror, commit, files)
        else:
            self.warnings.append("LFS files held pointers and not their data, since the repository has `lfs = false`")

    def _fill_submodules(self, git: Git, path: Path, parent: Mirror) -> tuple[WorkTree, ...]:
        submodules = submodules_of(git, path)
        if submodules and not self.repo.submodules:
            self.warnings.append("Submodules were empty, since the repository has `submodules = false`")
            return ()
        filled = []
        for submodule in submodules:
            mirror = self._mirror_with(submodule, parent)
            if mirror is None:
                self.warnings.append(f"The submodule {submodule.path} was empty, as it is in a new clone")
                continue
            filled.append(self._fill(path / submodule.path, mirror, submodule.commit, None))
            if submodule.name:
                git("config", f"submodule.{submodule.name}.active", "true")
        return tuple(filled)

    def _mirror_with(self, submodule: Submodule, parent: Mirror) -> Mirror | None:
        """The mirror of the first source that has the submodule's commit. Only an optional one may have none."""
        git = replace(self.git, action="fetch it")
        errors = []
        for url in sources_of(submodule, parent):
            try:
                mirror = self.open_mirror(location(url))
                with mirror.watching_for_damage():
                    mirror.supply(git, submodule.commit)
            except WorkspaceStopped:
                raise
            except WorkspaceError as error:
                errors.append(error)
            else:
                return mirror
        if submodule.optional:
            return None
        reasons = ". ".join(dict.fromkeys(error.message for error in errors))
        raise WorkspaceError.of(
            f"The submodule {submodule.path} cannot be supplied. {reasons}",
            retryable=any(error.failure.retryable for error in errors),
            hint="Check that its commit was pushed and that the worker may read it, "
            "or set `submodules = false` for the repository.",
        )


def _new_repository(git: Git, path: Path, mirror: Mirror, commit: str) -> Git:
    """Make a .git whose HEAD is the commit, and return a way to run git in it."""
    git_dir = path / ".git"
    refs = mirror.refs
    branch = refs.unused_branch()
    object_format = f"--object-format={hash_name(commit)}"
    git("init", "--quiet", "--template=", f"--initial-branch={branch}", object_format, str(path))
    (git_dir / "objects" / "info" / "alternates").write_bytes(bytes(mirror.path / "objects") + b"\n")
    for usual in ("info", "hooks"):  # tools expect them
        (git_dir / usual).mkdir(exist_ok=True)
    if mirror.clone:
        with suppress(FileNotFoundError):
            shutil.copyfile(mirror.clone.common_dir / "info" / "exclude", git_dir / "info" / "exclude")

    git = git.within(git_dir, path)
    refs.write(git, git_dir)
    git("update-ref", f"refs/heads/{branch}", commit)
    return git
