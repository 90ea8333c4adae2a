"""Where a repository comes from: a URL, or a clone on this machine, which is read and never written."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from shunter_worker.workspace.errors import WorkspaceError
from shunter_worker.workspace.git import Git, GitFailed, read_config

ANY_WORK_TREE = "--work-tree=/"
"""An option without which git cannot read a submodule whose files are gone, as they are after `deinit`."""


def location(url: str) -> str:
    """The URL, or an absolute path. As for git, it is a path unless a colon comes before any slash."""
    if url.startswith("-") or re.search(r"[\x00-\x1f]", url):
        raise WorkspaceError.of("The repository's URL starts with '-' or holds a control character")
    if re.match(r"[^/]*:", url):
        return url
    return os.path.abspath(os.path.expanduser(url))


def local_path(url: str) -> Path | None:
    """The folder that the URL names, if it is on this machine."""
    if url.startswith("file://"):
        return Path("/", unquote(url.removeprefix("file://").partition("/")[2]))
    if re.match(r"[^/]*:", url):
        return None
    return Path(url)


def join_url(base: str, relative: str) -> str:
    """A submodule's `./` or `../` URL, seen from its parent's. It stays on the host that the login is for."""
    host = re.match(r"[^/]*://[^/]*|[^/]*:", base)
    prefix = host.group() if host else ""
    path, mark, query = base.removeprefix(prefix).partition("?")
    return prefix + os.path.normpath(os.path.join(path, relative)) + mark + query


@dataclass(frozen=True)
class LocalClone:
    """A repository on this machine. It has things that a fetch does not bring, such as its submodules and LFS data."""

    path: Path
    """Its work tree, or the repository itself if that is bare."""
    git_dir: Path
    """The folder of this work tree's own state."""
    common_dir: Path
    """The folder that all of its work trees share."""
    config: Mapping[str, str] = field(repr=False)
    """Its own configuration, which may hold passwords."""

    @classmethod
    def at(cls, git: Git, url: str) -> Self | None:
        """None if the URL is remote, or names no repository."""
        path = local_path(url)
        if path is None:
            return None
        # The worker's own configuration says which of other users' folders are safe to read.
        git = replace(git, cwd=Path("/"), variables={}, remote=url)
        question = ("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
        try:
            folders = git("-C", str(path), ANY_WORK_TREE, *question)
        except GitFailed:
            return None  # the fetch will say what is wrong
        git_dir, common_dir = (Path(os.fsdecode(line)) for line in folders.splitlines())
        return cls(path, git_dir, common_dir, read_config(git, "--file", str(common_dir / "config")))

    @property
    def upstream(self) -> str | None:
        """The URL that it was cloned from."""
        return self._url_of(next(iter(self._remotes("url")), None))

    @property
    def promisor(self) -> str | None:
        """For a partial clone, the URL of the remote that has the objects which it lacks."""
        remotes = [name for name in self._remotes("promisor") if self.config[f"remote.{name}.promisor"] == "true"]
        return self._url_of(next(iter(remotes), self.config.get("extensions.partialclone")))

    @property
    def lfs_objects(self) -> Path:
        """Where it keeps LFS data."""
        return self.common_dir / self.config.get("lfs.storage", "lfs") / "objects"

    def _remotes(self, setting: str) -> list[str]:
        """The names of the remotes that have the setting, with origin first."""
        matches = (re.fullmatch(rf"remote\.(.+)\.{setting}", key) for key in self.config)
        return sorted((match[1] for match in matches if match), key=lambda name: name != "origin")

    def _url_of(self, remote: str | None) -> str | None:
        url = self.config.get(f"remote.{remote}.url")
        if url and url.startswith("."):
            return join_url(str(self.path), url)
        return url
