"""What a patch would do to the Git LFS files of a checkout on this machine."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from shunter.cli import localrepo

_POINTER_LINE = b"version https://git-lfs.github.com/spec/v1\n"


def lfs_data_lost(patch: bytes, top: Path) -> list[str]:
    """The files in which the patch would leave a pointer's text where the user has data.

    Git applies a patch to an LFS file's pointer, and not to its data. So the patch is tried on copies of the pointers.
    """
    names = _lfs_files(patch, top)
    pointers = {name: _pointer_to(top / name) for name in names if _holds_data(top / name)}
    if not pointers:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch)
        localrepo.git(trial, "init", "--quiet")  # or git might find a repository further up
        for name, pointer in pointers.items():
            (trial / name).parent.mkdir(parents=True, exist_ok=True)
            (trial / name).write_bytes(pointer)
        for name in names:
            only_this = "--include=" + re.sub(r"[*?\[\\]", r"\\\g<0>", name)
            localrepo.git(trial, "apply", "--whitespace=nowarn", only_this, stdin=patch)
        results = {name: (trial / name).read_bytes() for name in names if (trial / name).is_file()}
    # A pointer that was only moved still leads to its data.
    return [name for name, result in results.items() if _POINTER_LINE in result and result not in pointers.values()]


def _lfs_files(patch: bytes, top: Path) -> list[str]:
    """The paths in the patch that the checkout keeps in LFS. A renamed file has both of its names here."""
    paths: set[bytes] = set()
    for direction in ((), ("--reverse",)):
        listing = localrepo.git(top, "apply", "--numstat", "-z", "--whitespace=nowarn", *direction, stdin=patch).stdout
        paths.update(line.split(b"\t", 2)[-1] for line in listing.split(b"\0") if line)
    question = b"".join(path + b"\0" for path in sorted(paths))
    fields = localrepo.git(top, "check-attr", "-z", "--stdin", "filter", stdin=question).stdout.split(b"\0")[:-1]
    return [os.fsdecode(path) for path, value in zip(fields[::3], fields[2::3], strict=True) if value == b"lfs"]


def _holds_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_POINTER_LINE)) != _POINTER_LINE


def _pointer_to(path: Path) -> bytes:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _POINTER_LINE + f"oid sha256:{digest}\nsize {path.stat().st_size}\n".encode()
