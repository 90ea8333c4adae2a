"""The one object through which a worker gets folders, commits and checkouts."""

import os
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Self

from shunter.model.job import Result
from shunter.settings.repos import RepoSettings
from shunter.settings.sections import Settings
from shunter_worker.process import Supervisor, remove_tree
from shunter_worker.workspace.bare import BareRepository
from shunter_worker.workspace.checkout import Checkout
from shunter_worker.workspace.errors import WorkspaceError, explained
from shunter_worker.workspace.folders import Folder, create_and_lock, new_worker_folder, remove_abandoned
from shunter_worker.workspace.git import Git, GitFailed
from shunter_worker.workspace.large_files import LargeFiles
from shunter_worker.workspace.login import login_config
from shunter_worker.workspace.mirror_cache import MirrorCache
from shunter_worker.workspace.mirrors import COMMIT_ID, Mirror
from shunter_worker.workspace.selection import selected_files, submodule_commits
from shunter_worker.workspace.sources import location
from shunter_worker.workspace.start_patch import is_in_history, patched_tree
from shunter_worker.workspace.work_tree import WorkTreeBuilder

# git-check-ref-format's rules, and nothing that could be read as an option.
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|^[-/]|(^|/)\.|\.lock(/|$)|[./]$")


class Workspaces:
    """One for each worker, shared by its threads. It works in the supervisor's `cleanup` folder, if that is set."""

    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        self.root = supervisor.cleanup or new_worker_folder(settings)
        self._patch_bytes = settings.limits.patch_bytes
        self._git = Git(supervisor, settings.timeouts.git_seconds)
        self._cache = MirrorCache(self.root / "cache", settings.limits.repo_cache_bytes)
        self._lock = threading.Lock()
        self._root_lock: int | None = None
        """The descriptor whose lock tells other workers that `root` is in use."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Create this worker's folder, and remove those that dead workers left beside it."""
        remove_abandoned(self.root.parent)  # first, since they may be what fills the disk
        with explained("create the worker's folder"), self._lock:
            if self._root_lock is None:
                self._root_lock = create_and_lock(self.root)

    def close(self) -> None:
        """Remove this worker's folder, with its mirrors."""
        with self._lock:
            if self._root_lock is not None:
                remove_tree(self.root)
                os.close(self._root_lock)
                self._root_lock = None

    def _restore_root(self) -> None:
        """Make the worker's folder again if it is gone: cleaners of temporary folders take old ones, even in use."""
        with self._lock:
            if self._root_lock is None:
                raise WorkspaceError.of("The worker is not running", retryable=True)
            if not self.root.exists():
                old_lock = self._root_lock
                self._root_lock = create_and_lock(self.root)
                os.close(old_lock)
                self._cache.forget()

    @contextmanager
    def folder(self) -> Iterator[Folder]:
        """A folder for one attempt. It goes on exit, whatever was left in it."""
        # Unique and of one length, so that what a set-up recorded of one folder can be rewritten for another.
        name = secrets.token_hex(8)
        folder = Folder(self.root / f"work-{name}", self.root / f"scratch-{name}")
        with explained("create the attempt's folder"):
            try:
                folder.cwd.mkdir()
            except FileNotFoundError:
                self._restore_root()
                folder.cwd.mkdir()
        with folder.on_exit:
            try:
                yield folder
            finally:
                remove_tree(folder.cwd)
                remove_tree(folder.scratch)
                remove_tree(folder.home)

    def git_version(self, should_stop: Callable[[], bool]) -> str:
        """What `git --version` prints now, so that an upgrade needs no restart."""
        return replace(self._git, should_stop=should_stop).line("--version")

    def resolve(self, repo: RepoSettings, ref: str | None, should_stop: Callable[[], bool]) -> str:
        """The full id of the commit that the ref, or else the repository's own, names on the remote now."""
        name = ref or repo.ref or "HEAD"
        if len(name) > 1000 or _BAD_REF.search(name):
            raise WorkspaceError.of(f"{name[:200]!r} is not a valid name for a branch, tag or commit")
        with explained("fetch the repository"):
            self._restore_root()
            with self._cache.using(location(repo.url), again_soon=True) as mirror, mirror.watching_for_damage():
                git = self._git_for(repo, "fetch the repository", should_stop)
                return mirror.resolve(git, name)

    def checkout(
        self, folder: Folder, repo: RepoSettings, commit: str, start_patch: str | None, should_stop: Callable[[], bool]
    ) -> Checkout:
        """Fill `folder.cwd` with the commit, and stage `start_patch` on top. It lasts as long as the folder."""
        if not COMMIT_ID.fullmatch(commit):
            raise WorkspaceError.of(f"{commit[:200]!r} is not a full commit id")
        git = self._git_for(repo, "run git", should_stop)
        private = folder.cwd.with_name(f"{folder.cwd.name}.git")
        folder.on_exit.callback(remove_tree, private)

        def open_mirror(url: str) -> Mirror:
            return folder.on_exit.enter_context(self._cache.using(url))

        builder = WorkTreeBuilder(git, repo, open_mirror)
        with explained("check out the repository"):
            tree = builder.build(folder.cwd, commit, start_patch)
            return Checkout.create(tree, private, self._patch_bytes, tuple(dict.fromkeys(builder.warnings)))

    def select(
        self,
        repo: RepoSettings,
        commit: str,
        patch: str | None,
        patterns: Sequence[str],
        should_stop: Callable[[], bool],
        *,
        with_submodules: bool = False,
    ) -> dict[str, str]:
        """For each file that the patterns match in the commit, with the patch applied: a text that changes with it.

        `with_submodules` adds every submodule, under its path and a slash.
        """
        if not patterns and not with_submodules:
            return {}
        git = self._git_for(repo, "list the repository's files", should_stop)
        using_mirror = self._cache.using(location(repo.url), again_soon=True)
        with explained(git.action), self.folder() as folder, using_mirror as mirror, mirror.watching_for_damage():
            tree = mirror.supply(replace(git, action="fetch the repository"), commit)
            git = git.within(mirror.path, folder.cwd)
            elsewhere = {  # so that nothing of the patch is written to the mirror
                "GIT_INDEX_FILE": str(folder.cwd / "index"),
                "GIT_OBJECT_DIRECTORY": str(folder.cwd),
            }
            (folder.cwd / "info").mkdir()
            (folder.cwd / "info" / "alternates").write_bytes(bytes(mirror.path / "objects") + b"\n")
            git = replace(git, variables={**git.variables, **elsewhere})
            if patch:
                tree = patched_tree(git, tree, patch)
            else:
                git("read-tree", tree)
            selected = selected_files(git, tree, patterns)
            if with_submodules:
                selected |= submodule_commits(git)
            return selected

    def has_merged(self, repo: RepoSettings, commit: str, earlier: Result, should_stop: Callable[[], bool]) -> bool:
        """Whether an earlier job's patch is already part of the commit's history."""
        if not earlier.patch or not earlier.base_commit or earlier.base_commit == commit:
            return False
        with self.bare(repo, commit, should_stop, again_soon=True) as repository:
            git = replace(repository.git, action="look for the previous job's patch")
            patch = earlier.patch
            if repo.lfs:
                with suppress(GitFailed):  # its base may be gone from the history
                    patch = LargeFiles(git, repository.path).as_committed(earlier.base_commit, patch)
            return is_in_history(git, commit, patch, earlier.base_commit, earlier.changed_files)

    @contextmanager
    def bare(
        self, repo: RepoSettings, commit: str, should_stop: Callable[[], bool], *, again_soon: bool = False
    ) -> Iterator[BareRepository]:
        """A new repository with the commit and no files, which no agent has been near. It goes on exit.

        With `again_soon`, leaving does not evict its mirror.
        """
        git = self._git_for(repo, "make the commit", should_stop)
        using_mirror = self._cache.using(location(repo.url), again_soon=again_soon)
        with explained(git.action), self.folder() as folder, using_mirror as mirror, mirror.watching_for_damage():
            yield BareRepository.create(git, folder.cwd, mirror, commit)

    def _git_for(self, repo: RepoSettings, action: str, should_stop: Callable[[], bool]) -> Git:
        return replace(self._git, action=action, should_stop=should_stop, remote_settings=login_config(repo))
