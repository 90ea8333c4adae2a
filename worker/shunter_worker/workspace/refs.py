"""The branches and tags that a checkout is given."""

import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from shunter_worker.workspace.git import Git

_IN_MIRROR = b"refs/all/"
_BRANCHES = b"refs/heads/"
_ORIGIN = b"refs/remotes/origin/"
_WORK_BRANCH = "work"


def refspecs(*, local: bool) -> list[str]:
    """What a mirror fetches. A clone on this machine is the user's own, so its remote-tracking branches count too."""
    kinds = ["heads", "tags"]
    if local:
        kinds.append("remotes")
    return [f"+refs/{kind}/*:{_IN_MIRROR.decode()}{kind}/*" for kind in kinds]


def default_branch(symrefs: bytes) -> bytes | None:
    """What origin/HEAD should name, given the output of `git ls-remote --symref`."""
    for prefix, name in ((_ORIGIN, _ORIGIN + b"HEAD"), (_BRANCHES, b"HEAD")):
        match = re.search(rb"^ref: %s(\S+)\t%s$" % (prefix, name), symrefs, re.MULTILINE)
        if match:
            return _ORIGIN + match[1]
    return None


@dataclass(frozen=True)
class Refs:
    """A mirror's refs after one fetch. Checkouts are made from this, so they never read what a fetch is changing."""

    ids: Mapping[bytes, bytes] = field(default_factory=dict)
    """Each ref's object, by the ref's full name in a checkout."""
    origin_head: bytes | None = None
    """The full name of origin's default branch."""
    shallow: bytes = b""
    """The commits at which history ends, if the source is a shallow clone."""

    @classmethod
    def read(cls, git: Git, mirror: Path, origin_head: bytes | None) -> Self:
        """Every branch is there under its own name and, unless the source has an origin itself, as origin's."""
        ids = {}
        for line in git("for-each-ref", "--format=%(objectname) %(refname)", _IN_MIRROR.decode()).splitlines():
            object_id, name = line.split(b" ", 1)
            ids[b"refs/" + name.removeprefix(_IN_MIRROR)] = object_id
        if not any(name.startswith(_ORIGIN) for name in ids):
            for name in [name for name in ids if name.startswith(_BRANCHES)]:
                ids[_ORIGIN + name.removeprefix(_BRANCHES)] = ids[name]
        shallow = b""
        if (mirror / "shallow").exists():
            shallow = (mirror / "shallow").read_bytes()
        return cls(ids, origin_head, shallow)

    def unused_branch(self) -> str:
        """A branch for the agent to work on, so that `main...HEAD` shows what it commits."""
        taken = {os.fsdecode(name.split(b"/")[2]) for name in self.ids if name.startswith(_BRANCHES)}
        names = itertools.chain([_WORK_BRANCH], (f"{_WORK_BRANCH}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in taken)

    def write(self, git: Git, git_dir: Path) -> None:
        """Give them to a new repository. As one file, thousands of tags cost no more than a few."""
        lines = (b"%s %s\n" % (object_id, name) for name, object_id in self.ids.items())
        (git_dir / "packed-refs").write_bytes(b"".join(lines))
        if self.shallow:
            (git_dir / "shallow").write_bytes(self.shallow)
        if self.origin_head and self.origin_head in self.ids:
            git("symbolic-ref", f"{_ORIGIN.decode()}HEAD", os.fsdecode(self.origin_head))
