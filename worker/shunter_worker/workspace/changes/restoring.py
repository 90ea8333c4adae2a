"""Giving a new checkout the changes that an earlier attempt had made to its own."""

from pathlib import Path

from shunter_worker.workspace.changes.reader import TreeReader, join_nul


def restore_patch(tree: TreeReader, base_commit: str, start_tree: str, patch: str) -> list[str]:
    """Takes the files from `start_tree` to the base commit with the patch, and returns the paths that differ.

    No other file is touched, so LFS data and the work of a set-up command stay. Git's index must hold `start_tree`.
    """
    git = tree.git
    aside = tree.using(GIT_INDEX_FILE=Path(git.variables["GIT_DIR"], "restored-index"))
    aside.git("read-tree", base_commit)
    if patch:
        aside.git("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode())
    restored_tree = aside.git.line("write-tree")
    git("read-tree", "--reset", "-u", start_tree, restored_tree)

    paths = tree.differing(start_tree, restored_tree)
    _keep_despite_ignore(tree, paths)
    return paths


def _keep_despite_ignore(tree: TreeReader, paths: list[str]) -> None:
    """An ignored file was in the patch because the agent had added it by force, and must not now drop out of it."""
    forced = set(paths).intersection(tree.names("ls-files", "--cached", "--ignored", "--exclude-standard", "-z"))
    if forced:
        agents_own = tree.git.within(tree.root / ".git", tree.root)  # no agent has been there yet
        agents_own("update-index", "--add", "-z", "--stdin", stdin=join_nul(forced))
