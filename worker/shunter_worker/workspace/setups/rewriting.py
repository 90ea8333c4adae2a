"""Replacing a text wherever a tree holds it: in files of any format, in links and in names.

The replacement has the same length, so nothing moves in a compiled program, a .pyc file or a database. This is how
what a set-up made comes to work in another folder, whichever tool recorded the path, and how it loses its secrets.
"""

import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from shunter_worker.workspace.setups.files import walk, writable


class Mentions(BaseModel):
    """Where a tree holds one text."""

    text: str
    """What was looked for."""
    files: dict[str, list[int]] = {}
    """The offsets in each file."""
    links: list[str] = []
    """The links that have it in their targets."""
    names: list[str] = []
    """The paths that have it in their last part, each folder before what it holds."""


def find(root: Path, texts: Iterable[str]) -> list[Mentions]:
    """The mentions of each text. Every file is read, so this is done once and the answer is kept."""
    found = [Mentions(text=text) for text in texts]
    for path, item in walk(root):
        target = os.readlink(item.path) if item.is_symlink() else ""
        for mentions in found:
            if mentions.text in item.name:
                mentions.names.append(path)
            if mentions.text in target:
                mentions.links.append(path)
        if item.is_file(follow_symlinks=False) and item.stat().st_size:
            _search_file(root, path, found)
    return found


def replace(root: Path, replacements: Iterable[tuple[Mentions, str]]) -> None:
    """Write each new text over its mentions."""
    changes = [(mentions, new) for mentions, new in replacements if mentions.text != new]
    for mentions, new in changes:
        for path, offsets in mentions.files.items():
            _overwrite(f"{root}/{path}", offsets, os.fsencode(new))
        for path in mentions.links:
            _relink(root / path, mentions.text, new)

    # Names go last and deepest first, since all the paths above are the old ones.
    for path in sorted({path for mentions, _ in changes for path in mentions.names}, reverse=True):
        old = root / path
        name = old.name
        for mentions, new in changes:
            name = name.replace(mentions.text, new)
        with writable(old.parent):
            old.rename(old.with_name(name))


def _search_file(root: Path, path: str, found: list[Mentions]) -> None:
    with open(f"{root}/{path}", "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for mentions in found:
            offsets = list(_offsets(data, os.fsencode(mentions.text)))
            if offsets:
                mentions.files[path] = offsets


def _offsets(data: mmap.mmap, wanted: bytes) -> Iterator[int]:
    offset = data.find(wanted, 0)
    while offset >= 0:
        yield offset
        offset = data.find(wanted, offset + len(wanted))


def _overwrite(path: str, offsets: list[int], new: bytes) -> None:
    with writable(path), open(path, "r+b", buffering=0) as file:
        for offset in offsets:
            os.pwrite(file.fileno(), new, offset)


def _relink(link: Path, old: str, new: str) -> None:
    target = os.readlink(link).replace(old, new)
    with writable(link.parent):
        link.unlink()
        link.symlink_to(target)
