"""Finding a folder's files by patterns, without following any link."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

_ANY_FOLDERS = "**"


def matching(root: Path, pattern: str) -> Iterator[str]:
    """The relative paths that match, other than folders: one that matches gives all that is in it.

    A link that stands where the pattern leads is given too, so that the caller can say that it was not followed.
    """
    parts = [*pattern.split("/"), _ANY_FOLDERS]
    pending = [("", _with_skips({0}, parts))]
    while pending:
        folder, places = pending.pop()
        for entry in _entries(root / folder):
            onward = _after(entry.name, places, parts)
            if not onward or entry.name == ".git":
                continue
            is_named = any(parts[place] != _ANY_FOLDERS for place in places)
            if entry.is_dir(follow_symlinks=False):
                pending.append((f"{folder}{entry.name}/", onward))
            elif len(parts) - 1 in onward or (entry.is_symlink() and is_named and max(onward) > max(places)):
                yield folder + entry.name


def _after(name: str, places: set[int], parts: Sequence[str]) -> set[int]:
    """Which of the pattern's parts may come next, once `name` has matched any of those at `places`."""
    onward = set()
    for place in places:
        if parts[place] == _ANY_FOLDERS:
            onward.add(place)
        elif name == parts[place] or fnmatchcase(name, parts[place]):
            onward.add(place + 1)
    return _with_skips(onward, parts)


def _with_skips(places: set[int], parts: Sequence[str]) -> set[int]:
    """`**` also stands for no folder at all."""
    places = set(places)
    for place, part in enumerate(parts[:-1]):
        if place in places and part == _ANY_FOLDERS:
            places.add(place + 1)
    return places


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:  # the agent may be at work still, or have shut the folder
        return []
