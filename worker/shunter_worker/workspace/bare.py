"""A repository with no files, in which to make commits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shunter_worker.workspace.git import Git, hash_name
from shunter_worker.workspace.mirrors import Mirror


@dataclass(frozen=True)
class BareRepository:
    """It borrows a mirror's objects, and adds none to the mirror."""

    path: Path
    """Its folder."""
    git: Git
    """Runs in it."""
    mirror: Mirror
    """Where its history comes from."""

    @classmethod
    def create(cls, git: Git, path: Path, mirror: Mirror, commit: str) -> Self:
        """A new one that has the commit."""
        git("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name(commit)}", str(path))
        repository = cls(path, git.within(path), mirror)
        repository.supply(commit)
        (path / "objects" / "info" / "alternates").write_bytes(bytes(mirror.path / "objects") + b"\n")
        return repository

    def supply(self, commit: str) -> None:
        """Makes sure that it has the commit, which is fetched if need be."""
        self.mirror.supply(replace(self.git, cwd=Path("/"), variables={}, action="fetch the repository"), commit)
        if self.mirror.refs.shallow:
            (self.path / "shallow").write_bytes(self.mirror.refs.shallow)
