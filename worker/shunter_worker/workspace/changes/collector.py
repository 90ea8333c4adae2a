"""The one object through which a checkout's changes are read."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from shunter_worker.workspace.changes.by_products import is_in_by_product, rule_by_name
from shunter_worker.workspace.changes.hidden import bring_back, find_hidden
from shunter_worker.workspace.changes.history import (
    Places,
    left_out_of,
    named_places,
    staged_files,
    stray_commit_warnings,
)
from shunter_worker.workspace.changes.leaks import find_leaks
from shunter_worker.workspace.changes.linked_trees import LinkedTree, find_linked_trees, recover
from shunter_worker.workspace.changes.new_files import find_new_files, prepare_excludes
from shunter_worker.workspace.changes.patch import make_patch
from shunter_worker.workspace.changes.reader import Stamp, TreeReader
from shunter_worker.workspace.changes.restoring import restore_patch
from shunter_worker.workspace.changes.snapshot import Snapshot, take_snapshot, touched_paths
from shunter_worker.workspace.changes.submodules import Submodules
from shunter_worker.workspace.changes.wording import listed, naming, shown
from shunter_worker.workspace.errors import WorkspaceError, explained
from shunter_worker.workspace.git import Git

_MOST_FILES_OF_A_FOLDER = 5  # an ignored folder that holds more is named as a whole


@dataclass(frozen=True)
class Changes:
    """What an attempt did to its checkout."""

    patch: str
    """Against the base commit, so it includes the start patch."""
    files: tuple[str, ...]
    """Every path in the patch; a renamed file has both of its names here."""
    changed: bool
    """Whether anything differs from what the attempt started with."""
    warnings: tuple[str, ...] = ()
    """Each way in which the patch differs from what the agent left."""
    stranded: tuple[str, ...] = ()
    """The work trees whose changes clash with the checkout's, so that the patch lacks them."""
    damaged_pointers: tuple[str, ...] = ()
    """The LFS files that the agent edited without their data. Applying the patch would destroy that data."""
    tree_id: str = field(default="", compare=False)
    """Git's id for the base commit's files with the patch applied."""


class Collector:
    """Reads a checkout's changes. Make it once the checkout is complete, and before the agent starts.

    `git` works on `root` through `private`, a copy of .git in which the index is named start-index.
    """

    def __init__(self, git: Git, root: Path, private: Path, commit: str, start_tree: str, patch_bytes: int) -> None:
        self._tree = TreeReader(root, git)
        self._private = private
        self._commit = commit
        self._start_tree = start_tree
        self._patch_bytes = patch_bytes
        self._given: dict[str, Stamp | None] = {}
        self._submodules = Submodules(self._tree, start_tree)
        self._index_lock = threading.Lock()
        prepare_excludes(private)

    def disown_present_files(self) -> None:
        """Keep out of the patch whatever was made or changed so far, such as by a set-up command.

        If the agent edits such a file, a tracked one is in the patch after all, and another is named in a warning.
        """
        tree = self._tree
        with self._index_lock, explained(tree.git.action):
            self._reset_index()
            new = find_new_files(tree, self._commit, (), self._given)
            paths = [*touched_paths(tree), *new.wanted, *new.by_products, *new.host_links, *new.copies]
            for ignored in new.ignored:
                paths += _files_and_by_products(tree, ignored)
            self._given.update({path: tree.stamp(path) for path in paths})
            self._submodules = Submodules(tree, self._start_tree)

    def peek(self) -> Changes:
        """The patch as it stands, with no search for stray work and no warnings.

        It writes nothing in the checkout, so it may be called from any thread while the agent runs.
        """
        with explained(self._tree.git.action):
            return self._changes_in(self._snapshot())

    def has_linked_trees(self) -> bool:
        """Whether the agent has made another work tree, whose changes `peek` does not see."""
        return bool(find_linked_trees(self._tree))

    def places(self) -> Places:
        """Where in git the agent could have set work aside. Like `peek`, it may be asked while the agent runs."""
        return named_places(self._tree)

    def lacks_work_in(self, changes: Changes, places: Places) -> bool:
        """Whether one of those stashes or branches has work that the patch has not."""
        with explained(self._tree.git.action):
            return bool(left_out_of(self._tree, changes.tree_id, places))

    def restore(self, patch: str) -> list[str]:
        """Makes the files what an earlier `peek` saw, before the agent starts. Returns the paths that this changed."""
        with self._index_lock, explained("restore the checkpoint's files"):
            self._reset_index()
            return [shown(path) for path in restore_patch(self._tree, self._commit, self._start_tree, patch)]

    def collect(self) -> Changes:
        """The patch, once the agent has ended. Hidden files, and work in other work trees, are first brought in."""
        with explained(self._tree.git.action):
            snapshot = self._snapshot()
            warnings = naming("Hidden by a sparse checkout or skip-worktree, and not taken as deleted", snapshot.hidden)
            if snapshot.hidden:
                bring_back(self._tree, snapshot.hidden)
                snapshot = self._snapshot()  # they may include a .gitignore
            linked_trees = find_linked_trees(self._tree)
            stranded = []
            for linked in linked_trees:
                name = listed([linked.path])
                if not linked.inside:
                    warnings.append(f"Left out of the patch: any work in {name}, a work tree outside the checkout")
                    continue
                recovery = recover(self._tree, linked, self._commit, snapshot.tree_id, self._patch_bytes)
                ignored = [f"{linked.path}/{path}" for path in recovery.snapshot.new.ignored]
                warnings += naming("Left out of the patch, as ignored", self._ignored_work(ignored, set()))
                if recovery.clashed:
                    stranded.append(f"{name} ({listed(recovery.files)})")
                elif recovery.files:
                    warnings += naming(f"Taken into the patch from the work tree {name}", recovery.files)
                    snapshot = self._snapshot()
            warnings += self._left_out(snapshot, linked_trees)
            return replace(self._changes_in(snapshot), warnings=tuple(warnings), stranded=tuple(stranded))

    def own_patch(self, changes: Changes) -> str:
        """The changes against what the attempt started with, and so without the start patch."""
        with explained(self._tree.git.action):
            files = self._tree.differing(self._start_tree, changes.tree_id)
            return make_patch(self._tree, self._start_tree, changes.tree_id, files, self._patch_bytes)

    def leaks(self, changes: Changes, secrets: Mapping[str, str]) -> list[str]:
        """A phrase such as `API_KEY in config.py` for each secret that the patch adds. `secrets` names each value."""
        if not changes.patch:
            return []
        return find_leaks(self._tree, self._commit, changes.tree_id, secrets)

    def rewritten_since(self, changes: Changes) -> list[str]:
        """The files that were there when `changes` was read, and have been edited or removed since."""
        return self._rewritten(changes.tree_id)

    def rewritten_files(self) -> list[str]:
        """The files that were checked out, and have been edited or removed since."""
        return self._rewritten(self._start_tree)

    def _rewritten(self, tree_id: str) -> list[str]:
        tree = self._tree
        with self._index_lock, explained(tree.git.action):
            self._reset_index()
            tree.git("read-tree", "--reset", tree_id)  # keeps the stamps of the files that are the same
            now = take_snapshot(tree, self._commit, self._given, self._patch_bytes, hidden={}, with_new_files=False)
            return tree.differing(tree_id, now.tree_id)

    def _snapshot(self) -> Snapshot:
        with self._index_lock:
            self._reset_index()
            hidden = find_hidden(self._tree)
            return take_snapshot(self._tree, self._commit, self._given, self._patch_bytes, hidden=hidden)

    def _reset_index(self) -> None:
        if not self._tree.is_folder(""):
            raise WorkspaceError.of(f"Cannot {self._tree.git.action}: the checkout was removed")
        # With its time stamp, by which git knows the files whose own stamps cannot be trusted.
        shutil.copy2(self._private / "start-index", self._private / "index")
        (self._private / "index.lock").unlink(missing_ok=True)

    def _changes_in(self, snapshot: Snapshot) -> Changes:
        files = self._tree.differing(self._commit, snapshot.tree_id)
        if self._start_tree == self._commit:
            changed = bool(files)
        else:
            changed = self._start_tree != snapshot.tree_id
        return Changes(
            patch=make_patch(self._tree, self._commit, snapshot.tree_id, files, self._patch_bytes),
            files=tuple(map(shown, files)),
            changed=changed,
            damaged_pointers=tuple(map(shown, snapshot.damaged_pointers)),
            tree_id=snapshot.tree_id,
        )

    def _left_out(self, snapshot: Snapshot, linked_trees: list[LinkedTree]) -> list[str]:
        tree = self._tree
        new = snapshot.new
        changed = tree.differing(self._start_tree, snapshot.tree_id)
        accounted_for = {*changed, *(linked.path for linked in linked_trees)}
        refused = [path for path in new.wanted if path not in accounted_for]
        copies = [path for path in new.copies if path not in accounted_for]
        edited = [path for path, stamp in self._given.items() if stamp != tree.stamp(path)]
        given = [path for path in edited if path not in accounted_for]
        by_kind = {
            "as work that is only in git's index": self._only_staged(snapshot, accounted_for),
            "as ignored": self._ignored_work(new.ignored, accounted_for),
            "as copies of the repository, with any work in them": copies,
            "as edits to files that were given to the agent": given,
            "as names that git refuses": refused,
            "as links that lead out of the repository": new.host_links,
            "as by-products": new.by_products,
        }
        warnings = stray_commit_warnings(tree, snapshot.tree_id) + self._submodules.warnings(changed)
        for reason, paths in by_kind.items():
            warnings += naming(f"Left out of the patch, {reason}", map(self._with_slash_if_folder, paths))
        warnings += naming("The patch has the files of a nested repository, without its history", new.repositories)
        warnings += naming("Not byte for byte in the patch, as .gitattributes converts them", snapshot.converted)
        return warnings

    def _only_staged(self, snapshot: Snapshot, accounted_for: set[str]) -> list[str]:
        """Work that was staged, and then undone or removed in the files alone."""
        tree = self._tree
        staged = [path for path in staged_files(tree, self._start_tree) if path not in accounted_for]
        suspects = [path for path in staged if path not in self._given and not is_in_by_product(path)]
        if not suspects:
            return []
        tracked = set(tree.names("ls-tree", "-r", "--name-only", "-z", snapshot.tree_id))
        # A new file that is still there was left out for a reason that has its own warning.
        return [path for path in suspects if path in tracked or not os.path.lexists(tree.root / path)]

    def _ignored_work(self, paths: Iterable[str], accounted_for: set[str]) -> list[str]:
        """The ignored files that may be the agent's work."""

        def is_no_loss(path: str) -> bool:
            rule = rule_by_name(path)
            return path in accounted_for or path in self._given or (rule is not None and rule.harmless)

        found = []
        for path in paths:
            files = list(islice(self._tree.files(path, skip=is_no_loss), _MOST_FILES_OF_A_FOLDER + 1))
            if len(files) > _MOST_FILES_OF_A_FOLDER:
                found.append(path)
            else:
                found += files
        return found

    def _with_slash_if_folder(self, path: str) -> str:
        return f"{path}/" if self._tree.is_folder(path) else path


def _files_and_by_products(tree: TreeReader, folder: str) -> list[str]:
    """What an ignored folder holds, other than caches. A by-product that is a folder is listed, and not opened."""
    by_products = []

    def skip(path: str) -> bool:
        rule = rule_by_name(path)
        if rule and not rule.harmless:
            by_products.append(path)
        return rule is not None

    files = list(tree.files(folder, skip=skip))
    return files + by_products
