"""A worker's bare copy of a repository. It only ever grows, since checkouts borrow its objects."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from shunter_worker.process import remove_tree
from shunter_worker.workspace.errors import NoSuchRef, WorkspaceError, WorkspaceStopped, stopped
from shunter_worker.workspace.git import Git, GitFailed
from shunter_worker.workspace.refs import Refs, default_branch, refspecs
from shunter_worker.workspace.sources import ANY_WORK_TREE, LocalClone, local_path

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_ID = re.compile(r"[0-9a-fA-F]{4,64}")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--prune")
_NO_SUCH_REF = re.compile(r"couldn't find remote ref|not our ref|unadvertised object|no such remote ref", re.IGNORECASE)
# What git says when a mirror's files are missing or corrupt.
_DAMAGE = re.compile(
    r"is corrupt|unable to (read|unpack)|failed to unpack|bad (tree )?object|not a (git repository|tree object)"
    r"|nonexistent object|inflate:|Cannot enter",
    re.IGNORECASE,
)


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
        self.clone: LocalClone | None = None
        """The source as of the last fetch, if it is on this machine."""
        self.refs = Refs()
        """The source's branches and tags as of the last fetch."""
        self.lfs_storage = path / "large-files"
        """Not the usual `lfs`, from which git-lfs would make hard links in every checkout that borrows objects."""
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
        with self._locked(git):
            lookup = self._lookups.get(ref)
            if lookup is None or lookup.asked_at <= arrived_at:
                lookup = self._look_up(git, ref)
                self._lookups[ref] = lookup
        if isinstance(lookup.outcome, WorkspaceError):
            raise type(lookup.outcome)(lookup.outcome.failure)  # a copy, since several threads may raise it
        return lookup.outcome

    def supply(self, git: Git, commit: str) -> str:
        """Like `resolve` for a full id, but the remote is not asked for a commit that is here."""
        if commit in self._complete_commits:
            return commit
        return self.resolve(git, commit)

    def fetch_lfs(self, git: Git, commit: str, server: str | None, is_needed: Callable[[], bool]) -> None:
        """Download the commit's LFS data, unless another attempt has done so while this one waited for its turn."""
        url = self.url
        if self.clone and self.clone.upstream:
            url = self.clone.upstream
        git = git.for_lfs(self.path, url, server, "download it")
        with self._locked(git):
            if is_needed():
                git("config", "lfs.storage", str(self.lfs_storage))  # with -c, it would apply to a local source too
                git("lfs", "fetch", "--include=", "--exclude=", "origin", commit)
                self._measure()

    @contextmanager
    def watching_for_damage(self) -> Iterator[None]:
        """Give up a mirror that something outside has harmed, so that the retry starts from a new one."""
        try:
            yield
        except WorkspaceError as error:
            if not self.size_bytes or not _DAMAGE.search(error.message):
                raise
            self.damaged = True
            raise WorkspaceError.of(error.message, retryable=True) from None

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
        try:
            if not self._created:
                self._create(git, "sha1")  # `_fetch` starts again if the remote turns out to use SHA-256
            self.clone = LocalClone.at(git, self.url)
            git = git.within(self.path)
            commit = self._find_in_any_clone(git, ref)
            self._read_refs(git)
        except WorkspaceError as error:
            self._remove_debris()
            if isinstance(error, WorkspaceStopped):  # that is no answer for those who are waiting
                raise
            kind = NoSuchRef if isinstance(error, NoSuchRef) else WorkspaceError
            return _Lookup(asked_at, kind(error.failure))
        if commit not in self._complete_commits:
            self._complete_commits.add(commit)
            self._measure()
        return _Lookup(asked_at, commit)

    def _create(self, git: Git, object_format: str) -> None:
        self._created = False
        remove_tree(self.path)
        git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(self.path))
        self._created = True

    def _read_refs(self, git: Git) -> None:
        origin_head = self.refs.origin_head
        if not self._complete_commits:  # it seldom changes, and asking costs a connection
            origin_head = default_branch(replace(git, remote=self.url)("ls-remote", "--symref", "--", self.url, "HEAD"))
        self.refs = Refs.read(git, self.path, origin_head)

    def _find_in_any_clone(self, git: Git, ref: str) -> str:
        """A partial clone cannot give what it lacks, so that comes from its own remote, and the rest from it."""
        promisor = self.clone.promisor if self.clone else None
        if promisor is None:
            return self._find(git, ref)
        with suppress(GitFailed):
            return self._find(git, ref)
        try:
            self._fetch(git, promisor, "+refs/heads/*:refs/promisor/heads/*", "+refs/tags/*:refs/promisor/tags/*")
            return self._find(git, ref)
        except GitFailed as error:
            raise WorkspaceError.of(
                f"The repository is a partial clone, and its remote did not give what it lacks. {error.message}",
                retryable=error.failure.retryable,
                hint="Check its remote and delete branches that are gone from there, or use a clone without --filter.",
            ) from None

    def _find(self, git: Git, ref: str) -> str:
        """Fetch the ref with all branches and tags, and return its commit."""
        everything = refspecs(local=self.clone is not None)
        local = f"refs/fetched/{hashlib.sha256(ref.encode()).hexdigest()[:32]}"
        git("update-ref", "-d", local)  # --prune would take it for stale, and the fetch would then fail to write it
        if self._fetch(git, self.url, f"+{ref}:{local}", *everything):
            commit = _commit_id(git, local)
        elif _SHORT_ID.fullmatch(ref):  # a server takes no short id, and may refuse a full one
            self._fetch(git, self.url, *everything)
            self._fetch(git, self.url, "HEAD")
            commit = _commit_id(git, ref)
            if commit:
                git("rev-list", "--quiet", "--objects", commit, "--not", "--all")  # a failed fetch can leave a part
        elif ref == "HEAD":
            raise WorkspaceError.of("The repository has no commits on its default branch", hint="Name a ref.")
        else:
            commit = None
        if commit is None:
            hint = "Check the ref's spelling, and that it has been pushed."
            raise NoSuchRef.of(f"The repository has no branch, tag or commit named {ref!r}", hint=hint)
        return commit

    def _fetch(self, git: Git, url: str, *wanted: str) -> bool:
        """False if the remote has no such ref."""
        options = ["--update-shallow"]
        if local_path(url):
            options.append(f"--upload-pack=git {ANY_WORK_TREE} upload-pack")
        if (self.path / "shallow").exists():
            options.append("--unshallow")  # follows a source that has been deepened since
        try:
            replace(git, remote=url)(*_FETCH, *options, "--", url, *wanted)
        except GitFailed as error:
            if "client sha1; server sha256" in error.message and not self._complete_commits:
                self._create(replace(git, cwd=Path("/"), variables={}), "sha256")
                return self._fetch(git, url, *wanted)
            if _NO_SUCH_REF.search(error.message):
                return False
            raise
        return True

    def _measure(self) -> None:
        self.size_bytes = sum(_size_bytes(path) for path in self._files())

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
