"""Telling the programs that a set-up built in the checkout from the packages that it installed there."""

import os
import stat
from pathlib import Path, PurePath

from shunter_worker.workspace.changes.by_products import holds_installed_packages
from shunter_worker.workspace.setups import files

_SOURCE_SUFFIXES = """
    py pyx js mjs cjs jsx ts mts cts tsx vue svelte rb php pm lua sh
    go rs c h cc cpp cxx hpp java kt scala cs swift proto
"""
SOURCES = tuple(f"*.{suffix}" for suffix in _SOURCE_SUFFIXES.split())
"""What tests may run a copy or a build of. Other files that set-up reads, such as a lock file, are `setup_inputs`."""

_COMPILED = ("*.o", "*.a", "*.so", "*.dylib", "*.dll", "*.node", "*.class", "*.jar", "*.wasm")
_CODE_SUFFIXES = frozenset(pattern.removeprefix("*") for pattern in (*SOURCES, *_COMPILED))
_VERSION_STEMS = ("version", "_version")  # an editable install writes such a file from git's tags


def built_code(made: Path) -> list[str]:
    """The code and programs among what a set-up added to a checkout, outside installed packages and git's hooks."""

    def enter(path: str) -> bool:
        return os.path.basename(path) not in (".git", ".husky") and not holds_installed_packages(made, path)

    if holds_installed_packages(made, ""):
        return []
    return [path for path, item in files.walk(made, enter) if _is_code(item)]


def _is_code(item: os.DirEntry[str]) -> bool:
    name = PurePath(item.name)
    if not item.is_file(follow_symlinks=False) or name.stem in _VERSION_STEMS:
        return False
    return name.suffix in _CODE_SUFFIXES or bool(item.stat().st_mode & stat.S_IXUSR)
