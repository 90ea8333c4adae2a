"""Git LFS: putting the data where a checkout has pointers."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter_worker.workspace.changes.wording import listed
from shunter_worker.workspace.errors import WorkspaceError, WorkspaceStopped, stopped
from shunter_worker.workspace.git import Git, GitFailed, read_config, split_nul
from shunter_worker.workspace.mirrors import Mirror

FOLDER = "lfs"
"""In .git. It holds the data and the filter's settings, so a copy of .git without it runs no filter."""

_POINTER = re.compile(rb"version https://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_LARGEST_POINTER_BYTES = 1024
_FILTER = """[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
	required = true
"""
_OPT_OUT = "or set `lfs = false` for the repository if its jobs do not need these files."


def pointers(git: Git, root: Path) -> dict[bytes, str]:
    """The files of a new checkout that stand for LFS data, each with that data's id."""
    found = {}
    for name in split_nul(git("ls-files", "-z", ":(attr:filter=lfs)")):
        path = root / os.fsdecode(name)
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _LARGEST_POINTER_BYTES:
            continue
        pointer = _POINTER.fullmatch(path.read_bytes())
        if pointer:
            found[name] = pointer[1].decode()
    return found


def is_pointer(data: bytes) -> bool:
    """Whether a file with this content stands for LFS data."""
    return len(data) <= _LARGEST_POINTER_BYTES and _POINTER.fullmatch(data) is not None


def supply(git: Git, root: Path, mirror: Mirror, commit: str, files: dict[bytes, str]) -> None:
    """Replace the pointers with their data, and have git treat those files as a clone with LFS does."""
    if not shutil.which("git-lfs"):
        message = f"The repository keeps {listed(map(os.fsdecode, files))} in LFS, and this worker has no git-lfs"
        hint = f"Install git-lfs on the worker, {_OPT_OUT}"
        raise WorkspaceError(Failure.of(Category.WORKSPACE, message, hint=hint, host_fault="repo"))

    stores = [mirror.lfs_storage / "objects"]
    if mirror.clone:
        stores.insert(0, mirror.clone.lfs_objects)
    _download_missing(git, mirror, commit, files, stores)

    # Copies, since hard links would let an agent change what later jobs, or the user, read.
    folder = root / ".git" / FOLDER
    for object_id in set(files.values()):
        if git.should_stop():
            raise stopped()
        copy = object_path(folder / "objects", object_id)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_copies(stores, object_id)[0], copy)

    (folder / "config").write_text(_FILTER)
    git("config", "include.path", f"{FOLDER}/config")
    for name in files:
        (root / os.fsdecode(name)).unlink()  # or git would take it to be up to date
    git("checkout-index", "--index", "-z", "--stdin", stdin=b"".join(name + b"\0" for name in files))


def _download_missing(git: Git, mirror: Mirror, commit: str, files: dict[bytes, str], stores: Sequence[Path]) -> None:
    def missing() -> list[bytes]:
        return [name for name, object_id in files.items() if not _copies(stores, object_id)]

    if not missing():
        return
    reason = "its server does not have it"
    retryable = False
    try:
        mirror.fetch_lfs(git, commit, server(git, mirror, commit), is_needed=lambda: bool(missing()))
    except WorkspaceStopped:
        raise
    except WorkspaceError as error:
        reason = error.message
        retryable = error.failure.retryable
    if missing():
        message = f"The LFS data of {listed(map(os.fsdecode, missing()))} cannot be supplied: {reason}"
        raise WorkspaceError.of(message, retryable=retryable, hint=f"Check that it was pushed, {_OPT_OUT}")


def server(git: Git, mirror: Mirror, commit: str) -> str | None:
    """The LFS server, if the user's clone or the commit names another than the repository's own."""
    try:
        config = read_config(git, "--blob", f"{commit}:.lfsconfig")
    except GitFailed:
        config = {}
    if mirror.clone:
        config.update(mirror.clone.config)
    return config.get("lfs.url") or config.get("remote.origin.lfsurl")


def _copies(stores: Sequence[Path], object_id: str) -> list[Path]:
    paths = (object_path(store, object_id) for store in stores)
    return [path for path in paths if path.is_file()]


def object_path(store: Path, object_id: str) -> Path:
    """Where a folder of LFS data keeps this object."""
    return store / object_id[:2] / object_id[2:4] / object_id
