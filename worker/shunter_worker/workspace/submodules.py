"""The submodules of a checkout, and the places that may have their commits."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from shunter_worker.workspace.errors import WorkspaceError
from shunter_worker.workspace.git import Git, read_config
from shunter_worker.workspace.mirrors import Mirror
from shunter_worker.workspace.sources import join_url, local_path

_GITLINK = re.compile(rb"(?:^|\0)160000 (\w+) 0\t([^\0]+)")
# A URL of one of git's own network protocols, or host:path for SSH.
_NETWORK_URL = re.compile(r"(https?|ssh|git|git\+ssh)://|[^/:]+:(?!:|//)")


@dataclass(frozen=True)
class Submodule:
    """A folder for which a tree records another repository's commit."""

    path: str
    """Relative to its parent's work tree."""
    commit: str
    """The commit that it is pinned to."""
    name: str | None = None
    """Its name in .gitmodules. A repository that was committed by accident has none."""
    url: str | None = field(default=None, repr=False)
    """As .gitmodules gives it."""
    optional: bool = False
    """Whether `git clone --recurse-submodules` would leave it empty."""


def submodules_of(git: Git, root: Path) -> list[Submodule]:
    """Those in the index of the work tree at `root`."""
    links = _GITLINK.findall(git("ls-files", "--stage", "-z"))
    config = {}
    if links and (root / ".gitmodules").is_file():
        config = read_config(git, "--blob", ":.gitmodules")
    names = {}
    for key, value in config.items():
        if key.startswith("submodule.") and key.endswith(".path"):
            names[os.path.normpath(value)] = key.removeprefix("submodule.").removesuffix(".path")

    found = []
    for commit, raw_path in links:
        path = os.fsdecode(raw_path)
        name = names.get(path)
        url = config.get(f"submodule.{name}.url")
        optional = not url or config.get(f"submodule.{name}.update") == "none"
        found.append(Submodule(path, commit.decode(), name, url, optional))
    return found


def sources_of(submodule: Submodule, parent: Mirror) -> list[str]:
    """Where to look for its commit, in order. The user's own copy is first: it may hold what was never pushed."""
    sources = _copies_in_clone(submodule, parent)
    if submodule.url and not submodule.optional:
        sources += _urls(submodule, submodule.url, parent)
    return list(dict.fromkeys(sources))


def _copies_in_clone(submodule: Submodule, parent: Mirror) -> list[str]:
    clone = parent.clone
    if clone is None:
        return []
    copies = []
    if (clone.path / submodule.path / ".git").exists():
        copies.append(clone.path / submodule.path)
    if submodule.name and ".." not in Path(submodule.name).parts:
        # These outlast `git submodule deinit`, and a switch to a branch without the submodule.
        folders = (Path(f"{git_dir}/modules/{submodule.name}") for git_dir in (clone.git_dir, clone.common_dir))
        copies += [folder for folder in folders if folder.is_dir()]
    return [str(copy) for copy in copies]


def _urls(submodule: Submodule, url: str, parent: Mirror) -> list[str]:
    clone = parent.clone
    urls = []
    if clone and f"submodule.{submodule.name}.url" in clone.config:
        urls.append(clone.config[f"submodule.{submodule.name}.url"])

    if url.startswith(("./", "../")):
        if clone and clone.upstream:
            urls.append(join_url(clone.upstream, url))
        return [*urls, join_url(parent.url, url)]

    # As for git, what a remote repository says must not open the worker's own files.
    if _NETWORK_URL.match(url) or (clone and local_path(url)):
        return [*urls, url]
    if urls:
        return urls
    raise WorkspaceError.of(
        f"The submodule {submodule.path} has a URL that is neither relative nor on the network",
        hint="Correct .gitmodules, or set `submodules = false` for the repository.",
    )
