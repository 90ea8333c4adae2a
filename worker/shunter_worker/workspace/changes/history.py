"""Work that the agent left in git and not in its files: a stash, another branch, or a commit that it walked away from.

Its refs and logs are read as plain files, and its objects as plain data, so none of its configuration counts.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from shunter_worker.workspace.changes.by_products import is_in_by_product
from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.changes.wording import listed, naming, shown
from shunter_worker.workspace.git import GitFailed

_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_REFLOG_LINE = re.compile(rf"^{_ID} ({_ID}) [^\t\n]*\t?(.*)$", re.MULTILINE)
_PACKED_REF = re.compile(rf"^({_ID}) (refs/.*)$", re.MULTILINE)
_OBJECT_FILE = re.compile(r"\.git/objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w-]+\.(?:pack|idx))")
_MOST_PLACES = 10  # each costs a few runs of git


@dataclass(frozen=True)
class Move:
    """One line of a reflog."""

    commit: str
    """Where the ref went."""
    message: str
    """Why, such as `commit: Fix the rounding`."""


def read_reflog(tree: TreeReader, path: str) -> list[Move]:
    """The moves in a reflog, oldest first."""
    return [Move(commit, message) for commit, message in _REFLOG_LINE.findall(tree.read(path))]


def with_agents_objects(tree: TreeReader) -> TreeReader:
    """The same work tree, with a git that can also read the commits that the agent made.

    git is given only the plain files among them. A link or an alternate there could lead to any repository on the host.
    """
    store = Path(tree.git.variables["GIT_DIR"]) / "agents-objects"
    store.mkdir(exist_ok=True)
    for path in tree.files(".git/objects"):
        name = _OBJECT_FILE.fullmatch(path)
        if name and tree.is_file(path) and tree.is_inside(path):
            (store / name[1]).parent.mkdir(exist_ok=True)
            with suppress(FileExistsError, FileNotFoundError):
                os.link(tree.root / path, store / name[1], follow_symlinks=False)
    return tree.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=store)


@dataclass(frozen=True)
class Places:
    """The commits in the agent's .git that may hold work, at one moment."""

    head: str
    """The one that is checked out."""
    names: dict[str, str]
    """What to call each commit. Named ones come first, and newer ones before older."""


def named_places(tree: TreeReader) -> Places:
    """The stashes, branches and tags, to which an agent may mean to come back. It runs no git."""
    refs = _refs(tree)
    head = tree.read(".git/HEAD").strip()
    names: dict[str, str] = {}
    for number, move in enumerate(reversed(read_reflog(tree, ".git/logs/refs/stash"))):
        names[move.commit] = f"stash@{{{number}}}"
    for name, commit in refs.items():
        names.setdefault(commit, re.sub("^refs/heads/", "the branch ", name))
    return Places(refs.get(head.removeprefix("ref: "), head), names)


def stray_commit_warnings(tree: TreeReader, snapshot_id: str) -> list[str]:
    """A warning for each place in the agent's .git with changes that the snapshot lacks."""
    places = named_places(tree)
    moves = read_reflog(tree, ".git/logs/HEAD")
    for before, move in reversed(list(pairwise(moves))):
        # An amended or rebased commit is left behind too, but another takes its place.
        if move.message.startswith(("checkout:", "reset:")):
            places.names.setdefault(before.commit, f"the abandoned commit {before.commit[:12]}")
    return left_out_of(tree, snapshot_id, places)


def left_out_of(tree: TreeReader, snapshot_id: str, found: Places) -> list[str]:
    """A warning for each of these places with changes that the snapshot lacks."""
    head = found.head
    places = {commit: name for commit, name in found.names.items() if commit != head}
    for given in tree.has_objects(places):
        del places[given]
    if not places:
        return []

    reader = with_agents_objects(tree)
    accounted_for = [head] if re.fullmatch(_ID, head) else []
    warnings = []
    for commit, place in list(places.items())[:_MOST_PLACES]:
        try:
            lost = _lost_files(reader, commit, accounted_for, snapshot_id)
        except GitFailed:
            warnings.append(f"Left out of the patch: {shown(place)}, which git cannot read")
            continue
        accounted_for.append(commit)
        if lost:
            warnings.append(f"Left out of the patch, as work that is only in {shown(place)}: {listed(lost)}")
    return warnings + naming("Not searched for work that the patch lacks", list(places.values())[_MOST_PLACES:])


def staged_files(tree: TreeReader, start_tree: str) -> list[str]:
    """The files that the agent has added or edited in its index, and not committed."""
    if not tree.is_file(".git/index"):
        return []
    changed = _differing_from_index(tree, start_tree)
    head = named_places(tree).head
    if not changed or not re.fullmatch(_ID, head):
        return changed
    uncommitted = set(_differing_from_index(with_agents_objects(tree), head))
    return [path for path in changed if path in uncommitted]


def _differing_from_index(tree: TreeReader, tree_id: str) -> list[str]:
    """The agent's index is read as a list of names and ids, and nothing more."""
    with_its_index = tree.using(GIT_INDEX_FILE=tree.root / ".git" / "index")
    comparison = ("diff-index", "--cached", "--name-only", "-z", "--ignore-submodules", "--ita-invisible-in-index")
    try:
        return with_its_index.names(*comparison, "--diff-filter=AM", tree_id)
    except GitFailed:
        return []


def _refs(tree: TreeReader) -> dict[str, str]:
    refs = {name: commit for commit, name in _PACKED_REF.findall(tree.read(".git/packed-refs"))}
    for path in tree.files(".git/refs"):
        commit = tree.read(path).strip()
        if re.fullmatch(_ID, commit):
            refs[path.removeprefix(".git/")] = commit
    return refs


def _lost_files(tree: TreeReader, commit: str, accounted_for: list[str], snapshot_id: str) -> set[str]:
    """The files that the agent's commits up to this one changed, and that the snapshot has otherwise."""
    request = "".join([f"{commit}\n", *(f"^{each}\n" for each in accounted_for)]).encode()
    commits = tree.git("rev-list", "--ignore-missing", "--stdin", "--not", "--all", stdin=request)
    if not commits:
        return set()
    # A stash is a merge, and its untracked files are in a parent that has no parent of its own.
    options = ("-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    touched = set(tree.names("diff-tree", "--stdin", *options, stdin=commits))
    lost = touched.intersection(tree.differing(commit, snapshot_id))
    for untracked in tree.git("rev-list", "--no-walk", "--ignore-missing", f"{commit}^3").decode().split():
        lost.difference_update(tree.names("ls-tree", "-r", "--name-only", "-z", untracked))
        lost.update(tree.differing(untracked, snapshot_id, "--diff-filter=a"))
    return {path for path in lost if not is_in_by_product(path)}
