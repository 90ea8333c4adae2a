"""Sorting a work tree's untracked paths into those that belong in the patch and those that do not.

Folders are opened a level at a time, so one that is ignored or a by-product is never read, however large it is.
"""

import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shunter_worker.workspace.changes.by_products import ByProducts, is_in_by_product
from shunter_worker.workspace.changes.reader import TreeReader, join_nul
from shunter_worker.workspace.errors import WorkspaceError
from shunter_worker.workspace.git import GitFailed, split_nul

# `git check-ignore` fails if it finds nothing, so it is always asked about one path that it will find.
_ALWAYS_EXCLUDED = ".git"


@dataclass
class NewFiles:
    """The untracked paths of a work tree, by what becomes of them."""

    wanted: list[str] = field(default_factory=list)
    """The files and links for the patch."""
    by_products: list[str] = field(default_factory=list)
    """Files and whole folders. A cache that git ignores is not worth a mention, and is not here."""
    host_links: list[str] = field(default_factory=list)
    """Links that would lead nowhere on another machine."""
    ignored: list[str] = field(default_factory=list)
    """Files and whole folders that .gitignore or the user's excludes leave out, and that may be the agent's work."""
    copies: list[str] = field(default_factory=list)
    """Folders that are a clone or another work tree of this same repository."""
    repositories: list[str] = field(default_factory=list)
    """Folders that are some other repository. Their files are in `wanted`."""


def prepare_excludes(git_dir: Path) -> None:
    """Add what `find_new_files` needs to the excludes of our copy of .git."""
    with (git_dir / "info" / "exclude").open("a") as file:
        file.write(f"\n/{_ALWAYS_EXCLUDED}\n")


def find_new_files(tree: TreeReader, base_commit: str, gone: Sequence[str], given: Container[str]) -> NewFiles:
    """`gone` are the tracked paths that were removed, and `given` the paths that are not the agent's."""
    found = NewFiles()
    judge = ByProducts(tree, gone)
    level = _topmost_untracked(tree)
    while level:
        level = [path for path in level if path not in given]
        judge.note_installations(level)
        deeper = []
        for path, ignore_line in zip(level, _ignore_lines(tree, level), strict=True):
            is_ignored = bool(ignore_line) and not ignore_line.startswith("!")
            rule = judge.rule_for(path, wanted_by="" if is_ignored else ignore_line)
            if rule:
                is_ignored_cache = rule.harmless and (is_ignored or _ignores_itself(tree, path))
                if not is_ignored_cache:
                    found.by_products.append(path)
            elif is_ignored:
                found.ignored.append(path)
            elif judge.is_link_to_host(path):
                found.host_links.append(path)
            elif tree.status(path):
                found.wanted.append(path)
            elif not os.path.lexists(tree.root / path / ".git"):
                deeper += tree.children(path)
            elif _is_copy(tree, path, base_commit):
                found.copies.append(path)
            else:
                found.repositories.append(path)
                deeper += tree.children(path)
        level = deeper
    if found.ignored:
        forced = _added_despite_ignore(tree)
        found.wanted += [path for path in forced if path not in given and not judge.is_link_to_host(path)]
    return found


def _topmost_untracked(tree: TreeReader) -> list[str]:
    output = tree.git.run("ls-files", "--others", "--directory", "-z")
    # Git only warns of a folder that it cannot open, and its files would be missing from the patch.
    for line in output.stderr.splitlines():
        if b"could not open directory" in line:
            complaint = line.decode(errors="replace").removeprefix("warning: ")
            raise WorkspaceError.of(f"Cannot {tree.git.action}: {complaint}")
    return [os.fsdecode(path).removesuffix("/") for path in split_nul(bytes(output.stdout))]


def _ignore_lines(tree: TreeReader, paths: Sequence[str]) -> list[str]:
    """For each path, the line that ignores it or takes it back; empty if there is none."""
    # Without "./", a name that starts with a colon would be read as an instruction.
    request = join_nul(f"./{path}" for path in [_ALWAYS_EXCLUDED, *paths])
    fields = tree.names("check-ignore", "--no-index", "--verbose", "--non-matching", "-z", "--stdin", stdin=request)
    lines = fields[2::4]  # each path has a file, a line's number, that line and the path
    return lines[1:]


def _ignores_itself(tree: TreeReader, folder: str) -> bool:
    """The caches of pytest, mypy and ruff do, so a repository has no need to list them."""
    return "*" in tree.read(f"{folder}/.gitignore").splitlines()


def _is_copy(tree: TreeReader, folder: str, base_commit: str) -> bool:
    """Whether a folder that has a .git holds this same repository."""
    if tree.is_folder(f"{folder}/.git/objects"):
        with_its_objects = tree.using(GIT_OBJECT_DIRECTORY=tree.root / folder / ".git" / "objects")
        return bool(with_its_objects.has_objects([base_commit]))
    return "/worktrees/" in tree.read(f"{folder}/.git")


def _added_despite_ignore(tree: TreeReader) -> list[str]:
    """What the agent took with `git add --force`. Its index is read as a list of names and nothing more."""
    if not tree.is_file(".git/index"):
        return []
    listing = ("ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
    try:
        paths = set(tree.using(GIT_INDEX_FILE=tree.root / ".git" / "index").names(*listing))
    except GitFailed:
        return []
    if paths:
        paths.difference_update(tree.names(*listing))
    # `git add --force .` takes by-products too, and so does a commit that was made before they were ignored.
    meant = [path for path in sorted(paths) if not is_in_by_product(path)]
    return [path for path in meant if tree.is_inside(path) and tree.status(path)]
