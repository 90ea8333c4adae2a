"""A worker's bare copies of repositories. Each only ever grows, and goes as a whole when no attempt is using it."""

import hashlib
import itertools
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from shunter_worker.process import remove_tree
from shunter_worker.workspace.errors import WorkspaceError, WorkspaceStopped, stopped
from shunter_worker.workspace.git import Git, GitFailed

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_ID = re.compile(r"[0-9a-fA-F]{4,64}")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow")
_ALL_REFS = ("+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
_NO_SUCH_REF = re.compile(r"couldn't find remote ref|not our ref|unadvertised object|no such remote ref", re.IGNORECASE)


@dataclass(frozen=True)
class _Lookup:
    """What the remote said of a ref: its commit, or why there is none."""

    asked_at: float
    outcome: str | WorkspaceError


class Mirror:
    """One repository. It holds no URL: that is given to each fetch."""

    def __init__(self, url: str, path: Path) -> None:
        self.url = url
        self.path = path
        self.users = 0
        """How many attempts need it now. It is evicted only when none does."""
        self.size_bytes = 0
        """On disk, as of the last new commit."""
        self.damaged = False
        """If set, it gets no new users, and goes with its last one."""
        self._lock = threading.Lock()
        self._lookups: dict[str, _Lookup] = {}
        self._complete_commits: set[str] = set()
        """Commits that are here with all their history."""
        self._created = False

    def resolve(self, git: Git, ref: str) -> str:
        """The commit that `ref` names on the remote, at some moment after this call began.

        So all who arrive during one fetch share the next, and its failure too.
        """
        arrived_at = time.monotonic()
        if ref in self._complete_commits:
            return ref
        with self._locked(git):
            lookup = self._lookups.get(ref)
            if lookup is None or lookup.asked_at <= arrived_at:
                lookup = self._look_up(git, ref)
                self._lookups[ref] = lookup
        if isinstance(lookup.outcome, WorkspaceError):
            raise WorkspaceError(lookup.outcome.failure)  # a copy, since several threads may raise it
        return lookup.outcome

    @contextmanager
    def _locked(self, git: Git) -> Iterator[None]:
        """One fetch at a time. An attempt that must stop does not wait for its turn."""
        while not self._lock.acquire(timeout=0.1):
            if git.should_stop():
                raise stopped()
        try:
            yield
        finally:
            self._lock.release()

    def _look_up(self, git: Git, ref: str) -> _Lookup:
        asked_at = time.monotonic()
        if ref in self._complete_commits:
            return _Lookup(asked_at, ref)
        try:
            if not self._created:
                self._create(git, "sha1")  # `_fetch` starts again if the remote turns out to use SHA-256
            commit = self._find(git.within(self.path), ref)
        except WorkspaceError as error:
            self._remove_debris()
            if isinstance(error, WorkspaceStopped):  # that is no answer for those who are waiting
                raise
            return _Lookup(asked_at, WorkspaceError(error.failure))
        if commit not in self._complete_commits:
            self._complete_commits.add(commit)
            self.size_bytes = sum(_size_bytes(path) for path in self._files())
        return _Lookup(asked_at, commit)

    def _create(self, git: Git, object_format: str) -> None:
        self._created = False
        remove_tree(self.path)
        git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(self.path))
        self._created = True

    def _find(self, git: Git, ref: str) -> str:
        """Fetch the ref, and return its commit."""
        local = f"refs/fetched/{hashlib.sha256(ref.encode()).hexdigest()[:32]}"
        if self._fetch(git, f"+{ref}:{local}"):
            commit = _commit_id(git, local)
        elif _SHORT_ID.fullmatch(ref):  # a server takes no short id, and may refuse a full one
            self._fetch(git, *_ALL_REFS, prune=True)
            self._fetch(git, "+HEAD:refs/all/HEAD")
            commit = _commit_id(git, ref)
            if commit:
                git("rev-list", "--quiet", "--objects", commit, "--not", "--all")  # a failed fetch can leave a part
        elif ref == "HEAD":
            raise WorkspaceError.of("The repository has no commits on its default branch", hint="Name a ref.")
        else:
            commit = None
        if commit is None:
            hint = "Check the ref's spelling, and that it has been pushed."
            raise WorkspaceError.of(f"The repository has no branch, tag or commit named {ref!r}", hint=hint)
        return commit

    def _fetch(self, git: Git, *refspecs: str, prune: bool = False) -> bool:
        """False if the remote has no such ref."""
        git_with_login = replace(git, remote=self.url)
        pruning = "--prune" if prune else "--no-prune"
        try:
            git_with_login(*_FETCH, pruning, "--", self.url, *refspecs)
        except GitFailed as error:
            if "client sha1; server sha256" in error.message and not self._complete_commits:
                self._create(replace(git, cwd=Path("/"), variables={}), "sha256")
                return self._fetch(git, *refspecs, prune=prune)
            if _NO_SUCH_REF.search(error.message):
                return False
            raise
        return True

    def _files(self) -> Iterator[str]:
        for folder, _, names in os.walk(self.path):
            for name in names:
                yield os.path.join(folder, name)

    def _remove_debris(self) -> None:
        """A fetch that was killed leaves half a pack, and locks that would fail every later one."""
        for path in self._files():
            if path.endswith(".lock") or os.path.basename(path).startswith("tmp_"):
                with suppress(OSError):
                    os.unlink(path)


def _commit_id(git: Git, name: str) -> str | None:
    """The commit that the name stands for in the mirror, if any."""
    try:
        return git.line("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    except GitFailed as error:
        if error.failure.retryable:
            raise
        return None


def _size_bytes(path: str) -> int:
    try:
        return os.lstat(path).st_blocks * 512
    except FileNotFoundError:
        return 0


class MirrorCache:
    """A worker's mirrors, kept in `folder` and within `limit_bytes` as far as those in use allow."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._mirrors: list[Mirror] = []
        """The least recently used comes first."""

    @contextmanager
    def using(self, url: str, *, again_soon: bool = False) -> Iterator[Mirror]:
        """The repository's mirror, safe from eviction meanwhile. With `again_soon`, leaving does not evict it."""
        with self._lock:
            mirror = self._take(url)
            self._mirrors.append(mirror)
            mirror.users += 1
        try:
            yield mirror
        finally:
            with self._lock:
                mirror.users -= 1
                evicted = self._evict(spare=mirror if again_soon else None)
            for old in evicted:
                remove_tree(old.path)

    def forget(self) -> None:
        """Give up every mirror, because their folder has been removed."""
        with self._lock:
            for mirror in self._mirrors:
                mirror.damaged = True

    def _take(self, url: str) -> Mirror:
        """Take the repository's mirror out of the list, or make a new one."""
        for mirror in self._mirrors:
            if mirror.url == url and not mirror.damaged:
                self._mirrors.remove(mirror)
                return mirror
        return Mirror(url, self._folder / f"{next(self._numbers)}.git")

    def _evict(self, spare: Mirror | None) -> list[Mirror]:
        """Drop and return unused mirrors: the damaged ones, and then the oldest until the rest fit."""
        evicted = []
        excess_bytes = sum(mirror.size_bytes for mirror in self._mirrors) - self._limit_bytes
        for mirror in sorted(self._mirrors, key=lambda mirror: not mirror.damaged):
            if mirror.users:
                continue
            if mirror.damaged or (excess_bytes > 0 and mirror is not spare):
                self._mirrors.remove(mirror)
                excess_bytes -= mirror.size_bytes
                evicted.append(mirror)
        return evicted
