"""Finding the worker's secrets in what a patch adds.

The files are searched, not the patch, in which a binary file is compressed and an odd name is escaped.
"""

import os
from collections.abc import Iterator, Mapping

from shunter_worker.redaction import base64_forms, found_in_base64
from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.changes.submodules import SUBMODULE_MODE
from shunter_worker.workspace.changes.wording import listed
from shunter_worker.workspace.git import GitFailed


def find_leaks(tree: TreeReader, base_commit: str, snapshot_id: str, secrets: Mapping[str, str]) -> list[str]:
    """A phrase such as `API_KEY in config.py` for each secret that the snapshot has and the base commit has not.

    `secrets` gives the name of each value.
    """
    if not secrets:
        return []
    values = {value: os.fsencode(value) for value in secrets}
    holders: dict[str, list[str]] = {}
    base64_holders: dict[str, list[str]] = {}
    for path, content in _new_contents(tree, base_commit, snapshot_id):
        for value, encoded in values.items():
            if value in path or encoded in content:
                holders.setdefault(value, []).append(path)
        for value in found_in_base64(content, secrets):
            base64_holders.setdefault(value, []).append(path)

    leaked: dict[str, list[str]] = {}
    for value, paths in holders.items():
        if not _is_committed(tree, base_commit, value):
            leaked.setdefault(secrets[value], []).extend(paths)
    for value, paths in base64_holders.items():
        if not _is_committed_in_any_form(tree, base_commit, snapshot_id, value):
            leaked.setdefault(f"{secrets[value]} as base64", []).extend(paths)
    return [f"{name} in {listed(paths)}" for name, paths in sorted(leaked.items())]


def _new_contents(tree: TreeReader, old_tree: str, new_tree: str) -> Iterator[tuple[str, bytes]]:
    """Each added or changed path, with the file's bytes or the link's target."""
    fields = tree.names("diff-tree", "-r", "--raw", "-z", "--diff-filter=d", old_tree, new_tree)
    blobs = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, blob, _ = header.split()
        if mode != SUBMODULE_MODE:
            blobs[path] = blob
    return zip(blobs, tree.blobs(blobs.values()), strict=True)


def _is_committed(tree: TreeReader, commit: str, value: str) -> bool:
    """Whoever can apply the patch can read the commit, so what is in it is no secret from them."""
    if _has_any(tree, commit, [os.fsencode(value)]):
        return True
    return any(value in path for path in tree.names("ls-tree", "-r", "--name-only", "-z", commit))


def _is_committed_in_any_form(tree: TreeReader, commit: str, snapshot_id: str, value: str) -> bool:
    if _is_committed(tree, commit, value) or _has_any(tree, commit, base64_forms(value)):
        return True
    # Git cannot find base64 that is wrapped over lines, so the old versions of the changed files are read too.
    return any(found_in_base64(content, [value]) for _, content in _new_contents(tree, snapshot_id, commit))


def _has_any(tree: TreeReader, commit: str, texts: list[bytes]) -> bool:
    try:
        # On stdin, as arguments show in `ps`.
        tree.git("grep", "--quiet", "--fixed-strings", "-f", "-", commit, "--", stdin=b"\n".join(texts))
    except GitFailed:
        return False
    return True
