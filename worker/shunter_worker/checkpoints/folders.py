"""The folder of a job without a repository, as a tar file."""

import io
import os
import stat
import tarfile
from contextlib import suppress
from pathlib import Path

from shunter_worker.checkpoints.agent_files import Allowance, read_beneath
from shunter_worker.checkpoints.checkpoint import Unusable
from shunter_worker.workspace.changes.by_products import walk_without_by_products


def pack_folder(root: Path, allowance: Allowance) -> bytes:
    """Its files, folders and links, without by-products such as installed packages. No bytes if it has none."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for inside, folders, names in walk_without_by_products(root):
            for name in (*folders, *names):
                with suppress(FileNotFoundError):  # the agent is still at work
                    _add(tar, root, inside / name, allowance)
        if not tar.getmembers():
            return b""
    return packed.getvalue()


def unpack_folder(packed: bytes, root: Path) -> list[str]:
    """Fills the folder, and returns the names of the files. A link that leads out of it is left out."""
    if not packed:
        return []
    try:
        with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
            tar.extractall(root, filter=_if_inside)
            return [entry.name for entry in tar if not entry.isdir() and ".git" not in Path(entry.name).parts]
    except tarfile.TarError:
        raise Unusable("the checkpoint's files cannot be unpacked") from None


def _add(tar: tarfile.TarFile, root: Path, relative: Path, allowance: Allowance) -> None:
    """Entries have no time or owner, so that the same files give the same bytes."""
    mode = (root / relative).lstat().st_mode
    entry = tarfile.TarInfo(str(relative))
    entry.mode = stat.S_IMODE(mode)
    if stat.S_ISREG(mode):
        data = read_beneath(root, relative, allowance)
        if data is not None:
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
        return
    allowance.spend(0)
    if stat.S_ISDIR(mode):
        entry.type = tarfile.DIRTYPE
        tar.addfile(entry)
    elif stat.S_ISLNK(mode):
        entry.type = tarfile.SYMTYPE
        entry.linkname = os.readlink(root / relative)
        tar.addfile(entry)


def _if_inside(entry: tarfile.TarInfo, root: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(entry, root)
    except tarfile.FilterError:
        return None
