"""What a merge leaves where it conflicts, told apart from lines that only look so and were there before."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from shunter_worker.workspace.git import Git, split_nul

BASE_LABEL = "base-commit"
"""What markers call the side that is the job's own base commit."""
MERGED_LABEL = "earlier-jobs"
"""What they call the side that is several jobs' work already."""

_LABEL = rf"(?:job-[0-9a-f]+|{BASE_LABEL}|{MERGED_LABEL})"
_ADDED_MARKER = re.compile(rf"^\+(?:<{{7,}}|>{{7,}}) {_LABEL}\b", re.MULTILINE)
_SET_ASIDE = re.compile(rf"~{_LABEL}(?:_\d+)?$".encode())
# Markers grow by a character or two in a file that was also renamed.
_MARKER = "^(<{7,9}|>{7,9})([[:space:]]|$)|^={7,9}[[:space:]]*$"
_MATCH = re.compile(rb"[^:]*:([^\0]*)\0([^\n]*)\n")

_Lines = Counter[tuple[bytes, bytes]]
"""How often each file has each line that looks like a marker."""


def job_label(job_id: str) -> str:
    """What markers call one job's side."""
    return f"job-{job_id}"


def adds_labelled_marker(patch: str) -> bool:
    """For work that goes on from a merge that is no longer at hand: whether it still has one of its markers."""
    return bool(_ADDED_MARKER.search(patch))


@dataclass(frozen=True)
class Markers:
    """The traces of one merge's conflicts."""

    paths: frozenset[bytes]
    """The files in conflict."""
    innocent: _Lines
    """The lines that the base and the sides had anyway."""
    labelled: frozenset[bytes]
    """The lines that only the merge wrote. They are markers in whatever file they turn up."""

    @classmethod
    def find(cls, git: Git, base: str, sides: Sequence[str], merged: str, paths: Collection[bytes]) -> Self:
        """`merged` is the commit that the sides gave, with conflicts in these paths."""
        in_base = _lines(git, base)
        innocent = in_base.copy()
        for side in sides:
            innocent += _lines(git, side) - in_base
        familiar = {line for _, line in innocent}
        labelled = {line for _, line in _lines(git, merged) if line not in familiar and not line.startswith(b"=")}
        return cls(frozenset(paths), innocent, frozenset(labelled))

    def left_in(self, git: Git, tree: str) -> list[str]:
        """The files that still have a marker, and the versions that were set aside and are still there."""
        left = {path for path, line in _lines(git, tree) - self.innocent if path in self.paths or line in self.labelled}
        set_aside = {path for path in self.paths if _SET_ASIDE.search(path)}
        if set_aside:
            left |= set_aside.intersection(split_nul(git("ls-tree", "-r", "-z", "--name-only", tree)))
        return sorted(path.decode(errors="replace") for path in left)


def _lines(git: Git, tree: str) -> _Lines:
    found = replace(git, answers_with_1=True)("grep", "-z", "-I", "-E", _MARKER, tree, "--")
    return Counter((path, line.rstrip()) for path, line in _MATCH.findall(found))
