"""Paths as people read them."""

import os
from collections.abc import Iterable

from shunter.text import preview

_MOST_NAMES = 10


def shown(path: str) -> str:
    """The path as text that can be stored, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def listed(paths: Iterable[str]) -> str:
    """The first few paths on one line, those nearest the top first, and how many more there are."""
    ordered = sorted(set(paths), key=lambda path: (path.rstrip("/").count("/"), path))
    text = ", ".join(preview(shown(path)) for path in ordered[:_MOST_NAMES])
    if len(ordered) > _MOST_NAMES:
        text += f" and {len(ordered) - _MOST_NAMES:,} more"
    return text


def naming(headline: str, paths: Iterable[str]) -> list[str]:
    """One warning that lists the paths, or none if there are no paths."""
    names = listed(paths)
    if not names:
        return []
    return [f"{headline}: {names}"]
