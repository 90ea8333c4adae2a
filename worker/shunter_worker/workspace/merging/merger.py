"""Each job's work becomes a commit whose parents are the jobs that it started from, and git merges those."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import islice, takewhile

from shunter_worker.workspace.bare import BareRepository
from shunter_worker.workspace.changes.patch import make_patch
from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.git import split_nul
from shunter_worker.workspace.merging.ancestry import Work
from shunter_worker.workspace.merging.markers import BASE_LABEL, MERGED_LABEL, Markers, job_label
from shunter_worker.workspace.start_patch import patched_tree


@dataclass(frozen=True)
class Merged:
    """Several jobs' work as one patch."""

    patch: str
    """Against the base commit. Where lines conflict, it has both sides between markers."""
    conflicts: tuple[str, ...] = ()
    """A sentence for each conflict, with or without markers."""
    markers: Markers | None = None
    """If there are conflicts: what must be gone once they are resolved."""
    is_new: bool = False
    """It joins several sides, so no job has had these files before."""


@dataclass(frozen=True)
class _Conflict:
    paths: tuple[bytes, ...]
    kind: bytes
    message: str


class Merger:
    """`works` holds the jobs to merge and their ancestors, by id. No patch that it makes exceeds `patch_bytes`."""

    def __init__(self, repository: BareRepository, base: str, works: Mapping[str, Work], patch_bytes: int) -> None:
        self._git = replace(repository.git, action="merge the earlier jobs' patches")
        self._reader = TreeReader(repository.path, self._git)
        self._base = base
        self._patch_bytes = patch_bytes
        self._commits: dict[str, str] = {}
        self._ancestors: dict[str, set[str]] = {}
        for commit in {work.base_commit for work in works.values()} - {base}:
            repository.supply(commit)
        for job_id in TopologicalSorter({job_id: work.parents for job_id, work in works.items()}).static_order():
            if job_id in works:
                self._add(job_id, works[job_id])

    def merge(self, job_ids: Sequence[str]) -> Merged:
        """All of these jobs' work. A conflict that one of them has resolved does not come up again."""
        widest_first = sorted(job_ids, key=lambda job_id: -len(self._ancestors[job_id]))
        labels = {self._commits[job_id]: job_label(job_id) for job_id in widest_first} | {self._base: BASE_LABEL}
        independent = self._git.line("merge-base", "--independent", *labels).split()
        sides = [commit for commit in labels if commit in independent]

        merged = sides[0]
        conflicts: list[_Conflict] = []
        for side in sides[1:]:
            tree, found = self._merge_two(merged, labels.get(merged, MERGED_LABEL), side, labels[side])
            tree, found = self._with_both_binaries(tree, found, side, labels[side])
            merged = self._commit(tree, [merged, side])
            conflicts += found
        if not conflicts:
            return Merged(self._patch(merged), is_new=len(sides) > 1)
        paths = {path for conflict in conflicts for path in conflict.paths}
        markers = Markers.find(self._git, self._base, sides, merged, paths)
        return Merged(self._patch(merged), tuple(conflict.message for conflict in conflicts), markers, is_new=True)

    def one_by_one(self, job_ids: Sequence[str], final_patch: str) -> list[str]:
        """For each job, the patch with its work and that of the jobs before it in the list.

        A file in conflict is taken from the later job that resolved the conflict, or else from `final_patch`.
        """
        final_tree = self._tree(self._base, final_patch)
        merged = self._base
        patches = []
        for count, job_id in enumerate(job_ids, 1):
            side = self._commits[job_id]
            tree, conflicts = self._merge_two(merged, MERGED_LABEL, side, job_label(job_id))
            if conflicts:
                paths = {path for conflict in conflicts for path in conflict.paths}
                removals = [b"0 " + b"0" * len(tree) + b"\t" + path for path in paths]
                resolved = self._resolution(paths, job_ids[:count], job_ids[count:]) or final_tree
                tree = self._changed(tree, [*removals, *self._entries(resolved, paths)])
            merged = self._commit(tree, [merged, side])
            patches.append(self._patch(merged))
        return patches

    def _resolution(self, paths: set[bytes], earlier_ids: Sequence[str], later_ids: Sequence[str]) -> str | None:
        """The commit of the first later job that started from all of the earlier work on these files."""
        names = set(map(os.fsdecode, paths))
        involved = set()
        for job_id in earlier_ids:
            if names.intersection(self._reader.differing(self._base, self._commits[job_id])):
                involved.add(job_id)
        return next((self._commits[job_id] for job_id in later_ids if involved <= self._ancestors[job_id]), None)

    def _add(self, job_id: str, work: Work) -> None:
        parents = [parent for parent in work.parents if parent in self._commits]
        self._ancestors[job_id] = set(parents).union(*(self._ancestors[parent] for parent in parents))
        tree = self._tree(work.base_commit, work.patch)
        parent_commits = [work.base_commit, *(self._commits[parent] for parent in parents)]
        self._commits[job_id] = self._commit(tree, parent_commits, job_id)

    def _tree(self, commit: str, patch: str) -> str:
        if not patch:
            return f"{commit}^{{tree}}"
        return patched_tree(self._git, commit, patch)

    def _commit(self, tree: str, parents: Sequence[str], message: str = "merge") -> str:
        options = [part for parent in dict.fromkeys(parents) for part in ("-p", parent)]
        return self._git.line("commit-tree", *options, "-m", message, tree)

    def _patch(self, commit: str) -> str:
        files = self._reader.differing(self._base, commit)
        return make_patch(self._reader, self._base, commit, files, self._patch_bytes)

    def _merge_two(self, ours: str, our_label: str, theirs: str, their_label: str) -> tuple[str, list[_Conflict]]:
        """Git labels its markers with the names that it is given, so each side is made a branch."""
        branches = f"update refs/heads/{our_label} {ours}\nupdate refs/heads/{their_label} {theirs}\n"
        self._git("update-ref", "--stdin", stdin=branches.encode())
        merging = replace(self._git, answers_with_1=True)
        fields = iter(split_nul(merging("merge-tree", "--write-tree", "-z", "--name-only", our_label, their_label)))
        tree = next(fields).decode()
        unmerged = tuple(takewhile(bool, fields))
        conflicts = list(_conflicts(fields))
        unexplained = set(unmerged).difference(*(conflict.paths for conflict in conflicts))
        for path in sorted(unexplained):
            conflicts.append(_Conflict((path,), b"CONFLICT", f"CONFLICT in {path.decode(errors='replace')}"))
        return tree, conflicts

    def _with_both_binaries(
        self, tree: str, conflicts: list[_Conflict], theirs: str, label: str
    ) -> tuple[str, list[_Conflict]]:
        """Git keeps only our side of a binary file. Theirs is put beside it, so that an agent can choose."""
        explained = []
        for conflict in conflicts:
            path = conflict.paths[0]
            entries = []
            if conflict.kind == b"CONFLICT (binary)":
                entries = self._entries(theirs, [path])
            if not entries:
                explained.append(conflict)
                continue
            suffix = f"~{label}".encode()
            copy = path + suffix
            tree = self._changed(tree, [entries[0] + suffix])
            names = [name.decode(errors="replace") for name in (path, copy)]
            message = f"CONFLICT (binary): {names[0]} has one version, and {names[1]} the other. Keep only {names[0]}."
            explained.append(_Conflict((path, copy), conflict.kind, message))
        return tree, explained

    def _entries(self, tree: str, paths: Iterable[bytes]) -> list[bytes]:
        """For each of these files that the tree has: its mode, type and id, a tab, and its path."""
        return split_nul(self._git("--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", *map(os.fsdecode, paths)))

    def _changed(self, tree: str, entries: Iterable[bytes]) -> str:
        """The tree with these entries. One whose mode is 0 removes its file."""
        self._git("read-tree", tree)
        self._git("update-index", "-z", "--index-info", stdin=b"".join(entry + b"\0" for entry in entries))
        return self._git.line("write-tree")


def _conflicts(fields: Iterator[bytes]) -> Iterator[_Conflict]:
    """Each of merge-tree's messages is a count, that many paths, a kind, and words."""
    for count in fields:
        if not count.isdigit():  # advice on submodules follows the messages
            return
        paths = tuple(islice(fields, int(count)))
        kind = next(fields)
        message = next(fields).decode(errors="replace").strip()
        if kind.startswith(b"CONFLICT"):
            yield _Conflict(paths, kind, message)
