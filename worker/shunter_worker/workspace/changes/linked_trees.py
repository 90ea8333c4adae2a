"""The other work trees that an agent made with `git worktree add`, as claude's EnterWorktree does."""

import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from shunter_worker.workspace.changes.hidden import find_hidden
from shunter_worker.workspace.changes.history import read_reflog, with_agents_objects
from shunter_worker.workspace.changes.patch import make_patch
from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.changes.snapshot import Snapshot, take_snapshot
from shunter_worker.workspace.git import GitFailed


@dataclass(frozen=True)
class LinkedTree:
    """Another work tree of the checkout's repository."""

    path: str
    """Relative to the checkout if it lies inside, and otherwise as the agent named it."""
    inside: bool
    """Only one inside the checkout is read: a sandboxed agent could name any folder of the host."""
    record: str
    """Its folder in the checkout's .git."""


def find_linked_trees(tree: TreeReader) -> list[LinkedTree]:
    """Those that the agent's .git lists."""
    found = []
    for record in tree.children(".git/worktrees"):
        named = PurePath(tree.read(f"{record}/gitdir").strip()).parent
        # In a sandbox the checkout has another path, so only the end of this one can be relied on.
        endings = [os.path.join(*named.parts[start:]) for start in range(1, len(named.parts))]
        inside = [path for path in endings if tree.read(f"{path}/.git").strip().endswith(record)]
        if inside:
            found.append(LinkedTree(inside[0], inside=True, record=record))
        else:
            found.append(LinkedTree(str(named), inside=False, record=record))
    return found


@dataclass(frozen=True)
class Recovery:
    """What became of the work in a linked tree."""

    snapshot: Snapshot
    """The linked tree's own."""
    files: list[str]
    """The files that it changed, and that the checkout did not have in the same form."""
    clashed: bool
    """Whether the checkout has other changes to some of them, so that none was taken."""


def recover(tree: TreeReader, linked: LinkedTree, base_commit: str, snapshot_id: str, patch_bytes: int) -> Recovery:
    """Make a linked tree's changes in the checkout's files too. `snapshot_id` is what those hold now."""
    origin = _origin(tree, linked, base_commit)
    index = Path(tree.git.variables["GIT_DIR"]) / "linked-index"
    main = with_agents_objects(tree).using(GIT_INDEX_FILE=index)
    root = tree.root / linked.path
    other = TreeReader(root, replace(main.git, cwd=root)).using(GIT_WORK_TREE=root)
    other.git("read-tree", origin)
    snapshot = take_snapshot(other, base_commit, {}, patch_bytes, hidden=find_hidden(tree, linked.record, linked.path))

    index.unlink()
    try:
        main.git("read-tree", "-m", "-i", "--aggressive", origin, snapshot_id, snapshot.tree_id)
        merged = main.git.line("write-tree")
        files = main.differing(snapshot_id, merged)
        if files:
            patch = make_patch(main, snapshot_id, merged, files, patch_bytes)
            main.git("apply", "--whitespace=nowarn", stdin=patch.encode())
    except GitFailed:
        return Recovery(snapshot, main.differing(origin, snapshot.tree_id), clashed=True)
    return Recovery(snapshot, files, clashed=False)


def _origin(tree: TreeReader, linked: LinkedTree, base_commit: str) -> str:
    """The commit from which the work in a linked tree started: the last one there that the agent did not make."""
    visited = [move.commit for move in read_reflog(tree, f"{linked.record}/logs/HEAD")]
    given = tree.has_objects(visited)
    for commit in reversed(visited):
        if commit in given:
            return commit
    if visited:
        return visited[0]
    return base_commit
