"""Files that .gitattributes has git store in another form than the work tree's."""

import filecmp
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shunter_worker.workspace.changes.reader import TreeReader, join_nul

_CONVERTING = ("text", "crlf", "eol", "ident", "working-tree-encoding")
_POINTER_START = re.compile(r"^version https://git-lfs\.\S+\s+(ext-.*\s+)*oid sha256:", re.MULTILINE)
_WHOLE_POINTER = re.compile(r"version \S+\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\nsize \d+\n")
_POINTER_SEARCH_BYTES = 1 << 20


@dataclass
class Attributes:
    """The files to which .gitattributes does something."""

    converting: set[str] = field(default_factory=set)
    """Git may change their line ends, their encoding or an `$Id$`."""
    lfs: set[str] = field(default_factory=set)
    """A commit holds only a pointer to their data."""


def attributes_of(tree: TreeReader, paths: Sequence[str]) -> Attributes:
    """What .gitattributes says of the paths."""
    found = Attributes()
    if not paths:
        return found
    fields = tree.names("check-attr", "--all", "-z", "--stdin", stdin=join_nul(paths))
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if name == "filter" and value == "lfs":
            found.lfs.add(path)
        elif name in _CONVERTING and value != "unset" and tree.is_file(path):
            found.converting.add(path)
    return found


def is_damaged_pointer(tree: TreeReader, path: str) -> bool:
    """Whether an LFS file holds a pointer and something more. Applied, it would replace the user's data."""
    start = tree.read(path, _POINTER_SEARCH_BYTES)
    return bool(_POINTER_START.search(start)) and not _WHOLE_POINTER.fullmatch(start)


def keep_bytes(tree: TreeReader, paths: Sequence[str]) -> list[str]:
    """Stage files as they are where converting them lost something, such as CRLF under `text=auto`.

    Returns those that a checkout gets wrong either way, such as a file with LF under `eol=crlf`.
    """
    lossy = _checked_out_differently(tree, paths)
    if not lossy:
        return []
    _stage(tree, lossy, "--no-filters")
    impossible = _checked_out_differently(tree, lossy)
    if impossible:
        _stage(tree, impossible)
    return impossible


def _checked_out_differently(tree: TreeReader, paths: Sequence[str]) -> list[str]:
    if not paths:
        return []
    with tempfile.TemporaryDirectory(dir=tree.git.variables["GIT_DIR"]) as folder:
        tree.git("checkout-index", f"--prefix={folder}/", "-z", "--stdin", stdin=join_nul(paths))
        _, different, _ = filecmp.cmpfiles(tree.root, Path(folder), paths, shallow=False)
    return different


def _stage(tree: TreeReader, paths: Sequence[str], *options: str) -> None:
    request = "".join(f"{_quoted(path)}\n" for path in paths).encode()
    ids = tree.git("hash-object", "-w", *options, "--stdin-paths", stdin=request).decode().split()
    entries = [f"{_mode(tree, path)} {blob}\t{path}" for path, blob in zip(paths, ids, strict=True)]
    tree.git("update-index", "-z", "--index-info", stdin=join_nul(entries))


def _mode(tree: TreeReader, path: str) -> str:
    is_executable = (tree.root / path).lstat().st_mode & 0o100
    return "100755" if is_executable else "100644"


def _quoted(path: str) -> str:
    """`git hash-object` has no -z, but it reads octal escapes."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
